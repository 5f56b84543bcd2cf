"""Opening a data directory that is not as a clean stop leaves it."""

import json
import os
import re
import shutil
from contextlib import closing

import pytest

from perflog.internal.errors import PerflogError, UsageError
from perfstore.archive import Archive, Damaged
from perfstore.database import spill_path
from perfstore.maintenance import reindex, verify
from perfstore.store import Store
from tests.support.commands import SAMPLES
from tests.support.uploads import flip, lines, packs, put, segments, values


def fill(data, *batches):
    """Upload each batch of numbers as a file. Returns the pack's size after each."""
    sizes = []
    with Store(data) as store:
        for numbers in batches:
            put(store, lines(numbers), filename=f"{numbers}.perflog")
            sizes.append(packs(data)[-1].stat().st_size)
    return sizes


def reopened(data):
    with Store(data) as store:
        return values(store)


def faults(data):
    return [fault.description for fault in verify(data, None)]


def test_an_entry_torn_anywhere_is_dropped(data, tmp_path):
    (whole,) = fill(data, [1])
    shutil.copy(data / "catalogue.sqlite", tmp_path / "before")
    manifest = (data / "archive/manifest.json").read_bytes()
    fill(data, [2])
    (data / "archive/manifest.json").write_bytes(manifest)
    (pack,) = packs(data)
    content = pack.read_bytes()
    for size in [*range(whole, len(content), 23), len(content) - 1]:
        for padding in (0, len(content)):  # A power cut can leave the size without the bytes.
            pack.write_bytes(content[:size].ljust(padding, b"\0"))
            shutil.copy(tmp_path / "before", data / "catalogue.sqlite")
            with closing(Archive(data)) as archive:
                assert [archive.read(segment) for segment in segments(archive)] == [lines([1])]
            assert pack.stat().st_size == whole
    with Store(data) as store:
        assert values(store) == [1]
        assert not put(store, lines([2]), filename="[2].perflog").duplicate


def test_a_catalogue_that_is_behind_or_gone_is_made_good(data, tmp_path):
    fill(data, [1])
    shutil.copy(data / "catalogue.sqlite", tmp_path / "before")
    fill(data, [2], [3])
    with Store(data) as store:
        hosts = store.hosts()
    for spoil in (lambda path: shutil.copy(tmp_path / "before", path), os.unlink):
        spoil(data / "catalogue.sqlite")
        with Store(data) as store:
            assert store.hosts() == hosts
            assert put(store, lines([3]), filename="[3].perflog").duplicate


def test_a_corrupt_catalogue_names_its_remedy(data):
    fill(data, [1], [2])
    (data / "catalogue.sqlite").write_bytes(b"rubbish" * 1000)
    with pytest.raises(PerflogError, match="is damaged; run `perfstore reindex`"):
        Store(data)
    assert reindex(data, None) == 2
    assert reopened(data) == [1, 2]


def test_a_pack_that_has_shrunk_stops_the_store_until_someone_decides(data):
    sizes = fill(data, [1], [2])
    with closing(Archive(data)) as archive:
        epoch = archive.epoch
    os.truncate(packs(data)[0], sizes[0])
    with pytest.raises(Damaged, match="is shorter than it was"):
        Store(data)
    assert "is shorter than it was" in faults(data)[0]
    reindex(data, None, accept_loss=True)
    with Store(data) as store:
        assert values(store) == [1]
        assert store.archive.epoch != epoch


@pytest.mark.parametrize("place", [20, -10], ids=["header", "lines"])
def test_one_damaged_byte_costs_one_upload_and_is_always_reported(data, place):
    sizes = fill(data, [1], [2], [3])
    assert faults(data) == []
    flip(packs(data)[0], sizes[0 if place > 0 else 1] + place)
    assert "damaged" in faults(data)[0]
    with pytest.raises(Damaged, match="without the damaged parts"):
        reindex(data, None)
    assert [path.read_bytes() for path in data.glob("rescued-*")] == [lines([2])]
    assert reopened(data) == [1, 3]
    assert "damaged" in faults(data)[0]


@pytest.mark.parametrize("place", [0, 5, 6, 20, -10])
def test_damage_to_the_very_last_entry_is_set_aside_rather_than_dropped(data, place):
    sizes = fill(data, [1], [2])
    flip(packs(data)[0], sizes[0 if place >= 0 else 1] + place)
    tail = packs(data)[0].read_bytes()[sizes[0] :]
    with pytest.raises(Damaged):
        reindex(data, None)
    (aside,) = data.glob("archive/*.damaged")
    assert (aside.read_bytes(), reopened(data)) == (tail, [1])
    cut_short, set_aside = faults(data)
    assert "is cut short" in cut_short
    assert set_aside == f"{aside} holds the damaged end of a pack"


def test_verify_names_a_missing_pack_once(opened, data, clock):
    for n in range(3):
        put(opened, lines([n]), filename=str(n))
        clock.advance(days=n)
    opened.close()
    first = packs(data)[0]
    first.unlink()
    assert faults(data) == [f"{first} is missing"]


def test_verify_finds_each_way_in_which_the_index_can_differ(data):
    import duckdb

    fill(data, [1], [2, 3], [4], [5])
    with closing(Archive(data)) as archive:
        first, second, third, _ = archive.after(0)
    with duckdb.connect(str(data / "index/records.duckdb")) as index:
        index.execute("DELETE FROM segments WHERE sequence = ?", [first])
        index.execute("DELETE FROM records WHERE value = 3")
        index.execute("UPDATE segments SET digest = 'other' WHERE sequence = ?", [third])
        index.execute("INSERT INTO segments VALUES (7, 'stray', 0)")
    assert faults(data) == [
        "segment 7 is in the index, and not in the archive",
        f"segment {first} is not in the index",
        f"segment {second} has 2 records, and 1 in the index",
        f"segment {third} has another digest in the index",
    ]
    reindex(data, None)
    assert (faults(data), reopened(data)) == ([], [1, 2, 3, 4, 5])


def test_an_index_that_is_behind_is_one_fault(data):
    fill(data, [1], [2], [3])
    shutil.rmtree(data / "index")
    [fault] = faults(data)
    assert re.fullmatch(r"the index lacks the segments from \d+ on, 3 in all", fault)
    assert (reopened(data), faults(data)) == ([1, 2, 3], [])


def test_an_archive_of_format_1_opens(data):
    """The sample is never made again: it stands for the archives that sites already have."""
    shutil.copytree(SAMPLES / "store-1", data)
    with Store(data) as store:
        assert values(store) == [2, 3, 4]
        assert [row["text"] for row in store.rejected()] == ["nonsense"]
        assert put(store, lines([1]), filename="expired.perflog").duplicate
        assert put(store, lines([4]), None, host="ce2.example.org").duplicate
        assert not put(store, lines([5]), len(lines([2, 3]) + b"nonsense\n")).duplicate
    assert faults(data) == []


def test_an_archive_with_a_manifest_and_ends_opens(data):
    """This sample is never made again either. Its uploader's certificate is for an alias."""
    shutil.copytree(SAMPLES / "store-2", data)
    with Store(data) as store:
        assert values(store) == [864_000]
        assert [row["host"] for row in store.hosts()] == ["ce1.example.org"]
        assert put(store, lines([1]), filename="expired.perflog").duplicate
    assert faults(data) == []
    next(data.glob("archive/*.ends")).unlink()
    assert [fault.rpartition(".")[2] for fault in faults(data)] == ["ends is missing"]


def test_the_scratch_of_a_killed_process_is_removed_and_nothing_else(data):
    fill(data, [1])
    left = [data / ".export-a1b2c3d4", spill_path(data)]
    for directory in (*left, data / "export-20261225"):
        (directory / "inside").mkdir(parents=True)
    assert reopened(data) == [1]
    assert not any(directory.exists() for directory in left)
    assert (data / "export-20261225/inside").exists()


def test_a_later_format_is_refused(data):
    fill(data, [1])
    (data / "archive/format.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(PerflogError, match=r"has format 2, .* upgrade"):
        Store(data)


def test_an_archive_that_is_not_mounted_is_not_begun_afresh(data):
    fill(data, [1])
    shutil.rmtree(data / "archive")
    with pytest.raises(PerflogError, match="is missing; restore the archive"):
        Store(data)


def test_a_query_creates_no_store(data):
    with pytest.raises(UsageError, match="holds no store"):
        Store(data, create=False)
    assert not data.exists()


def test_reindex_waits_for_no_one(opened, data):
    with pytest.raises(PerflogError, match="is in use; stop the store first"):
        reindex(data, None)


@pytest.mark.parametrize("name", ["index", "rollups", "derived-analysis"])
def test_no_store_is_begun_where_it_would_delete_someones_files(data, name):
    (data / name / "theirs").mkdir(parents=True)
    with pytest.raises(UsageError, match=f"holds no store, but has {name}"):
        Store(data)
    assert os.listdir(data) == [name]


@pytest.mark.parametrize("name", ["what?", "caf\udce9"])
def test_a_path_that_the_index_cannot_use_is_refused_at_once(tmp_path, name):
    with pytest.raises(UsageError, match="cannot hold a store"):
        Store(tmp_path / name / "data")
    assert os.listdir(tmp_path) == []


def test_odd_characters_and_links_to_other_disks_work(tmp_path):
    data = tmp_path / "a b#%41'\"[x]*é"
    data.mkdir()
    for name in ("archive", "index", "rollups"):
        (tmp_path / name).mkdir()
        (data / name).symlink_to(tmp_path / name)
    fill(data, [1], [2])
    assert (faults(data), reopened(data)) == ([], [1, 2])
    assert len(list(tmp_path.glob("archive/*.pack"))) == 1
