"""The judge of vital signs, on simulated hosts."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from perfstore.findings.changes import Change, changes
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.history import History, Series, Upgrade
from perfstore.findings.vitals import vitals
from perfstore.simulator import HOST_SCENARIOS, simulate

END = datetime(2026, 3, 5, 12, tzinfo=UTC)
START = END - timedelta(days=2)


def history_of(simulation, until=END):
    start, series = int(START.timestamp()), []
    size = int(until.timestamp() - start) // 300
    for stream in (each for each in simulation.streams if each.system == "sysinfo"):
        at, first = np.unique((stream.times - start).astype(int) // 300, return_index=True)
        values, count = stream.values[first], np.ones(len(at))
        names = stream.system, stream.metric, stream.unit, stream.params
        series.append(Series(*names, at, count, values, values).only(at < size))
    series = [each for each in series if len(each.at)]
    return History("ce.example", start, 300, size, series, series, lambda: series)


def judged(history, lasting=(), first=0):
    return diagnose(vitals(history, first, lasting))


@pytest.mark.parametrize("scenario", ["calm", "strong-rhythm", "bursty", "many-gaps"])
def test_a_sound_host_alerts_no_one(scenario):
    for seed in range(3):
        found = judged(history_of(simulate(scenario, seed, end=END, days=2)))
        # In its first hours, a host has not yet shown how far its disks swing.
        early = START + timedelta(hours=6)
        assert all(each.severity == "notice" and each.ended < early for each in found)


@pytest.mark.parametrize("scenario", HOST_SCENARIOS)
def test_each_fault_gets_its_diagnosis_and_keeps_its_onset(scenario):
    simulation = simulate(scenario, 0, end=END, days=2, hours_ago=10)
    earlier = judged(history_of(simulation, END - timedelta(hours=2)))
    lasting = [each for each in earlier if each.lasting]
    assert {each.diagnosis for each in lasting if each.alerts} == {simulation.truth.diagnosis}
    assert all("{" not in each.summary + each.advice and each.advice for each in lasting)
    history = history_of(simulation)
    later = judged(history, lasting, history.size - 24)
    assert {(each.subject, each.onset) for each in lasting} <= {
        (each.subject, each.onset) for each in later if each.lasting
    }


def test_only_a_measured_recovery_ends_a_finding():
    faulty = simulate("arex-down", 0, end=END, days=2, hours_ago=10)
    (down,) = judged(history_of(faulty, END - timedelta(hours=2)))
    assert abs(down.onset - faulty.truth.onset) < timedelta(minutes=10)
    history = history_of(faulty)
    blind = [each for each in history.series if each.metric == "loadavg"]
    assert judged(replace(history, series=blind), [down]) == [down]
    mended = history_of(simulate("calm", 0, end=END, days=2))
    (ended,) = judged(mended, [down], mended.size - 24)
    assert (ended.onset, ended.lasting) == (down.onset, False)


def test_changes_are_listed_in_order_with_upgrades():
    def happened(steps, **params):
        ones = np.ones(len(steps))
        return Series("sysinfo", "hostchange", "count", params, np.array(steps), ones, ones, ones)

    series = [
        happened([3, 9], kind="restart"),
        happened([9], kind="config", scope="[arex] maxjobs"),
        happened([9], kind="config", scope="[arex] defaultttl"),
        happened([1], kind="reboot"),
    ]
    history = History("ce", 0, 300, 10, series, series, list, [Upgrade(3, "6.21.0", "7.0.0")])
    assert changes(history) == [
        Change(1, "reboot"),
        Change(3, "upgrade", ("6.21.0", "7.0.0")),
        Change(3, "restart"),
        Change(9, "config", ("[arex] defaultttl", "[arex] maxjobs")),
        Change(9, "restart"),
    ]
