"""What the roll-ups must answer, worked out plainly from records."""

from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import ANY, patch

import pytest

from perflog.internal.query.filter import matcher
from perflog.internal.query.summary import summarise
from perflog.internal.times import EPOCH
from perfstore.ingest import rolling

FIVE_MINUTES = timedelta(minutes=5)


@contextmanager
def building():
    """In this block, a store acts as if its roll-ups were far behind."""
    with (
        patch.object(rolling, "MAX_BACKLOG_RECORDS", -1),
        patch.object(rolling.Roller, "has_reached", return_value=False),
    ):
        yield


def has_failed(record):
    params = record.params
    return (
        any(params.get(key, "0") != "0" for key in ("exit", "exitstatus", "error"))
        or params.get("status") in ("failed", "timeout")
        or params.get("finishstate") == "failed"
        or record.metric == "transferfailed"
    )


def expected_rows(records, selection, by, step):
    since, until = selection.since, selection.until
    if not (step and step % FIVE_MINUTES):
        since = since and since - (since - EPOCH) % FIVE_MINUTES
        until = until and until + (EPOCH - until) % FIVE_MINUTES
    selected = [
        each
        for each in filter(matcher(selection.where, since, until), records)
        if selection.hosts is None or each.host in selection.hosts
    ]
    flags = [each._replace(value=int(has_failed(each))) for each in selected]
    pairs = zip(summarise(selected, by, step), summarise(flags, by, step), strict=True)
    return [row | {"failed": flagged["sum"]} for row, flagged in pairs]


def assert_same(rows, expected, percentiles=True):
    """Percentiles may be 2 % off, and sums may be rounded differently. The rest is exact."""
    assert [list(row) for row in rows] == [list(row) for row in expected]
    slack = {"p50": 0.02, "p95": 0.02, "p99": 0.02, "sum": 1e-9, "mean": 1e-9}
    for row, wanted in zip(rows, expected):
        assert row == {
            name: pytest.approx(figure, rel=slack[name]) if name in slack else figure
            for name, figure in wanted.items()
        } | dict.fromkeys(() if percentiles else ("p50", "p95", "p99"), ANY), (row, wanted)


def assert_answers(store, records, selection, by, step=None, percentiles=True):
    expected = expected_rows(records, selection, by, step)
    assert_same(store.rollup(selection, by, step), expected, percentiles)
    return expected
