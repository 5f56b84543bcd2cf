from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.query.filter import matcher
from perflog.internal.query.summary import summarise
from perfstore.rollups.transfers import DERIVED
from perfstore.store import Store
from tests.perfstore.index.records import at, record, upload, where
from tests.perfstore.rollups.oracle import building
from tests.support.commands import SAMPLES

ALL_THREE = " or ".join(f"metric = {name}" for name in DERIVED)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def selected(store, selection, **order):
    """The records, which are the same before and after the roll-ups are built."""
    with building():
        before = list(store.records(selection, **order))
    assert list(store.records(selection, **order)) == before
    return before


def size(seconds, value, dtr="a", **more):
    return record(seconds, value, "dtrsize", "B", system="data", dtr=dtr, **more)


def done(seconds, value, dtr="a", **more):
    return record(seconds, value, "transfertime", system="data", dtr=dtr, **more)


def failed(seconds, dtr="a"):
    return record(seconds, 1, "transferfailed", "count", system="data", dtr=dtr)


def values(store, metric, **limits):
    return [each.value for each in selected(store, where(f"metric = {metric}", **limits))]


def test_the_sample_agrees_with_a_join_of_its_lines(store):
    content = (SAMPLES / "arc6-slurm/data.perflog").read_bytes()
    upload(store, content)
    fields = [line.split("\t") for line in content.decode().splitlines()]
    sizes = {each[2]: int(each[3]) for each in fields if each[1] == "DTRSize"}
    times = {each[2]: int(each[3]) / 1e9 for each in fields if each[1].startswith("Delivery")}
    assert values(store, "dtrthroughput") == [sizes[dtr] / times[dtr] for dtr in times]
    assert values(store, "filestransferred") == [14]
    assert values(store, "bytestransferred") == [sum(sizes.values())]


@pytest.mark.parametrize(
    ("written", "throughputs", "files", "total"),
    [
        pytest.param([done(9, 2)], [], 1, 0, id="size unknown"),
        pytest.param([size(0, 8), failed(9)], [], 0, 0, id="failed"),
        pytest.param([size(0, 8), failed(9), done(20, 2)], [4], 1, 8, id="retried"),
        pytest.param([size(0, 6), failed(9), size(10, 8), done(20, 2)], [4], 1, 8, id="resized"),
        pytest.param([size(0, 8), size(9, 8), done(20, 2)], [4], 1, 8, id="size repeated"),
        pytest.param([size(0, 8), done(9, 2), done(30, 2)], [4], 2, 8, id="size used up"),
        pytest.param([size(0, 8), done(1, 2), size(2, 6), done(3, 1)], [4, 6], 2, 14, id="reused"),
        pytest.param([size(0, 8), size(1, 6), done(9, 2), done(20, 1)], [], 2, 14, id="collided"),
        pytest.param([size(0, 8, host="ce2"), done(9, 2)], [], 1, 0, id="another host's"),
        pytest.param([done(9, 2), size(9.001, 8)], [4], 1, 8, id="size written just after"),
        pytest.param([size(-80_000, 8), done(9, 2)], [4], 1, 8, id="long in the queue"),
        pytest.param([size(-90_000, 8), done(9, 2)], [], 1, 0, id="size too old"),
        pytest.param([size(0, 1e300), done(9, 1e-9)], [], 1, 1e300, id="absurd"),
    ],
)
def test_sizes_are_paired_with_transfers(store, written, throughputs, files, total):
    for each in reversed(written):
        upload(store, [each])
    assert values(store, "dtrthroughput") == throughputs
    assert sum(values(store, "filestransferred")) == files
    assert sum(values(store, "bytestransferred")) == total


def test_totals_are_for_each_delivery_host_and_minute(store):
    ends = [done(10, 1, "a"), done(59, 1, "b", deliveryhost="dds"), done(59, 1, "c")]
    upload(store, [*(size(0, 10**n, dtr) for n, dtr in enumerate("abcd")), *ends])
    upload(store, [done(60, 1, "d")])
    totals = selected(store, where("metric = bytestransferred"))
    assert [(each.time, each.params, each.value) for each in totals] == [
        (at(0), {}, 101),
        (at(0), {"deliveryhost": "dds"}, 10),
        (at(60), {}, 1000),
    ]


def test_what_was_written_is_not_derived_again(store):
    throughput = record(9.5, 77, "dtrthroughput", "B/s", system="data", dtr="a")
    files = record(30, 5, "filestransferred", "count", system="data")
    upload(store, [size(0, 8), done(9, 2), throughput, size(10, 6, "b"), done(20, 2, "b")])
    upload(store, [files])
    assert values(store, "dtrthroughput") == [77, 3]
    assert values(store, "filestransferred") == [5]
    slowest = selected(store, where(ALL_THREE), slowest=True, limit=2)
    assert [each.value for each in slowest] == [77, 14]
    slowest = selected(store, where(ALL_THREE), slowest=True)
    assert [each.value for each in slowest] == [77, 14, 5, 3]


@pytest.mark.parametrize(
    "text", ["system = data", "metric ~ *", "metric != dtrthroughput", "not metric = dtrthroughput"]
)
def test_they_appear_only_when_named(store, text):
    stored = upload(store, [size(0, 8), done(9, 2)])
    assert (selected(store, where(text))) == stored


def test_a_host_sees_only_its_own(store):
    upload(store, [size(0, 8, host="ce2"), done(9, 2, host="ce2")])
    assert values(store, "dtrthroughput", hosts=["ce1"]) == []
    assert values(store, "dtrthroughput", hosts=["ce2"]) == [4]


def test_the_period_asked_for_changes_no_record(store):
    upload(store, [size(7 * n - 5000, n, str(n)) for n in range(50)])
    upload(store, [done(7 * n, 2, str(n), deliveryhost=f"d{n % 2}") for n in range(50)])
    everything = selected(store, where(ALL_THREE))
    assert len(everything) == 50 + 6 * 2 * 2
    assert everything == sorted(everything, key=lambda each: each.time)

    @settings(max_examples=40)
    @given(st.integers(-10, 400), st.integers(0, 400))
    def check(since, until):
        selection = where(ALL_THREE, since=at(since), until=at(until))
        expected = list(filter(matcher(None, at(since), at(until)), everything))
        assert (selected(store, selection)) == expected

    check()


@pytest.mark.parametrize("by", [["metric", "deliveryhost"], ["dtr"]])
def test_a_summary_is_that_of_the_records(store, by):
    upload(store, (SAMPLES / "arc6-slurm/data.perflog").read_bytes())
    selection = where(f"({ALL_THREE} or metric = dtrsize) and value > 1")
    step = timedelta(seconds=5)
    expected = summarise(selected(store, selection), by, step)
    assert {row["unit"] for row in expected} == {"B", "B/s", "count"}
    assert list(store.summary(selection, by, step)) == [pytest.approx(row) for row in expected]
