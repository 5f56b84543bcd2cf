import statistics
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.errors import UsageError
from perflog.internal.query.ordering import in_time_order
from perflog.internal.query.summary import parse_by, summarise
from perflog.internal.records.record import Record, parse_time

START = parse_time("2026-12-25T08:30:00Z")


def record(value, unit="s", minutes=0, **params):
    time = START + timedelta(minutes=minutes)
    return Record(time, "ce1", None, "app", None, None, "m", params, value, unit)


@given(st.lists(st.floats(0, 1e9), min_size=2))
def test_figures_agree_with_the_statistics_module(values):
    (row,) = summarise(map(record, values), ())
    cuts = statistics.quantiles(values, n=100, method="inclusive")
    figures = [len(values), sum(values), statistics.mean(values), cuts[49], cuts[94], cuts[98]]
    assert list(row.values())[1:] == pytest.approx([*figures, max(values)], abs=1e-3)


def test_groups_are_by_names_then_time_and_always_by_unit():
    found = [record(1, host="b"), record(2, "B"), record(3), record(4, minutes=30), record(5)]
    rows = summarise(found, ("host", "params.host"), timedelta(hours=1))
    assert list(rows[0])[:5] == ["host", "params.host", "time", "unit", "count"]
    assert [(row["params.host"], row["time"][11:16], row["unit"], row["sum"]) for row in rows] == [
        (None, "08:00", "B", 2),
        (None, "08:00", "s", 8),
        (None, "09:00", "s", 4),
        ("b", "08:00", "s", 1),
    ]


def test_a_sum_too_large_to_hold_is_missing():
    (row,) = summarise([record(1.7e308)] * 3)
    assert (row["sum"], row["mean"], row["p95"]) == (None, pytest.approx(1.7e308), 1.7e308)


def test_names_to_group_by():
    assert parse_by(" host, unit,,host,params.max") == ("host", "params.max")
    for text in ("time", "value", "max", "a\x1b", ",".join("abcdefghijklmnopq")):
        with pytest.raises(UsageError):
            parse_by(text)


@given(st.lists(st.integers(0, 5)), st.integers(1, 6))
def test_time_order_is_stable_across_runs(minutes, run_size):
    found = [record(index, minutes=each) for index, each in enumerate(minutes)]
    assert list(in_time_order(found, run_size)) == sorted(found, key=lambda each: each.time)
