"""The roll-ups beside the embedded index: building, faults, retention and limits."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from perflog.internal.errors import TryLaterError, UsageError
from perfstore.decoding import Batch
from perfstore.index import Selection, ShortOfMemoryError
from perfstore.ingest import reconciling, rolling, writer
from perfstore.maintenance import reindex
from perfstore.query.scope import Scope
from perfstore.questions.records import summary
from perfstore.questions.view import View
from perfstore.rollups import MAX_SERIES, Rollups, answer, jobs, reading, rollups, writing
from perfstore.store import Store
from tests.perfstore.index.records import START, record, upload, where
from tests.perfstore.rollups.contract import ALL, HOUR, RollupsContract
from tests.perfstore.rollups.oracle import FIVE_MINUTES, assert_answers
from tests.support.commands import SAMPLES, wait_for
from tests.support.uploads import Clock, flip, lines, packs, put, values

DAY = 86_400
TRANSFER = [
    record(0, 8, "dtrsize", "B", system="data", dtr="a"),
    record(9, 2, "transfertime", system="data", dtr="a", deliveryhost="dds"),
]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


class TestContract(RollupsContract):
    @pytest.fixture
    def open_store(self):
        return Store


def filled(data, uploads=4):
    with Store(data) as store:
        some = ([record(700 * n, n + 1), record(-n * DAY, 2, host="ce2")] for n in range(uploads))
        stored = [each for records in some for each in upload(store, records)]
        store.catch_up()
    return stored


def assert_rolled_up(store, stored):
    for by in ([], ["host"]):
        assert_answers(store, stored, ALL, by, HOUR)
    assert store.condition().building is None


def test_a_store_gains_them_while_it_takes_uploads_and_answers(data, monkeypatch):
    stored = filled(data)
    shutil.rmtree(data / "rollups")
    monkeypatch.setattr(rolling, "MAX_BACKLOG_RECORDS", 2)
    monkeypatch.setattr(reconciling, "STEP_RECORDS", 2)
    add, turn, begun = Rollups.add, threading.Semaphore(0), []
    monkeypatch.setattr(
        Rollups, "add", lambda *args: begun.append(1) or (turn.acquire(timeout=120) and add(*args))
    )
    with Store(data) as store:
        store.start()
        assert store.condition().building == 0
        turn.release()
        wait_for(lambda: len(begun) == 2)
        assert "building its roll-ups (25 % done)" in store.condition().notes()[0]
        before = store.revisions()
        stored += upload(store, [record(5, 9)])
        with ThreadPoolExecutor(1) as pool:
            # The query's step comes between two of the roll-ups.
            asked = pool.submit(store.revisions)
            wait_for(lambda: store.writer._thread._work_queue.qsize())
            turn.release()
            assert asked.result()["ce1"] != before["ce1"]
        assert_answers(store, stored, ALL, ["host"], HOUR)
        assert store.condition().building is not None
        turn.release(99)
        wait_for(lambda: store.condition().building is None)
        assert_rolled_up(store, stored)


@pytest.mark.parametrize("moment", ["jobs.add", "writing.HostWriter.write_blocks"])
def test_a_kill_in_mid_transaction_loses_and_doubles_nothing(data, moment):
    stored = [*filled(data), record(3, 7)]
    code = f"""if True:
        import os, pathlib
        from perfstore.rollups import jobs, rollups, writing
        from perfstore.store import Store
        from tests.perfstore.index.records import *
        {moment} = lambda *_: os.kill(os.getpid(), 9)
        rollups.MAX_FRESH_CELLS = 0
        store = Store(pathlib.Path({str(data)!r}))
        upload(store, [record(3, 7)])
        store.catch_up()"""
    assert subprocess.run([sys.executable, "-c", code], cwd=SAMPLES.parents[1]).returncode == -9
    with Store(data) as store:
        assert_rolled_up(store, stored)


def test_two_writers_add_each_segment_once(data):
    stored = filled(data)
    shutil.rmtree(data / "rollups")
    with Store(data) as store, closing(Rollups(data / "rollups", store.archive.identity)) as other:
        start, last = other.position(), store.archive.newest()
        store.catch_up()
        with store.index.extract(store.archive.after(0)) as extract:
            other.add(start, start._replace(through=last), extract)
        assert_rolled_up(store, stored)


def test_a_segment_that_another_process_left_out_is_added_later(data):
    stored = filled(data)
    shutil.rmtree(data / "rollups")
    with Store(data) as store, closing(Rollups(data / "rollups", store.archive.identity)) as other:
        second = store.archive.after(0)[1]
        list(store.records(ALL))
        roller = rolling.Roller(store.archive, store.index, other, data)
        roller.leave_out({second: 2})
        roller.step(store.archive.newest())
        assert other.position().missing == {second}
        assert_rolled_up(store, stored)


@pytest.mark.parametrize("damage", ["header", "format", "another archive's"])
def test_damaged_rollups_are_set_aside_and_built_again(data, damage, caplog):
    stored, file = filled(data), data / "rollups/rollups.sqlite"
    if damage == "header":
        flip(file, 3)
    else:
        change = "PRAGMA user_version = 1" if damage == "format" else "UPDATE state SET archive = 1"
        with closing(sqlite3.connect(file, isolation_level=None)) as database:
            database.execute(change)
    with Store(data) as store:
        assert_rolled_up(store, stored)
    [aside] = data.glob("rollups.damaged-*")
    assert (aside / file.name).exists() and str(aside) in caplog.text


def test_a_damaged_block_is_never_part_of_an_answer(data):
    stored = filled(data)
    with closing(
        sqlite3.connect(data / "rollups/rollups.sqlite", isolation_level=None)
    ) as database:
        database.execute("UPDATE fresh SET cells = substr(cells, 1, length(cells) - 2)")
    with Store(data) as store:
        with pytest.raises(TryLaterError, match="roll-ups were damaged"):
            store.rollup(ALL, [])
        assert_rolled_up(store, stored)


def test_rollups_deleted_under_a_running_store_are_built_again(data):
    stored = filled(data)
    with Store(data) as store:
        assert_rolled_up(store, stored)
        shutil.rmtree(data / "rollups")
        assert_rolled_up(store, stored + upload(store, [record(1, 3)]))


def test_while_they_cannot_be_written_answers_come_from_the_records(data, monkeypatch, caplog):
    def full_disk(*_):
        raise sqlite3.OperationalError("database or disk is full")

    stored = filled(data)
    with Store(data) as store:
        stored += upload(store, [record(1, 3)])
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "add", full_disk)
            assert_answers(store, stored, ALL, ["host"], HOUR)
            assert "disk is full" in caplog.text
            assert "cannot use its roll-ups" in store.condition().notes()[0]
        assert_rolled_up(store, stored)


def test_derived_metrics_that_cannot_be_written_come_from_the_records(data, monkeypatch):
    def full_disk(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    with Store(data) as store:
        upload(store, TRANSFER)
        store.catch_up()
        monkeypatch.setattr(writing.HostWriter, "derive", full_disk)
        assert [row["max"] for row in store.rollup(where("metric = dtrthroughput"), [])] == [4]
        store.catch_up()
        assert "cannot use its roll-ups" in store.condition().notes()[0]
        monkeypatch.undo()
        store.catch_up()
        assert store.condition().notes() == []


def test_queries_see_an_upload_whose_repeat_got_a_receipt_first(data, monkeypatch):
    def slow_add(segments):
        repeat.start()
        repeat.join(0.3)
        add(segments)

    seen = []
    monkeypatch.setattr(Batch, "is_small", False)
    with Store(data) as store:
        repeat = threading.Thread(
            target=lambda: put(store, lines([7])) and seen.extend(values(store))
        )
        add = store.index.add
        monkeypatch.setattr(store.index, "add", slow_add)
        put(store, lines([7]))
        repeat.join()
    assert seen == [7]


@pytest.mark.parametrize("error", [ShortOfMemoryError("short"), OverflowError("odd")])
def test_a_segment_that_cannot_be_rolled_up_holds_up_no_other(data, monkeypatch, error):
    def choosy_extract(sequences):
        if refused in sequences:
            raise error
        return extract(sequences)

    with Store(data) as store:
        stored = upload(store, [record(1)])
        odd, refused = upload(store, [record(2, host="ce2")]), store.archive.newest()
        stored += upload(store, [record(3)]) + upload(store, [record(4)])
        extract = store.index.extract
        with monkeypatch.context() as patch:
            patch.setattr(store.index, "extract", choosy_extract)
            assert_rolled_up(store, stored)
        assert store.condition().left_out == {"ce2": 1}
        monkeypatch.setattr(writer, "RETRY_SECONDS", 0)
        store.start()
        wait_for(lambda: not store.condition().notes())
        assert_rolled_up(store, stored + odd)


def test_an_index_that_is_cleared_in_mid_step_gives_no_answer_that_seems_whole(data, monkeypatch):
    with Store(data) as store:
        upload(store, [record(1)])
        extract = store.index.extract
        monkeypatch.setattr(
            store.index, "extract", lambda some: store.index.clear() or extract(some)
        )
        assert store.rollup(ALL, []) == []
        assert store.condition().left_out == {"ce1": 1}


def test_they_forget_what_a_restored_archive_lacks(data, tmp_path):
    stored = filled(data)
    shutil.copytree(data / "archive", tmp_path / "backup")
    filled(data, 1)
    shutil.rmtree(data / "archive")
    shutil.move(tmp_path / "backup", data / "archive")
    for path in data.glob("catalogue*"):
        path.unlink()
    with Store(data) as store:
        assert_rolled_up(store, stored + upload(store, [record(1, 3)]))


def test_answers_say_that_they_leave_out_a_damaged_segment(data):
    with Store(data) as store:
        upload(store, [record(n, host="ce2") for n in range(3)])
        end = packs(data)[0].stat().st_size
        stored = upload(store, [record()])
    flip(packs(data)[0], end - 12)
    shutil.rmtree(data / "index")
    shutil.rmtree(data / "rollups")
    with Store(data) as store:
        assert_rolled_up(store, stored)
        assert store.condition().left_out == {"ce2": 3}
        assert "leave out 3 records of ce2" in store.condition().notes()[0]
        assert store.condition(["ce1"]).notes() == []
    flip(packs(data)[0], end - 12)
    with Store(data) as store:
        assert_rolled_up(store, stored + [record(n, host="ce2") for n in range(3)])
        assert store.condition().notes() == []


def test_a_host_past_the_limit_of_series_spoils_no_other(data):
    with Store(data) as store:
        upload(store, [record(metric=f"m{n}", host="bad") for n in range(MAX_SERIES + 50)])
        store.catch_up()
        known = record(0, 4, "lrmscalltiming", host="bad", system="backends", command="squeue")
        stored = upload(store, [known, record(metric="new", command="x")])
        assert len(store.rollup(ALL, ["metric"])) == MAX_SERIES + 2
        assert_answers(store, stored, Selection(hosts=["ce1"]), ["metric", "command"])
        [row] = store.rollup(where("system = backends"), ["command"])
        assert (row["command"], row["sum"]) == (None, 4)
        assert store.condition().crowded == {"bad": 51}
        assert "51 records of bad" in store.condition(["bad"]).notes()[0]
        assert store.condition(["ce1"]).notes() == []
        assert len(list(store.summary(ALL, ["metric"]))) == MAX_SERIES + 52


def test_a_host_past_the_limit_of_series_keeps_its_derived_metrics(data):
    with Store(data) as store:
        upload(store, [record(metric=f"m{n}") for n in range(MAX_SERIES)])
        store.catch_up()
        upload(store, TRANSFER)
        for metric, value in (("dtrthroughput", 4), ("bytestransferred", 8)):
            selection = where(f"metric = {metric} and deliveryhost = dds")
            for rows in (store.summary(selection, []), store.rollup(selection, [])):
                assert [row["max"] for row in rows] == [value]


def test_an_answer_too_large_for_memory_is_refused(data, monkeypatch):
    filled(data)
    monkeypatch.setattr(answer, "MAX_ROWS", 3)
    with Store(data) as store:
        assert len(store.rollup(ALL, ["host"])) == len(store.curves(ALL, ["host"], HOUR)) == 2
        with pytest.raises(UsageError, match="longer step"):
            store.rollup(ALL, ["host"], HOUR)
        for name in ("MAX_POINTS", "MERGE_BUCKETS"):
            monkeypatch.setattr(reading, name, 0)
        with pytest.raises(UsageError, match="longer step"):
            store.curves(ALL, ["host"], HOUR)


@pytest.fixture
def aged(data):
    """A clock, and the records of a store whose first upload expired 40 days after it came."""
    clock, data_of = Clock(START), {"system": "data", "dtr": "a"}
    with Store(data, clock=clock) as store:
        old = [record(1000 * n, n + 1, jobid="old") for n in range(9)]
        old += [record(0, 8, "dtrsize", "B", **data_of), record(9, 2, "transfertime", **data_of)]
        old.append(record(5000, metric="sample")._replace(version="ARC 8"))
        upload(store, old)
        store.catch_up()
        clock.advance(days=40)
        new = upload(store, [record(40 * DAY, 5), record(20 * DAY, 6)])
        store.start(keep_days=7)
        wait_for(lambda: store.rollup(ALL, []) and not store.rollup(OLD, [], FIVE_MINUTES))
        assert sorted(store.records(ALL)) == sorted(new)
    return clock, old, new


OLD = where("metric = work", until=START + timedelta(1))


@pytest.mark.parametrize("rebuilds", [0, 2])
def test_hours_and_days_outlive_their_records(data, aged, rebuilds):
    clock, old, new = aged
    with Store(data, clock=clock) as store:
        late = upload(store, [record(50, 3)])
        store.catch_up()
    for _ in range(rebuilds):
        reindex(data, None)
    with Store(data, clock=clock) as store:
        later = upload(store, [record(60, 3)])
        assert_rolled_up(store, old + new + late + later)
        assert sum(row["count"] for row in store.rollup(OLD, ["version"])) == 11
        throughput = where("metric = dtrthroughput")
        assert [row["max"] for row in store.rollup(throughput, [])] == [4]
        assert list(store.records(throughput)) == list(store.records(where("jobid = old"))) == []


def test_they_expire_in_their_turn(data, aged):
    clock, _, new = aged
    with Store(data, clock=clock) as store:
        store.start(keep_days=7, keep_rollup_days=10)
        wait_for(lambda: not store.rollup(OLD, []) and not store.rollup(OLD, ["host"]))
        assert_rolled_up(store, new)


def test_five_minute_steps_last_some_weeks_after_their_records(data):
    with Store(data, clock=(clock := Clock(START))) as store:
        stored = upload(store, [record(400, 2)])
        store.catch_up()
    with closing(Rollups(data / "rollups", store.archive.identity)) as own:
        for step in own.expiring(2**62, START + timedelta(rollups.FINE_DAYS), None):
            step()
    with Store(data, clock=clock) as store:
        assert_answers(store, stored, ALL, [], FIVE_MINUTES)


@pytest.mark.parametrize(
    ("minutes", "said"), [(1, "1 hour"), (15, "1 hour"), (90, "2 hours"), (60, None)]
)
def test_short_steps_over_thinned_days_become_hours_and_say_so(data, aged, minutes, said):
    step = timedelta(minutes=minutes)
    with Store(data, clock=aged[0]) as store:
        old = summary(
            View(store), Selection(OLD.where, until=OLD.until), step=step, percentiles="approximate"
        )
        assert sum(row["count"] for row in old.rows) == 9
        assert [said in note for note in old.notes] == [True] * bool(said)
        assert store.finest_step(Selection(since=START + timedelta(2)), (), step) == step
        assert store.finest_step(where("host = ce2"), (), step) == step


def test_a_period_that_has_kept_only_its_hours_is_charted_in_hours(data, aged):
    with Store(data, clock=aged[0]) as store:
        old, recent = (Scope(store, START + timedelta(n), START + timedelta(n + 1)) for n in (0, 2))
        assert (old.step(100), recent.step(100)) == (timedelta(hours=1), timedelta(minutes=15))
        assert old.curves(step=old.step(100))
