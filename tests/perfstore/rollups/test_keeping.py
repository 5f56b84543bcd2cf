"""With retention, the roll-ups are the only trace of old records, and no mishap may erase it."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from datetime import timedelta
from itertools import count

import pytest

from perfstore.archive import Damaged
from perfstore.index import Selection
from perfstore.ingest import Retention, reconciling, rolling
from perfstore.maintenance import reindex, verify
from perfstore.rollups import Rollups
from perfstore.store import Store
from tests.perfstore.index.records import START, record, upload
from tests.perfstore.rollups.contract import ALL
from tests.perfstore.rollups.oracle import assert_answers
from tests.support.commands import SAMPLES
from tests.support.uploads import Clock, flip, packs, values

DAY = 86_400


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def expire_first_pack(store, clock):
    clock.advance(days=2)
    stored = upload(store, [record((clock() - START).total_seconds())])
    store.archive.expire(START.replace(hour=12))
    assert store.archive.horizon()
    return stored


@pytest.mark.parametrize("mishap", [lambda path: path.unlink(), lambda path: flip(path, 20)])
def test_reindex_keeps_old_days_while_the_trace_of_their_pack_is_lost(data, mishap):
    with Store(data, clock=(clock := Clock(START))) as store:
        stored = upload(store, [record(1)])
        store.catch_up()
        stored += expire_first_pack(store, clock)
        store.catch_up()
    [ends] = data.glob("archive/*.ends")
    content = ends.read_bytes()
    mishap(ends)
    for _ in range(2):
        with pytest.raises(Damaged):
            reindex(data, None)
    ends.write_bytes(content)
    reindex(data, None)
    with Store(data, clock=clock) as store:
        assert_answers(store, stored, ALL, ["host"])


def test_a_day_that_an_interrupted_reindex_left_half_built_is_not_kept_so(data, monkeypatch):
    def add_and_stop(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    add = Rollups.add
    with Store(data, clock=(clock := Clock(START))) as store:
        stored = upload(store, [record(1)])
        clock.advance(days=1)
        stored += upload(store, [record(2), record(DAY)])
        store.catch_up()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reconciling, "STEP_RECORDS", 1)
        patch.setattr(Rollups, "add", add_and_stop)
        reindex(data, None)
    with Store(data, clock=clock) as store:
        stored += expire_first_pack(store, clock)
    reindex(data, None)
    with Store(data, clock=clock) as store:
        assert_answers(store, stored, ALL, ["host"])


@pytest.mark.parametrize("backlog", [1, 100], ids=["far behind", "near"])
@pytest.mark.parametrize("steps", [0, 1, 2])
def test_no_pack_expires_before_an_interrupted_reindex_is_made_good(
    data, monkeypatch, steps, backlog
):
    def add_some(*arguments):
        if next(taken) == steps:
            raise KeyboardInterrupt
        add(*arguments)

    add, taken, stored = Rollups.add, itertools.count(), []
    with Store(data, clock=(clock := Clock(START))) as store:
        for day in range(4):
            stored += upload(store, [record(day * DAY), record(day * DAY + 1)])
            clock.advance(days=1)
        store.catch_up()
    monkeypatch.setattr(reconciling, "STEP_RECORDS", 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Rollups, "add", add_some)
        reindex(data, None)
    monkeypatch.setattr(rolling, "MAX_BACKLOG_RECORDS", backlog)
    with Store(data, clock=clock) as store:
        retention = Retention(store.archive, store.writer, 0.01, None)
        retention.expire_records()
        assert len(packs(data)) == (4 - steps if backlog == 1 else 0)
        store.catch_up()
        retention.expire_records()
        assert packs(data) == []
        assert_answers(store, stored, ALL, ["host"])


def test_a_file_that_is_set_aside_never_replaces_an_earlier_one(data, monkeypatch):
    """Two queries can meet the same damage in one second."""
    monkeypatch.setattr("time.time", lambda: 1e9)
    with Store(data) as store:
        upload(store, [record()])
        store.catch_up()
    with closing(Rollups(data / "rollups", store.archive.identity)) as rollups:
        first = rollups.set_aside()
        assert rollups.position().through == 0
        rollups.set_aside()
    with closing(sqlite3.connect(first / "rollups.sqlite")) as database:
        assert database.execute("SELECT through > 0 FROM state").fetchall() == [(1,)]


def test_a_process_follows_the_file_that_another_has_begun(data):
    with Store(data) as store, closing(Rollups(data / "rollups", store.archive.identity)) as other:
        upload(store, [record()])
        store.catch_up()
        assert list(other.revisions()) == ["ce1"]
        shutil.rmtree(data / "rollups")
        upload(store, [record(host="ce2")])
        store.catch_up()
        assert other.revisions() == store.revisions()


@pytest.mark.parametrize("column", ["cells", "buckets"])
def test_verifying_finds_a_damaged_block_before_a_query_does(data, column):
    with Store(data) as store:
        upload(store, [record()])
        store.catch_up()
    assert list(verify(data, None)) == []
    with closing(sqlite3.connect(data / "rollups/rollups.sqlite")) as database, database:
        database.execute(f"UPDATE fresh SET {column} = substr({column}, 1, 12)")
    [fault] = verify(data, None)
    assert "roll-ups cannot be read" in fault.description and "backup" in fault.remedy
    shutil.rmtree(data / "rollups")
    assert list(verify(data, None)) == []
    assert not (data / "rollups").exists()


def test_the_rollups_of_version_0_2_open_with_the_day_that_only_they_hold(data):
    """The sample is never made again: it stands for the stores that sites already have."""
    shutil.copytree(SAMPLES / "store-3", data)
    with Store(data) as store:
        assert values(store) == [864_000]
        days = store.rollup(Selection(), ("host",), timedelta(days=1))
    assert [(day["count"], day["sum"]) for day in days] == [(3, 6), (1, 864_000)]


def test_retention_can_stop_before_any_sync_and_meet_a_reindex(tmp_path, monkeypatch):
    def stop_in_turn(file):
        if not next(syncs):
            raise KeyboardInterrupt
        fsync(file)

    def expire(store):
        retention = Retention(store.archive, store.writer, 7, None)
        retention.expire_records()
        retention.expire_rollups()

    with Store(tmp_path / "before", clock=(clock := Clock(START))) as store:
        stored = upload(store, [record(1), record(5000, 2)])
        clock.advance(days=40)
        stored += upload(store, [record(2, 3), record(40 * DAY, 4)])
        store.catch_up()
    fsync = os.fsync
    for point in count():
        data = shutil.copytree(tmp_path / "before", tmp_path / str(point))
        syncs, is_done = count(point, -1), False
        with Store(data, clock=clock) as store, monkeypatch.context() as patch:
            patch.setattr(os, "fsync", stop_in_turn)
            with suppress(KeyboardInterrupt):
                expire(store)
                is_done = True
        reindex(data, None)
        with Store(data, clock=clock) as store:
            expire(store)
            assert (values(store), len(packs(data))) == ([3, 4], 1)
            assert_answers(store, stored, ALL, ["host"])
        if is_done:
            break
    assert point >= 5
