"""Each writer has its own way to mark a failure, and every reader counts them all."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import FAILED, is_
from perflog.internal.query.filter import matcher
from perflog.internal.records.line import format_record
from perflog.internal.records.metrics import has_failed
from perflog.internal.records.record import Record
from perfstore.archive import Origin
from perfstore.index import Selection
from perfstore.questions.view import View
from perfstore.store import Store

START = datetime(2026, 3, 2, tzinfo=UTC)
FAILURES = ["exit=1", "exitstatus=143", "error=OSError", "error=no; way", "status=timeout"]
OTHERS = ["exit=0", "exitstatus=0", "error=0", "noerror=1", "finishstate=cancelled", "status=ok"]


def call(minute, mark, host="ce1", system="backends", metric="call", **params):
    """`mark` is the command's name, and from six hours on it is also a parameter."""
    params |= {"command": mark, **(dict([mark.split("=")]) if minute >= 360 else {})}
    time = START + timedelta(minutes=minute)
    return Record(time, host, None, system, None, None, metric, params, 1, "s")


def upload(store, host, records):
    body = io.BytesIO(b"".join(map(format_record, records)))
    store.accept(Origin(host, (host,), "", "", "f"), body, None)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("failures") / "data") as store:
        store.catch_up()
        for number, mark in enumerate(FAILURES + OTHERS):
            host = f"ce{number}"
            upload(store, host, (call(minute, mark, host) for minute in range(0, 480, 2)))
        yield store


@pytest.mark.parametrize("mark", FAILURES + OTHERS)
def test_the_function_and_the_filter_agree(mark):
    record = call(360, mark)
    assert has_failed(record.metric, record.params) == matcher(FAILED)(record) == (mark in FAILURES)


@pytest.mark.parametrize("by", [["command"], ["command", "jobid"]], ids=["roll-ups", "records"])
def test_failures_are_counted(store, by):
    failed = {row["command"]: row["failed"] for row in store.rollup(Selection(), by)}
    assert failed == dict.fromkeys(FAILURES, 60) | dict.fromkeys(OTHERS, 0)


def test_each_mark_gives_a_finding(store):
    report = View(store).report(Selection(None, START, START + timedelta(hours=8)))
    found = sorted((each.kind, each.params["command"]) for each in report.findings)
    assert found == [("failing", mark) for mark in sorted(FAILURES)]


def test_a_transfer_that_raised_moved_no_file_and_its_errors_make_one_series(tmp_path):
    marks = ["exit=0", *(f"error=text {number}" for number in range(3000))]
    ends = [call(360, mark, "ce1", "data", "transfertime") for mark in marks]
    with Store(tmp_path / "data") as store:
        store.catch_up()
        upload(store, "ce1", (end._replace(params=dict([*end.params.items()][1:])) for end in ends))
        (moved,) = store.rollup(Selection(is_("metric", "filestransferred")), ())
        assert moved["sum"] == 1
        assert not store.condition().crowded


def test_an_answer_from_raw_records_has_the_roll_ups_limit_of_rows(store, monkeypatch):
    monkeypatch.setattr("perfstore.query.fallback.MAX_ROWS", 10)
    assert len(store.rollup(Selection(), ["jobid"])) == 1
    with pytest.raises(UsageError, match="too large"):
        store.rollup(Selection(), ["jobid", "host"])
