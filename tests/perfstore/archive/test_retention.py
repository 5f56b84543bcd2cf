"""Retention, restores, and what a cursor can tell of either."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from perfstore.archive import Archive, Conflict, Expired, retention
from perfstore.archive.ends import Ends
from perfstore.maintenance import reindex, verify
from perfstore.store import Store
from tests.support.commands import SAMPLES
from tests.support.uploads import START, lines, origin, packs, put, segments, values

OLD, OLDER = lines(range(100, 1000)), lines([0])
#: The number of a record that is ten days younger than the others.
NEW = 10 * 86400


@pytest.fixture
def aged(opened, clock):
    """A store with three uploads from ten days ago, and one from today."""
    put(opened, OLDER)
    put(opened, OLD, len(OLDER))
    put(opened, lines([1]), None, host="gone.example.org")
    clock.advance(days=10)
    put(opened, lines([NEW]), filename="new.perflog")
    return opened


def test_old_uploads_leave_the_archive_the_index_and_the_disk(aged, data):
    old, (_, new) = segments(aged.archive)[0], packs(data)
    aged.start(keep_days=7)
    assert values(aged) == [NEW]
    assert [(host["host"], host["records"]) for host in aged.hosts()] == [("ce1.example.org", 1)]
    assert packs(data) == [new]
    with pytest.raises(Expired):
        aged.archive.read(old)
    aged.close()
    assert list(verify(data, None)) == []


def test_nothing_goes_before_its_time(aged):
    aged.start(keep_days=10)
    assert len(values(aged)) == 903


@pytest.mark.parametrize("rebuilt", [False, True])
def test_where_files_end_is_remembered(aged, data, clock, rebuilt):
    aged.start(keep_days=7)
    hosts = aged.hosts()
    aged.close()
    if rebuilt:
        reindex(data, None)
    with Store(data, clock=clock) as store:
        assert [host["records"] for host in store.hosts()] == [host["records"] for host in hosts]
        assert put(store, OLD, len(OLDER)).duplicate
        assert put(store, lines([1]), None, host="gone.example.org").duplicate
        with pytest.raises(Conflict) as raised:
            put(store, OLDER)
        put(store, lines([3]), raised.value.end)
        assert values(store) == [3, NEW]


def test_an_idle_store_empties_and_goes_on(aged, clock):
    newest = aged.archive.newest()
    aged.archive.expire(clock() + timedelta(seconds=1))
    assert (values(aged), aged.archive.newest()) == ([], newest)
    put(aged, lines([5]), filename="later.perflog")
    assert values(aged) == [5]


def test_retention_that_was_interrupted_is_finished(aged, data, clock, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ends, "write", lambda *_: 1 / 0)
        aged.archive.expire(START + timedelta(days=1))
    assert (values(aged), len(packs(data))) == ([NEW], 2)
    aged.archive.expire(START)
    assert len(packs(data)) == 1
    assert put(aged, OLD, len(OLDER)).duplicate


def test_a_removed_file_leaves_few_bytes_and_in_the_end_none(opened, data, clock, monkeypatch):
    def next_day(day):
        clock.advance(days=1)
        put(opened, lines([day * 86400]), filename=f"day{day}")
        opened.archive.expire(clock() - timedelta(hours=12))

    monkeypatch.setattr(retention, "REMEMBERED_DAYS", 2)
    for n in range(100):
        put(opened, lines([n]), filename=f"{n}.perflog")
    next_day(1)
    (ends,) = data.glob("archive/*.ends")
    assert ends.stat().st_size < 100 * 70
    next_day(2)
    assert opened.archive.file_end(origin("7.perflog"))
    next_day(3)
    assert not opened.archive.file_end(origin("7.perflog")) and not ends.exists()
    assert opened.archive.file_end(origin("day1"))
    assert values(opened) == [3 * 86400]
    opened.close()
    assert list(verify(data, None)) == []


def test_the_headers_that_the_last_release_left_are_compacted(data):
    shutil.copytree(SAMPLES / "store-1", data)
    with Store(data) as store:
        store.start(keep_days=36500)
    assert len(packs(data)) == len(packs(SAMPLES / "store-1")) - 1
    reindex(data, None)
    with Store(data) as store:
        assert put(store, lines([1]), filename="expired.perflog").duplicate


def test_a_cursor_can_tell_retention(aged):
    archive = aged.archive
    first, _, last_old, new = archive.after(0)
    assert [archive.missed(archive.epoch, at) for at in (0, first, new)] == [None] * 3
    archive.expire(START + timedelta(days=1))
    missed = [archive.missed(archive.epoch, at) for at in (0, first, last_old, new)]
    assert missed == ["retention", "retention", None, None]
    assert archive.missed(archive.epoch, last_old, finished=False) == "retention"


def test_a_cursor_outlives_a_restart_and_a_reindex(aged, data):
    epoch, cursor = aged.archive.epoch, aged.archive.newest()
    aged.close()
    reindex(data, None)
    with closing(Archive(data)) as archive:
        assert archive.missed(epoch, cursor) is None


def test_after_a_restore_cursors_and_the_old_index_can_tell(opened, data, clock, tmp_path):
    put(opened, lines([1]))
    shutil.copytree(data / "archive", tmp_path / "backup")
    clock.advance(seconds=1)
    put(opened, lines([2]), filename="lost.perflog")
    epoch, (kept, lost) = opened.archive.epoch, opened.archive.after(0)
    opened.close()
    shutil.rmtree(data / "archive")
    (data / "catalogue.sqlite").unlink()
    shutil.copytree(tmp_path / "backup", data / "archive")
    clock.advance(seconds=1)
    with Store(data, clock=clock) as store:
        put(store, lines([3]), filename="new.perflog")
        assert values(store) == [1, 3]
        assert [store.archive.missed(epoch, at) for at in (kept, lost)] == ["restore"] * 2
        # A file system snapshot brings back the epoch too.
        assert store.archive.missed(store.archive.epoch, lost) == "restore"
        assert [store.archive.read(s) for s in segments(store.archive, lost)] == [lines([3])]


def test_sequence_numbers_rise_when_the_clock_falls(aged, clock):
    clock.advance(days=-100)
    put(aged, lines([3]), filename="later.perflog")
    assert segments(aged.archive)[-1].filename == "later.perflog"


def test_since_passes_over_segments_with_only_earlier_records(aged):
    found = segments(aged.archive, since=START + timedelta(seconds=999))
    assert [segment.records for segment in found] == [900, 1]
