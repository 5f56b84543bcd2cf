"""Each kind of finding, and each change that must give none. `make bench` scores many more."""

from datetime import timedelta
from itertools import product

import numpy as np
import pytest

from perfstore.findings.history import Upgrade
from perfstore.findings.near_misses import near_misses
from tests.perfstore.findings.histories import DAY, HOUR, Host

NEAR = timedelta(minutes=15)


@pytest.fixture
def host():
    return Host()


def leads(finding):
    return [" ".join([lead.metric, *lead.params.values()]) for lead in finding.moved_with]


def test_a_step_has_its_onset_size_and_cause_among_decoys(host):
    host.timing("scan", 0.1 * host.step(2, 6))
    host.timing("other", 0.1)
    host.sample("cpuusage", 0.02 * host.step(5, 6), "ratio", mode="iowait")
    host.sample("arcmemory", 1e8 * host.step(8, 14), "B", process="slapd")
    host.sample("diskused", 1e9 * (1 + host.steps / DAY), "B")
    (found,) = host.findings()
    assert (found.kind, found.metric, found.ended) == ("slower", "scan", None)
    assert (found.onset, leads(found)) == (host.ago(6), ["cpuusage iowait"])
    figures = found.ratio, found.before["p50"], found.after["p50"]
    assert figures == pytest.approx((2, 0.1, 0.2), rel=0.1)
    assert found.after["count"] == 2 * 6 * HOUR


def test_a_spell_ends_and_is_told_only_for_periods_that_it_reaches(host):
    host.timing("scan", 0.1 * host.step(10, 30, hours=1 / 3))
    for metric in ("swapused", "arcmemory", "controldirfiles"):
        host.sample(metric, 1e8 * host.step(5, 30, hours=1 / 3), "B")
    host.sample("memfree", 1e8 / host.step(2, 30), "B")
    (found,) = host.findings(hours=48)
    assert set(leads(found)) == {"swapused", "arcmemory", "controldirfiles"}
    assert (found.onset, found.ended) == (host.ago(30), host.ago(30 - 1 / 3))
    assert host.verdict(hours=24).state == "well"


def test_an_old_step_lasts_and_a_worsening_is_a_new_finding(host):
    host.timing("scan", 0.1 * host.step(2, 72) * host.step(4, 5))
    new, old = host.findings()
    assert abs(old.onset - host.ago(72)) <= NEAR and old.ended == new.onset == host.ago(5)
    assert (old.ratio, new.ratio, new.ended) == (pytest.approx(2, 0.1), pytest.approx(8, 0.1), None)


def test_a_lasting_speed_up_is_the_new_usual(host):
    host.timing("faster", 0.1 / host.step(3, 6 * 24))
    host.timing("relapsed", 0.1 / host.step(4, 6 * 24) * host.step(2, 6))
    (found,) = host.findings(hours=7 * 24)
    assert (found.metric, found.ratio) == ("relapsed", pytest.approx(2, rel=0.15))


@pytest.mark.parametrize("days", [1, 2, 8])
def test_the_time_before_a_speed_up_was_not_slow(days):
    host = Host(days)
    host.timing("scan", 0.1 / host.step(3, 0.6 * 24 * days))
    assert host.findings(hours=7 * 24) == ()


@pytest.mark.parametrize("shape", [lambda way: 1 + 2 * way, lambda way: 2**way])
def test_a_drift_is_no_step_and_has_its_lead(host, shape):
    growth = shape(host.steps / len(host.steps))
    host.timing("SCAN-JOBS", 0.1 * growth)
    host.sample("controldirfiles", 1e4 * growth, "count")
    (found,) = host.findings()
    assert (found.kind, leads(found)) == ("drift", ["controldirfiles"])


def test_rhythm_and_a_nightly_backup_are_usual_but_hide_no_fault(host):
    usual = np.exp(np.sin(host.hour * np.pi / 12) / 2) * np.where(host.weekend, 0.6, 1)
    usual *= np.where((host.hour >= 2) & (host.hour < 4), 4, 1)
    host.timing("healthy", usual)
    host.timing("slowed", usual * host.step(2.5, 20))  # It begins as the backup ends.
    host.timing("sunday", usual * host.step(2, 10))
    found = host.findings(hours=7 * 24)
    assert [each.metric for each in found] == ["slowed", "sunday"]
    assert all(abs(each.onset - host.ago(hours)) <= NEAR for each, hours in zip(found, (20, 10)))


@pytest.mark.parametrize(("more_jobs", "expected"), [(3, []), (1, ["cpuusage user"])])
def test_a_high_load_excuses_slowness_only_if_the_jobs_bear_it_out(host, more_jobs, expected):
    work = np.exp(np.convolve(host.chance.normal(0, 0.1, len(host.steps)), np.ones(12), "same"))
    host.series.clear()
    host.sample("loadavg", 2 * work * host.step(3, 5), "count", period="1m")
    host.sample("cpuusage", 0.1 * work * host.step(3, 5), "ratio", mode="user")
    host.sample("arcjobs", 500 * work * host.step(more_jobs, 5), "count", state="INLRMS")
    host.timing("scan", (work * host.step(3, 5)) ** 0.7)
    assert [leads(found)[0] for found in host.findings()] == expected


def swamped(days, cost):
    """A nearly idle host that gets 200 jobs. `cost` is how many times more load those make."""
    host = Host(days)
    jobs = host.chance.poisson(0.5, len(host.steps)) + host.step(200, 10, otherwise=0)
    load = 1 + (cost - 1) * jobs / 200
    host.series.clear()
    host.sample("loadavg", 2 * load, "count", period="1m")
    host.sample("arcjobs", jobs, "count", noise=0, state="INLRMS")
    return host, load


@pytest.mark.parametrize("days", [2, 5, 14])
@pytest.mark.parametrize("cost", [1.6, 2, 2.5])
def test_more_jobs_than_ever_explain_as_much_as_they_add_to_the_load(days, cost):
    host, load = swamped(days, cost)
    host.timing("follows the load", load)
    host.timing("slowed too", load * host.step(3, 4))
    assert [each.metric for each in host.findings()] == ["slowed too"]


def test_a_stretch_that_stood_out_has_the_reason_why_it_is_no_finding():
    host, load = swamped(14, 2)
    host.timing("busy", load)
    host.timing("calm", 1)
    host.timing("slowed", host.step(5, 3))
    host.timing("probetiming", 0.0004 * host.step(8, 8), system="sysinfo", probe="load")
    told = near_misses(host.history(), host.ago(24), None, host.findings())
    assert [(text.partition(" was ")[0], text.partition("because ")[2]) for text in told] == [
        ("the sampling of load", "it added too little time to be felt"),
        ("busy", "the host had more work, which explains it"),
    ]
    assert near_misses(host.history(), host.ago(24), "busy", ()) == told[1:]


def test_the_share_of_timings_that_jump_between_two_values_and_raise_an_alarm():
    swept, alarmed = list(product((0.1, 0.3, 0.5, 0.7), np.geomspace(0.1, 10, 15))), []
    for slow_share, days in swept:
        host = Host(days)
        host.chance = np.random.default_rng(len(host.steps))
        is_slow = host.chance.random(len(host.steps)) < slow_share
        host.timing("scan", np.where(is_slow, 2, 0.02), noise=0.05)
        alarmed += [(slow_share, days)] * bool(host.findings(hours=24 * days))
    assert len(alarmed) <= 0.02 * len(swept), alarmed


@pytest.mark.parametrize(("jobs_left", "kinds"), [(0, []), (5, ["stopped"])])
def test_the_scanner_has_stopped_only_if_it_has_jobs_to_scan(host, jobs_left, kinds):
    host.sample("arcjobs", host.step(jobs_left, 3, otherwise=5), "count", noise=0, state="INLRMS")
    host.timing("controldirscantiming", 1, count=host.step(0, 3), system="backends")
    assert [each.kind for each in host.findings()] == kinds


def test_a_strong_rhythm_of_work_hides_no_step_on_a_host_with_two_days():
    host = Host(days=2.5)
    work = np.exp(np.sin(host.hour * np.pi / 12))
    host.series.clear()
    host.sample("loadavg", 2 * work, "count", period="1m")
    host.timing("scan", work**0.3 * host.step(2, 3))
    assert [each.onset for each in host.findings()] == [host.ago(3)]


@pytest.mark.parametrize("days", [3, 5, 11, 14])
def test_fewer_records_do_not_excuse_an_old_slowdown(days):
    host = Host(days=21)
    host.timing("scan", host.step(2, 24 * days), count=host.step(2, 24 * days, otherwise=4))
    (found,) = host.findings()
    assert abs(found.onset - host.ago(24 * days)) <= NEAR
    assert found.ratio == pytest.approx(2, rel=0.1)


def test_a_timing_in_whole_seconds_that_was_0_has_a_modest_ratio(host):
    host.timing("rounded", host.step(3, 6, otherwise=0), noise=0)
    assert [each.ratio for each in host.findings()] == [pytest.approx(6)]


def test_two_slow_records_are_nothing(host):
    host.timing("scan", 0.1 * host.step(100, 5, hours=2 / HOUR), count=1)
    assert host.verdict().state == "well"


def test_one_command_holds_a_finding_and_a_new_mix_is_none(host):
    host.timing("mixed", 0.1, count=host.step(1, 8, otherwise=9), command="squeue")
    host.timing("mixed", 3, count=host.step(9, 8), command="sacct")
    host.timing("mixed", 9, count=host.step(5, 8, otherwise=0), command="new")
    host.timing("calls", 0.1, count=20, command="squeue", lrms="slurm")
    host.timing("calls", 0.1 * host.step(2, 8), count=1, command="sbatch", lrms="slurm")
    assert [(each.metric, each.params) for each in host.findings()] == [
        ("calls", {"command": "sbatch"})
    ]


def test_commands_that_slow_together_are_each_named_if_most_calls_are_spared(host):
    host.timing("calls", 0.01, count=20, command="scontrol")
    for command in ("sbatch", "squeue"):
        host.timing("calls", 0.01 * host.step(200, 8), count=2, command=command)
    usual = {each.params.get("command"): each.before["p50"] for each in host.findings()}
    assert usual == pytest.approx({"sbatch": 0.01, "squeue": 0.01}, rel=0.2)


@pytest.mark.parametrize(
    ("size", "speed", "is_found"), [(5, 1, False), (0.2, 0.4, False), (1, 0.3, True)]
)
def test_transfers_are_judged_by_their_speed(host, size, speed, is_found):
    sizes, speeds = 1e9 * host.step(size, 8), 1e8 * host.step(speed, 8)
    for metric, values, unit in (
        ("transfertime", sizes / speeds, "s"),
        ("dtrthroughput", speeds, "B/s"),
    ):
        host.timing(metric, values, system="data", unit=unit, deliveryhost="dds1")
    assert [each.metric for each in host.findings()] == ["transfertime"] * is_found


@pytest.mark.parametrize(("size", "is_found"), [(4, False), (1, True)])
def test_staging_more_data_is_no_slowdown(host, size, is_found):
    host.timing("jobstage", 60 * host.step(4, 8), stage="stagein")
    host.timing("stagedbytes", 1e9 * host.step(size, 8), system="data", unit="B", kind="download")
    assert [each.params for each in host.findings()] == [{"stage": "stagein"}] * is_found


def test_users_work_and_time_too_short_to_feel_are_no_findings(host):
    for stage in ("queue", "run", "batch"):
        host.timing("jobstage", 600 * host.step(5, 8), stage=stage)
    host.timing("jobturnaround", 600 * host.step(5, 8))
    host.timing("jobstage", host.step(1, 8, otherwise=0), noise=0, stage="accepted")
    host.timing("probetiming", 0.0004 * host.step(3, 8), system="sysinfo", probe="load")
    assert host.verdict().state == "well"


def test_a_slow_probe_is_found(host):
    host.timing("probetiming", host.step(5.1, 1, otherwise=0.077), system="sysinfo", probe="batch")
    assert [each.params for each in host.findings()] == [{"probe": "batch"}]


def test_a_slow_tail_is_found_where_the_median_stands_still(host):
    host.timing("scan", 0.1, count=50, tail=2 * host.step(5, 6))
    (found,) = host.findings()
    assert (found.statistic, found.ratio) == ("p95", pytest.approx(5, rel=0.15))


def test_an_upgrade_is_the_first_lead_only_of_what_began_with_it(host):
    host.upgrades.append(Upgrade(len(host.steps) - 4 * HOUR, "6.21.0", "7.0.0"))
    host.timing("with", host.step(3, 4))
    host.timing("before", host.step(2, 15))
    assert list(map(leads, host.findings())) == [["arcversion 7.0.0 6.21.0"], []]


def test_a_change_for_the_better_is_no_lead(host):
    host.timing("scan", host.step(3, 6))
    host.sample("memavailable", 1e9 * host.step(4, 6), "B")
    host.sample("swapused", 1e9 * host.step(3, 6), "B")
    assert list(map(leads, host.findings())) == [["swapused"]]


def test_a_disk_that_filled_slowly_is_a_lead(host):
    host.timing("scan", host.step(3, 6))
    steps_left = len(host.steps) - 6 * HOUR - host.steps
    host.sample("diskfree", 1e12 * np.clip(steps_left / (3 * DAY), 0.02, 1), "B")
    assert list(map(leads, host.findings())) == [["diskfree"]]


def test_a_timing_has_stopped_unless_it_pauses_every_night_or_ran_only_once(host):
    host.timing("stopped", 1, count=host.step(0, 3))
    host.timing("office", 1, count=(host.hour > 8) & (host.hour < 17))
    host.timing("trial", 1, count=host.step(1, 100, hours=3, otherwise=0))
    (found,) = host.findings()
    assert (found.kind, found.metric, found.onset) == ("stopped", "stopped", host.ago(3))


def test_failures_are_held_against_each_commands_own_share(host):
    host.timing("calls", 1, count=host.step(1, 5, otherwise=4), command="sbatch")
    host.timing("calls", 1, count=host.step(3, 5, otherwise=0), command="sbatch", exit="1")
    host.timing("calls", 1, count=4, command="squeue")
    for outcome in ({}, {"exit": "1"}):  # Half of these fail on a healthy HTCondor host.
        host.timing("calls", 1, count=host.step(30, 15), command="condor_config_val", **outcome)
    (found,) = host.findings()
    assert (found.kind, found.params) == ("failing", {"command": "sbatch"})
    assert (found.onset, found.before["failed"], found.after["failed"]) == (host.ago(5), 0, 0.75)


def test_a_chart_shows_the_timing_leave_its_usual_range_with_its_lead(host):
    host.timing("scan", 0.1 * host.step(2, 6))
    host.sample("swapused", 1e8 * host.step(9, 6), "B")
    chart = host.findings()[0].evidence.chart(host.ago(24), host.end, points=24)
    assert chart.times == [host.ago(hours) for hours in range(24, 0, -1)]
    is_above = [seen > high for seen, high in zip(chart.observed, chart.high)]
    assert is_above == [level > 5e8 for level in chart.leads[0]] == [False] * 18 + [True] * 6
