"""What one host can cost the roll-ups, and how it gets its room back."""

from datetime import timedelta

import pytest

from perfstore.index import Selection
from perfstore.rollups import rollups, series, transfers
from perfstore.rollups.question import Aggregation
from perfstore.rollups.series import IDLE_DAYS
from perfstore.store import Store
from tests.perfstore.index.records import START, at, record, upload, where
from tests.perfstore.rollups.oracle import assert_answers
from tests.support.uploads import Clock

DAY = 86_400


@pytest.fixture
def clock():
    return Clock(START)


@pytest.fixture
def store(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(series, "MAX_SERIES", 5)
    monkeypatch.setattr(series, "MAX_KEPT_SERIES", 12)
    with Store(tmp_path / "data", clock=clock) as opened:
        yield opened


def write(store, day, *metrics):
    """Upload a record of each metric, and return those that the roll-ups have of that day."""
    upload(store, [record(day * DAY, metric=metric) for metric in metrics])
    period = Selection(since=at(day * DAY), until=at(day * DAY + 1))
    return {row["metric"] for row in store.rollup(period, ["metric"])}


def test_a_series_that_is_no_longer_written_gives_up_its_place_and_keeps_its_past(store):
    assert write(store, 0, "kept", "a", "b", "c", "d") == {"kept", "a", "b", "c", "d"}
    assert write(store, IDLE_DAYS, "kept", "new") == {"kept"}
    assert len(write(store, IDLE_DAYS + 1, "new", "e", "f", "g", "h")) == 4
    assert len(store.rollup(Selection(until=at(1)), ["metric"])) == 5


def test_a_host_that_changes_its_dates_still_has_a_limit(store):
    counts = [len(write(store, 30 * n, *(f"m{n}-{k}" for k in range(6)))) for n in range(4)]
    assert counts == [5, 5, 2, 0]


def test_the_warning_ends_with_the_cause_but_stays_on_the_days_that_lack_records(store, clock):
    write(store, 0, *"abcdefg")
    assert store.condition().crowded == {"ce1": 2}
    clock.advance(days=IDLE_DAYS + 1)
    write(store, IDLE_DAYS + 1, "a")
    assert store.condition().crowded == store.condition(since=at(2 * DAY)).crowded == {}
    assert store.condition(since=START).crowded == {"ce1": 2}


@pytest.mark.parametrize("name", ["node", "storage", "exitcode", "vo", "jobid", "localid", "dtr"])
def test_what_differs_from_job_to_job_uses_up_no_series(store, name):
    upload(store, [record(metric="jobturnaround", system="arex", **{name: n}) for n in range(20)])
    assert len(store.rollup(Selection(), [name])) == 20
    store.catch_up()
    assert [len(host.kinds) for host in store.writer.rollups.hosts()] == [1]


def test_records_on_many_dates_are_merged_in_short_steps_and_count_meanwhile(store, monkeypatch):
    monkeypatch.setattr(rollups, "_BLOCKS_IN_STEP", 20)
    monkeypatch.setattr(rollups, "MAX_FRESH_CELLS", 10)
    stored = upload(store, [record(-n * DAY, n, f"m{k}") for n in range(40) for k in range(2)])
    assert_answers(store, stored, Selection(), ["metric"])
    steps = 0
    for step in store.writer.rollups.tidying():
        step()
        steps += 1
        for by in (["metric"], ["host"]):
            assert_answers(store, stored, Selection(), by, timedelta(days=1))
    assert steps == 2 * 4  # The host's own blocks, and those of all hosts together.


def test_transfers_on_many_dates_are_derived_in_few_calls_and_only_when_asked(store, monkeypatch):
    days, calls, derive = 600, [], transfers.derive
    monkeypatch.setattr(transfers, "derive", lambda *args: calls.append(1) or derive(*args))
    # Each transfer ends on the day after its size was written, and all have the same id.
    sizes = [record(n * DAY, 8 + n, "dtrsize", "B", system="data", dtr="a") for n in range(days)]
    ends = [record((n + 0.9) * DAY, 2, "transfertime", system="data", dtr="a") for n in range(days)]
    upload(store, sizes + ends)
    assert store.rollup(where("metric = bytestransferred", until=at(DAY)), [])[0]["sum"] == 8
    selection = where("metric = bytestransferred")
    assert len(store.writer.rollups.deriving(Aggregation(selection, (), None))) in (3, 4)
    rows = store.rollup(selection, [], timedelta(days=1))
    assert [row["sum"] for row in rows] == [8 + n for n in range(days)]
    assert len(calls) <= 6
