"""The simulator writes what a perflog reader reads, and its truth is true of its records."""

from datetime import UTC, datetime
from statistics import median

import pytest

from perflog import read
from perfstore.simulator import simulate

END = datetime(2026, 3, 4, 12, tzinfo=UTC)


def test_the_seed_decides_every_record():
    first, again, other = (simulate("calm", seed, end=END, days=0.2).lines() for seed in (1, 1, 2))
    assert first == again != other


def test_the_lines_are_the_records(tmp_path):
    host = simulate("upgrade", 0, end=END, days=0.1, hours_ago=1)
    (tmp_path / "all.perflog").write_bytes(host.lines())
    found = sorted((x.metric, sorted(x.params), x.value) for x in read(tmp_path / "all.perflog"))
    expected = sorted(
        (each.metric, sorted(each.ids | each.params), value)
        for each in host.streams
        for value in each.values
    )
    assert [each[:2] for each in found] == [each[:2] for each in expected]
    assert [each[2] for each in found] == pytest.approx([each[2] for each in expected], abs=1e-9)


def test_a_fault_has_the_size_and_the_time_that_were_asked_for():
    host = simulate("iowait", 0, end=END, days=2, size=8, hours_ago=24)
    assert (END - host.truth.onset).total_seconds() == 86400
    for metric, ratio in (("SCAN-JOBS", 8), ("SUBMIT-INLRMS", 1)):
        (stream,) = (each for each in host.streams if each.metric == metric)
        is_after = stream.times >= host.truth.onset.timestamp()
        found = median(stream.values[is_after]) / median(stream.values[~is_after])
        assert found == pytest.approx(ratio, rel=0.3)
        assert (metric in host.truth.metrics) == (ratio > 1)
