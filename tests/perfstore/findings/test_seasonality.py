"""A fault must not pass for seasonality, nor seasonality for a fault, at any hour of the week.

Each test sweeps the week and asserts a rate. docs/internals/findings.md lists the known misses.
"""

from datetime import timedelta
from itertools import count

import numpy as np
import pytest

from tests.perfstore.findings.histories import Host

SHAPES = {
    "flat": lambda host: 1,
    "office": lambda host: np.exp(0.3 * np.sin(host.hour * np.pi / 12)) * weekends(host, 0.7),
    "quiet weekends": lambda host: weekends(host, 0.4),
    "busy weekends": lambda host: weekends(host, 2),
}


def weekends(host, level):
    return np.where(host.weekend, level, 1)


def hosts(cases):
    """A host for every 13th hour of the week and each case. Each case starts an hour later."""
    for first, (days, shape, *fault) in zip(count(), cases):
        for hour in range(first % 13, 7 * 24, 13):
            host = Host(days, hour)
            host.timing("scan", SHAPES[shape](host) * (host.step(*fault) if fault else 1))
            yield host, f"{days} days of {shape} from {host.start:%a %H:%M}, {fault}", fault


@pytest.mark.parametrize(
    ("ratio", "ages_in_days", "least_share"),
    [(20, (3, 4, 5, 7), 0.95), (20, (9, 14), 0.98), (2, (3, 4, 5, 7), 0.6), (2, (9, 14), 0.85)],
)
def test_the_share_of_slowdowns_that_are_found_to_last_and_dated_within_an_hour(
    ratio, ages_in_days, least_share
):
    # The fault fills a twentieth of the history, or up to half of it.
    faults = [(days, round(24 * days * share)) for days in ages_in_days for share in (0.05, 0.5)]
    shapes = [list(SHAPES)[(turn + turn // 4) % 4] for turn in range(len(faults))]
    cases = [(days, shape, ratio, hours) for (days, hours), shape in zip(faults, shapes)]
    swept = list(hosts(cases))
    missed = [
        case
        for host, case, (_, hours) in swept
        if not any(
            each.lasting and abs(each.onset - host.ago(hours)) < timedelta(hours=1)
            for each in host.findings()
        )
    ]
    assert len(missed) <= (1 - least_share) * len(swept), missed


@pytest.mark.parametrize(
    ("shapes", "ages_in_days", "most_share"),
    [
        (["office"], (2, 3, 4, 5, 6, 7), 0.03),
        (["quiet weekends", "busy weekends"], (3, 5, 7), 0.08),
        (["office", "quiet weekends", "busy weekends"], (9, 14), 0.02),
    ],
)
def test_the_share_of_sound_days_with_an_alarm(shapes, ages_in_days, most_share):
    swept = list(hosts([(days, shape) for days in ages_in_days for shape in shapes]))
    alarmed = [
        case
        for host, case, _ in swept
        if any(each.severity != "notice" and each.onset >= host.ago(24) for each in host.findings())
    ]
    assert len(alarmed) <= most_share * len(swept), alarmed


@pytest.mark.parametrize("hours", [6, 10])
def test_a_timing_that_runs_only_by_day_has_its_weekends_too(hours):
    host = Host(days=21)
    by_day = (host.hour >= 8) & (host.hour < 8 + hours)
    host.timing("scan", weekends(host, 0.25) * host.step(5, 24), count=2 * by_day)
    assert [each.ratio for each in host.findings()] == [pytest.approx(5, rel=0.15)]


def test_a_slowdown_since_a_hosts_second_day_is_found():
    host = Host(days=9)
    host.timing("scan", SHAPES["office"](host) * host.step(4, 190))
    assert [each.ended for each in host.findings()] == [None]


def test_a_step_in_the_course_of_a_day_is_no_drift():
    for host, case, _ in hosts([(8, "flat", 20, 60)]):
        assert [each.kind for each in host.findings()] == ["slower"], case
