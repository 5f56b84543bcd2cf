"""A copy of the archive that lacks a part."""

import os
import shutil

import pytest

from perfstore.archive import Damaged
from perfstore.maintenance import reindex, verify
from perfstore.store import Store
from tests.support.commands import run
from tests.support.uploads import START, flip, lines, packs, put, values


def faults(data):
    return [fault.description for fault in verify(data, None)]


@pytest.fixture
def restored(opened, data, clock, tmp_path):
    """A copy of three days' packs, each with two uploads."""
    for n in range(6):
        put(opened, lines([n]), filename=str(n))
        clock.advance(hours=12)
    clock.advance(hours=-12)
    opened.close()
    shutil.copytree(data / "archive", tmp_path / "restored/archive")
    return tmp_path / "restored"


@pytest.mark.parametrize("day", range(3))
@pytest.mark.parametrize("loss", ["is missing", "is cut short"])
def test_a_loss_is_named_until_the_pack_is_put_back(restored, data, clock, day, loss):
    pack = packs(restored)[day]
    if loss == "is missing":
        pack.unlink()
    else:
        os.truncate(pack, pack.read_bytes().rindex(b"\x50\x2a\x4d\x18"))  # Between two uploads.
    with pytest.raises(Damaged, match="part of the archive is missing"):
        reindex(restored, None)
    with Store(restored, clock=clock) as store:
        assert 2 * day + 1 not in values(store)
        # The host sends one of the lost files again, and a new one.
        for n in (2 * day + 1, 6):
            assert not put(store, lines([n]), filename=str(n)).duplicate
    (fault,) = faults(restored)
    assert fault.startswith(f"{pack} {loss}")

    shutil.copy(packs(data)[day], pack)
    assert faults(restored) == [f"{pack} has uploads that the catalogue lacks"]
    assert reindex(restored, None) == 7
    assert faults(restored) == []


def test_a_loss_can_be_accepted(restored):
    pack = packs(restored)[1]
    pack.unlink()
    assert f"{pack} is missing" in run("perfstore", "reindex", "--data", restored, status=1).stderr
    run("perfstore", "reindex", "--data", restored, "--accept-loss")
    assert faults(restored) == []


@pytest.mark.parametrize("loss", ["is missing", "is damaged"])
def test_the_ends_of_removed_files_are_part_of_the_archive(restored, clock, loss):
    with Store(restored, clock=clock) as store:
        put(store, lines([3 * 86400]), filename="new")
        store.archive.expire(START.replace(day=2))
    (ends,) = restored.glob("archive/*.ends")
    if loss == "is missing":
        ends.unlink()
    else:
        flip(ends, 30)
    assert f"{ends} {loss}" in faults(restored)


def test_a_copy_with_no_manifest_opens_and_says_that_it_cannot_tell(restored, caplog):
    (restored / "archive/manifest.json").unlink()
    assert reindex(restored, None) == 6
    assert "nothing shows whether this copy of the archive has every pack" in caplog.text


def test_a_store_of_the_last_release_lists_the_packs_that_its_catalogue_knows(restored, data):
    (data / "archive/manifest.json").unlink()
    packs(data)[1].unlink()
    with pytest.raises(Damaged, match="part of the archive is missing"):
        reindex(data, None)


@pytest.mark.parametrize("upload", [0, 1], ids=["within a pack", "at its end"])
def test_answers_tell_of_a_damaged_header_until_its_pack_expires(data, clock, upload):
    with Store(data, clock=clock) as store:
        put(store, lines([0]))
        starts = [0, packs(data)[0].stat().st_size]
        put(store, lines([1]), filename="second")
        clock.advance(days=10)
        put(store, lines([864_000]), filename="later")
        assert store.condition().notes() == []
    flip(packs(data)[0], starts[upload] + 30)
    with pytest.raises(Damaged):
        reindex(data, None)
    with Store(data, clock=clock) as store:
        assert values(store) == [1 - upload, 864_000]
        assert "missing or damaged" in store.condition().notes()[0]
        store.start(keep_days=5)
        assert (values(store), store.condition().notes()) == ([864_000], [])
