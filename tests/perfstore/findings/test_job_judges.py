"""The judges of jobs, through a real store whose clock the test moves."""

from contextlib import closing
from datetime import timedelta

import pytest

from perfstore.simulator import JOB_SCENARIOS, simulate
from tests.perfstore.incidents.timeline import STEADY, Timeline, at, spells, timing
from tests.support.playing import alerting, playing


@pytest.fixture
def site(tmp_path):
    with closing(Timeline(tmp_path / "data")) as timeline:
        yield timeline


def every_step(records):
    """`records` gives, for an hour and its step's number, each `system metric params value`."""

    def line(step, host, _):
        found = [text.split(maxsplit=3) for text in records(step / 12, step)]
        return "".join(
            f"{at(step / 12) + timedelta(seconds=5 + 290 * place / len(found)):%FT%T.%f}Z, "
            f"{host}, -, {system}, -, -, {metric}, {params}, {value}\n"
            for place, (system, metric, params, value) in enumerate(found)
        )

    return line


def job(id, node, failed, reason="exit"):
    how = f"failed;reason={reason};exitcode=127" if failed else "completed;exitcode=0"
    return f"arex jobturnaround jobid=j{id};lrms=slurm;node={node};finishstate={how} 60 s"


def cluster(first_node=lambda _: "well", others=lambda _: "well"):
    """Three nodes, each of which ends two jobs in every step. One can be well, broken or off."""

    def records(hour, step):
        states = [first_node(hour), others(hour), others(hour)] * 2
        return [
            job(f"{step}-{place}", f"wn{place % 3 + 1}.example.org", state == "broken")
            for place, state in enumerate(states)
            if state != "off"
        ]

    return [STEADY, every_step(records)]


def told(site):
    found = sorted(site.verdict(since=-1).incidents, key=lambda each: each.onset)
    return [(each.head.diagnosis, each.ended is None) for each in found]


@pytest.mark.parametrize("scenario", JOB_SCENARIOS)
def test_a_planted_fault_is_one_incident_with_its_diagnosis(scenario, tmp_path):
    host = simulate(scenario, 2, end=at(84), days=1, hours_ago=8)
    with playing(tmp_path, host) as player:
        found = alerting(player.until(host.end))
    expected = [host.truth.diagnosis] if host.truth.diagnosis else []
    assert [each.head.diagnosis for each in found] == expected
    for incident in found:
        assert host.truth.params.items() <= incident.head.params.items()
        assert abs(incident.onset - host.truth.onset) <= timedelta(hours=1)


def test_a_broken_node_is_named_within_the_hour_and_told_once_until_it_is_mended(site):
    jobs = cluster(spells((2, 4, "broken"), otherwise="well"))
    site.send(jobs, 0, 2)
    site.live(jobs, 2, 3, every=0.5)
    (finding,) = site.verdict().findings
    assert finding.summary.startswith("Jobs fail on node wn1.example.org: 24 of 24 since ")
    assert "NodeName=wn1 " in finding.advice and "exit code 127" in finding.advice
    assert f"arcctl job log {finding.example}" in finding.advice
    assert site.live(jobs, 3, 5, every=0.5)[-1] != "critical"
    assert told(site) == [("node-failing", False)]
    assert [what for what, _ in site.told() if what != "worse"] == ["opened", "ended"]


def test_a_drained_node_has_not_recovered_until_its_jobs_succeed(site):
    jobs = cluster(spells((2, 3, "broken"), (3, 60, "off"), otherwise="well"))
    for first, end in ((0, 4), (4, 30), (30, 60)):
        site.send(jobs, first, end)
        assert told(site) == [("node-failing", True)]
    site.send(jobs, 60, 62)
    assert told(site) == [("node-failing", False)]


@pytest.mark.parametrize(("hours", "expected"), [(2, []), (8, [("jobs-failing", False)])])
def test_failures_on_every_node_are_the_hosts_only_if_they_go_on(site, hours, expected):
    broken = spells((8, 8 + hours, "broken"), otherwise="well")
    site.send(cluster(broken, broken), 0, 20)
    assert told(site) == expected


def test_one_users_burst_on_one_node_is_no_finding(site):
    def burst(_, step):
        return [job(f"u{place}", "wn1", True) for place in range(64)] if step == 30 else []

    def at_once(step, host, skew):
        lines = every_step(burst)(step, host, skew).splitlines(True)
        return "".join(lines[0][:27] + line[27:] for line in lines)

    site.send([*cluster(), at_once], 0, 5)
    assert told(site) == []


@pytest.mark.parametrize(("jobs", "expected"), [(1, []), (50, [("submission-failing", True)])])
def test_one_job_that_is_refused_again_and_again_is_not_the_hosts_fault(site, jobs, expected):
    def calls(hour, step):
        failing = f"jobid=bad{step % jobs};exit=1" if hour >= 10 else f"jobid=j{step}"
        return [f"backends lrmscalltiming lrms=slurm;command=sbatch;{failing} 0.1 s"] * 2

    site.send([STEADY, every_step(calls)], 0, 12)
    assert told(site) == expected


@pytest.mark.parametrize(
    ("running", "reason", "expected"),
    [
        (0, "PartitionDown", [("jobs-not-starting", False)]),
        (100, "Resources", []),
        (0, "JobHeldUser", []),
    ],
)
def test_waiting_jobs_are_a_standstill_unless_the_cluster_is_full_or_users_hold_them(
    site, running, reason, expected
):
    def queue(hour, step):
        runs, waits = (running, 26) if 10 <= hour < 14 else (100 + step % 2, 0)
        return [
            f"sysinfo batchjobs lrms=slurm;state=RUNNING {runs} count",
            f"sysinfo batchjobs lrms=slurm;state=PENDING {waits} count",
            f"sysinfo batchwaiting lrms=slurm;reason={reason} {waits} count",
        ]

    site.send([STEADY, every_step(queue)], 0, 16)
    assert told(site) == expected
    assert all(reason in each.advice for each in site.verdict().findings)


def test_catching_up_after_a_standstill_wakes_no_one_unless_it_goes_on(site):
    def queue(hour, step):
        runs, waits = (0, 26) if 10 <= hour < 14 else (100 + step % 2, 0)
        return [
            f"sysinfo batchjobs lrms=slurm;state=RUNNING {runs} count",
            f"sysinfo batchjobs lrms=slurm;state=PENDING {waits} count",
        ]

    check = timing(spells((14.5, 99, 4)), "jobhandlingtiming", system="backends")
    records = [STEADY, every_step(queue), check]
    site.send(records, 0, 13)
    assert site.state() == "critical"
    assert site.live(records, 13, 22, every=3) == ["ok", "ok", "warning"]
    (incident,) = site.verdict(since=-1).incidents
    assert {each.kind for each in incident.findings} == {"standstill", "slower"}


@pytest.mark.parametrize(("jobs", "expected"), [(1, []), (5, [("jobs-stuck", True)])])
def test_one_old_job_is_its_users_affair_and_several_are_stuck(site, jobs, expected):
    def sample(hour, step):
        age = max(0, hour - 4) * 3600
        listed = [f"sysinfo unfinishedjob jobid=j{n};state=FINISHING {age} s" for n in range(jobs)]
        moving = f"arex ACCEPTED-PREPARING jobid=j{step} 0.01 s"
        return [f"sysinfo oldestjob state=FINISHING {age} s", moving, *listed]

    site.send([STEADY, every_step(sample)], 0, 6)
    assert told(site) == expected


def test_no_jobs_is_only_a_notice_and_their_work_has_not_stopped(site):
    def arrivals(hour, step):
        return [f"arex ACCEPTED-PREPARING jobid=j{step} 0.01 s"] if hour < 100 else []

    site.send([STEADY, every_step(arrivals)], 0, 120)
    assert told(site) == [("no-jobs", True)]
    assert site.state() == "ok"
