"""Explanations of seeded data: a planted cause among decoys, and noise."""

import io
import math
import random
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.errors import UsageError
from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.archive import Origin
from perfstore.index import Selection
from perfstore.questions import findings as questions
from perfstore.questions.view import View
from perfstore.store import Store

HOST = "ce1.example.org"
SINCE = datetime(2026, 3, 2, 12, tzinfo=UTC)
MINUTES = 240
PERIOD = Selection(None, SINCE, SINCE + timedelta(minutes=MINUTES))


def record(minute, system, metric, value, unit="s", host=HOST, version=None, **params):
    time = SINCE + timedelta(minutes=minute)
    return Record(time, host, version, system, None, None, metric, params, value, unit)


def simulated(seed, iowait=lambda minute: 1):
    """Ten noisy timings, of which two wait for the disk; and samples that have no part in that."""
    chance = random.Random(seed)
    drift = 0
    for minute in range(-MINUTES, MINUTES):
        busy = iowait(minute) * chance.lognormvariate(0, 0.1)
        drift = 0.8 * drift + chance.gauss(0, 0.1)  # A host's speed wanders.
        for number in range(10):
            slowed = {0: busy**2, 1: busy}.get(number, 1)
            value = 0.01 * slowed * chance.lognormvariate(drift, 0.5)
            yield record(minute, "arex", f"timing{number}", value)
        yield record(minute, "sysinfo", "cpuusage", 0.02 * busy, "ratio", mode="iowait")
        yield record(minute, "sysinfo", "cpuusage", chance.random(), "ratio", mode="user")
        yield record(minute, "sysinfo", "loadavg", chance.expovariate(1), "count", period="1m")
        yield record(minute, "sysinfo", "memavailable", 8e9, "B")
        yield record(minute, "sysinfo", "controldirfiles", 10_000 + minute, "count")


@pytest.fixture
def local(tmp_path):
    with Store(tmp_path / "data") as store:
        store.catch_up()
        yield store


def upload(store, records, host=HOST):
    body = io.BytesIO(b"".join(map(format_record, records)))
    assert store.accept(Origin(host, (host,), "", "", "f"), body, None).rejected == 0


def explain(store, period, host, metric):
    return iter(
        questions.explain(
            View(store), Selection(None, period.since, period.until), host, metric
        ).rows
    )


def surge(minute):
    return 1 if minute < 0 else 3 + math.sin(minute / 15)


@pytest.mark.parametrize("seed", range(3))
def test_the_planted_cause_comes_first_and_a_mere_trend_is_no_lead(local, seed):
    upload(local, simulated(seed, surge))
    findings = list(explain(local, PERIOD, HOST, None))
    assert [finding["metric"] for finding in findings] == ["timing0", "timing1"]
    worst = findings[0]
    assert worst["ratio"] == pytest.approx(9, rel=0.25)
    assert worst["before"]["count"] == worst["after"]["count"] == MINUTES
    leads = [(lead["metric"], lead["params"], lead["in_step"]) for lead in worst["moved_with"]]
    assert leads == [("cpuusage", {"mode": "iowait"}, True)]


def test_a_slow_spell_has_its_own_onset_and_end(local):
    upload(local, simulated(0, lambda minute: 4 if 60 <= minute < 125 else 1))
    worst = next(explain(local, PERIOD, HOST, None))
    span = "2026-03-02T13:00:00.000000Z", "2026-03-02T14:05:00.000000Z"
    assert (worst["metric"], worst["onset"], worst["ended"]) == ("timing0", *span)
    assert worst["moved_with"][0]["params"] == {"mode": "iowait"}


@pytest.mark.parametrize("start", [100, 215])
def test_a_spell_of_a_tenth_of_the_period_is_found_with_what_rose_and_what_fell(local, start):
    def busy(minute):
        return 5 if start <= minute < start + 24 else 1

    chance = random.Random(0)
    free = (
        record(minute, "sysinfo", "memfree", chance.uniform(8e9, 9e9) / busy(minute), "B")
        for minute in range(-MINUTES, MINUTES)
    )
    upload(local, [*simulated(0, busy), *free])
    worst = next(explain(local, PERIOD, HOST, None))
    assert worst["metric"] == "timing0"
    leads = {lead["metric"] for lead in worst["moved_with"]}
    assert leads == {"cpuusage", "memfree"}


def test_noise_and_a_speed_up_give_nothing(local):
    for seed in range(12):
        host = f"ce{seed}.example.org"
        upload(local, simulated(seed, lambda minute, s=seed: 1 if s else surge(-minute)), host)
        assert list(explain(local, PERIOD, host, None)) == []


def test_one_burst_of_slow_records_is_no_change(local):
    burst = (record(7, "arex", "timing5", 1 + number) for number in range(2000))
    upload(local, [*simulated(0), *burst])
    assert list(explain(local, PERIOD, HOST, None)) == []


def test_a_cause_is_found_in_an_hour_of_timings_that_fall_between_the_samples(local):
    chance, records = random.Random(0), []
    for minute in range(-60, 60, 5):
        busy = surge(minute) * chance.lognormvariate(0, 0.05)
        records.append(record(minute, "sysinfo", "cpuusage", busy / 9, "ratio", mode="iowait"))
        records.append(record(minute + 1.5, "infosys", "read", busy))
        for state in map(str, range(150)):  # What never varies cannot be a false lead.
            records.append(record(minute, "sysinfo", "arcjobs", 0, "count", state=state))
    upload(local, records)
    (finding,) = explain(local, Selection(None, SINCE, SINCE + timedelta(hours=1)), HOST, None)
    assert [lead["params"] for lead in finding["moved_with"]] == [{"mode": "iowait"}]


@pytest.mark.parametrize(("before", "after"), [(40, 1000), (1000, 40)])
def test_more_or_fewer_records_are_no_slowdown_and_hide_none(local, before, after):
    chance = random.Random(0)
    upload(
        local,
        (
            record(start + MINUTES * chance.random(), "arex", f"timing{number}", value)
            for number in range(20)
            for start, count in ((-MINUTES, before), (0, after))
            for slowed in [5 if start == number == 0 else 1]
            for value in (slowed * chance.lognormvariate(0, 1) for _ in range(count))
        ),
    )
    assert [finding["metric"] for finding in explain(local, PERIOD, HOST, None)] == ["timing0"]


def test_lines_after_a_downgrade_take_the_old_version_again(local):
    records = []
    for minute in range(0, MINUTES, 4):
        version = "ARC 7" if 60 <= minute < 120 else "ARC 6"
        records.append(record(minute, "sysinfo", "arcversion", 1, "count", version=version))
        records.append(record(minute, "arex", "SCAN-JOBS", 9 if "7" in version else 1))
    upload(local, records)
    rows = explain(local, PERIOD, None, "SCAN-JOBS")
    found = [(row["version"], row["count"], row["p50"]) for row in rows if row["host"]]
    assert found == [("ARC 7", 15, 9), ("ARC 6", 45, 1)]


def test_unversioned_lines_take_the_version_that_the_host_ran_at_the_time(local):
    for host, upgraded, seconds in (("a.example", 120, 2), ("b.example", 999, 4)):
        records = []
        for minute in range(0, MINUTES, 4):
            version = "ARC 7" if minute >= upgraded else "ARC 6"
            records.append(record(minute, "sysinfo", "arcversion", 1, "count", host, version))
            records.append(record(minute, "arex", "SCAN-JOBS", 1 if "7" in version else seconds))
        upload(local, records, host)
    rows = explain(local, PERIOD, None, "SCAN-JOBS")
    assert [(r["version"], r["host"], r["count"], r["p50"], r["ratio"]) for r in rows] == [
        ("ARC 6", None, 90, 3, None),
        ("ARC 7", None, 30, 1, None),
        ("ARC 6", "b.example", 60, 4, 2),
        ("ARC 6", "a.example", 30, 2, 1),
        ("ARC 7", "a.example", 30, 1, 0.5),
    ]


def test_a_host_or_a_metric_must_be_named(local):
    with pytest.raises(UsageError, match="name a host"):
        explain(local, PERIOD, None, None)


def test_a_stretch_that_was_passed_over_comes_with_the_reason(local):
    chance = random.Random(0)
    took = {
        minute: (8 if minute >= 120 else 1) * 0.0004 * chance.lognormvariate(0, 0.2)
        for minute in range(-2 * MINUTES, MINUTES)
    }
    probes = (record(at, "sysinfo", "probetiming", took[at], probe="load") for at in took)
    upload(local, [*probes, *(record(at, "arex", "scan", 1) for at in took)])
    answer = questions.explain(View(local), Selection(None, PERIOD.since, PERIOD.until), HOST)
    (note,) = answer.notes
    assert not answer.rows and note.startswith("the sampling of load was ")
    assert note.endswith("; that is no finding, because it added too little time to be felt")
