"""A fault must not pass for the rhythm, on whichever day of the week it begins."""

from datetime import timedelta

import numpy as np
import pytest

from tests.perfstore.findings.histories import Host

HOURS_OF_WEEK = range(0, 7 * 24, 5)


def missed(days, size, hours, usual=lambda host: 1):
    """The onsets of the slowdowns that are not found to last, or are dated an hour or more off."""
    onsets = []
    for hour in HOURS_OF_WEEK:
        host = Host(days, hour)
        host.timing("scan", usual(host) * host.step(size, hours))
        onset = host.ago(hours)
        errors = [abs(each.onset - onset) for each in host.findings() if not each.ended]
        if min(errors, default=timedelta.max) >= timedelta(hours=1):
            onsets.append(f"{onset:%a %H:%M}")
    return onsets


def office_hours(host):
    return np.exp(0.3 * np.sin(host.hour * np.pi / 12)) * np.where(host.weekend, 0.7, 1)


@pytest.mark.parametrize(
    ("days", "size", "hours"), [(4, 20, 40), (5, 20, 64), (7, 20, 100), (6, 2, 40), (7, 2, 64)]
)
def test_a_long_slowdown_in_the_first_week_is_no_weekly_rhythm(days, size, hours):
    assert missed(days, size, hours) == []


def test_nor_is_one_that_begins_on_monday_afternoon_after_a_sound_morning():
    for hour in range(5 * 24 + 5, 5 * 24 + 12):
        host = Host(4, hour)
        host.timing("scan", host.step(20, 40))
        assert [(each.onset, each.ended) for each in host.findings()] == [(host.ago(40), None)]


@pytest.mark.parametrize("hours", [40, 64])
def test_nor_is_it_on_a_host_that_has_a_weekly_rhythm(hours):
    assert missed(7, 20, hours, office_hours) == []


def test_a_small_one_passes_for_the_working_week_only_if_it_begins_with_that():
    assert [onset for onset in missed(7, 2, 100) if not onset.startswith("Mon")] == []


@pytest.mark.parametrize("days", [5, 7, 9])
def test_a_quiet_first_weekend_is_no_finding(days):
    for hour in HOURS_OF_WEEK:
        host = Host(days, hour)
        host.timing("scan", office_hours(host))
        assert host.findings() == (), f"{host.start:%a %H:%M}"


def test_two_sound_days_show_the_rhythm_under_a_long_slowdown():
    host = Host(days=5)
    host.timing("scan", office_hours(host) * host.step(2, 64))
    (found,) = host.findings()
    assert abs(found.onset - host.ago(64)) <= timedelta(minutes=30)


def test_a_deep_lull_that_is_not_yet_learnt_hides_no_slowdown():
    host = Host(days=5, hour_of_week=5 * 24 + 15)
    host.timing("scan", np.where(host.weekend, 0.4, 1) * host.step(8, 6))
    assert [each.onset for each in host.findings()] == [host.ago(6)]


def test_a_slowdown_from_friday_on_is_held_against_earlier_weekends():
    def quiet_weekends(host):
        return np.where(host.weekend, 0.4, 1)

    # One that begins with the weekend only keeps the timing from falling, which is no finding.
    assert missed(14, 2, 40, quiet_weekends) == ["Sat 00:00"]


@pytest.mark.parametrize(("days", "size", "hours"), [(9, 20, 6), (13, 5, 6), (21, 5, 24)])
@pytest.mark.parametrize("weekend", [0.25, 2])
def test_weekends_of_any_kind_are_learnt_and_hide_no_slowdown(days, size, hours, weekend):
    for hour in (0, 72, 96):
        host = Host(days, hour)
        host.timing("healthy", np.where(host.weekend, weekend, 1))
        host.timing("slowed", np.where(host.weekend, weekend, 1) * host.step(size, hours))
        assert [(each.metric, each.ended) for each in host.findings()] == [("slowed", None)]


@pytest.mark.parametrize("hours", [6, 10])
def test_a_timing_that_runs_only_by_day_has_its_weekends_too(hours):
    host = Host(days=21)
    usual, by_day = np.where(host.weekend, 0.25, 1), (host.hour >= 8) & (host.hour < 8 + hours)
    host.timing("scan", usual * host.step(5, 24), count=2 * by_day)
    assert [each.ratio for each in host.findings()] == [pytest.approx(5, rel=0.15)]


def test_a_slowdown_since_a_hosts_second_day_is_found():
    host = Host(days=9)
    host.timing("scan", office_hours(host) * host.step(4, 190))
    assert [each.ended for each in host.findings()] == [None]


def test_a_step_in_the_course_of_a_day_is_no_drift():
    assert missed(8, 20, 60) == []
