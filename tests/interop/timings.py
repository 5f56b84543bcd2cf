"""Real jobs on a real compute element, without our hooks and then with them, and what must hold.

The tests for ARC 6 and for ARC 7 each subclass `Timings`, and give it the fixture `seen`.
"""

import re
from collections import Counter
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from perfstore.demo.authority import Authority
from tests.interop.rigs.arex import CONTROLDIR, FILES_URL, PERFLOGDIR, START_SCRIPT, Arex
from tests.interop.rigs.sandbox import HOST
from tests.support.commands import ROOT
from tests.support.store import StoreProcess

COMMANDS = {
    "slurm": SimpleNamespace(submit="sbatch", cancel="scancel", list="squeue"),
    "condor": SimpleNamespace(submit="condor_submit", cancel="condor_rm", list="condor_q"),
}
SLOWED_SECONDS = 4

#: The jobs that run both without the hooks and with them.
_COMPARED = {
    "environment": ["env; umask; ulimit -n; id; ls /proc/self/fd"],
    "exits": ["echo a; exit 3"],
}


def observe(sandbox, directory, lrms, **options):
    """Run the jobs under the batch system that runs in `sandbox`, and return what was seen."""
    authority = Authority(directory / "ca")
    with StoreProcess(directory / "store", authority) as store:
        credential = authority.host(HOST)
        block = (
            f"{(ROOT / 'etc/arc.conf').read_text()}perflog_url = {store.url}\n"
            f"perflog_cert = {credential.cert}\nperflog_key = {credential.key}\n"
            f"perflog_cert_dir = {authority.ca_dir}\n"
        )
        ce = Arex(sandbox, lrms, extra=block, **options)
        seen = SimpleNamespace(lrms=lrms, commands=COMMANDS[lrms])
        _run_without_hooks(ce, seen)
        _run_with_hooks(ce, seen)
        seen.records, seen.hosts = store.query("records"), store.query("hosts")
    return seen


def _run_without_hooks(ce, seen):
    ce.sandbox.disturb(seen.commands.submit, "")
    ce.start()
    ce.accept_jobs()
    seen.plain_jobs = dict(zip(_COMPARED, ce.submit(*_COMPARED.values())))
    ce.wait_for_state("FINISHED", *seen.plain_jobs.values())
    seen.plain_results = _results(ce, seen.plain_jobs)
    ce.run("systemdata")
    seen.plain_xml = _xml_after_restart(ce)


def _run_with_hooks(ce, seen):
    sandbox = ce.sandbox
    ce.switch_on_writers()
    seen.hooked_xml = _xml_after_restart(ce)

    seen.statuses = {"well": _status(ce)}
    sandbox.shell("kill -STOP $(cat /run/arched-arex.pid)")
    seen.statuses["frozen"] = _status(ce)
    sandbox.shell("kill -CONT $(cat /run/arched-arex.pid)")

    jobs = seen.jobs = {}
    sandbox.disturb(seen.commands.submit, "echo out of order >&2; exit 7")
    (jobs["refused"],) = ce.submit(["true"])
    ce.wait_for_state("FINISHED", jobs["refused"])
    sandbox.disturb(seen.commands.submit, f"sleep {SLOWED_SECONDS}")
    (jobs["cancelled"],) = ce.submit(["sleep 1500"])
    ce.wait_for_state("INLRMS", jobs["cancelled"])
    sandbox.disturb(seen.commands.submit, "")

    staged = ["sleep 6", f"{FILES_URL}/1.dat", f"{FILES_URL}/2.dat"]
    others = {**_COMPARED, "staged": staged, "lacking": ["true", f"{FILES_URL}/absent"]}
    jobs.update(zip(others, ce.submit(*others.values())))
    ce.wait_for_state("INLRMS|FINISHING|FINISHED", jobs["staged"])
    (jobs["cached"],) = ce.submit(staged[:2])
    ce.run("systemdata")
    ce.cancel(jobs["cancelled"])
    ce.wait_for_state("FINISHED", *jobs.values())
    seen.hooked_results = _results(ce, jobs)

    seen.events = {}
    for jobid in (*seen.plain_jobs.values(), *jobs.values()):
        events = f"{ce.accounting} job events {jobid}"
        sandbox.wait_until(f"{events} | grep -q FINISHED", "the job's last event")
        seen.events[jobid] = sandbox.shell(events)
    ce.run("systemdata")
    sandbox.disturb(seen.commands.list, "sleep 2; exit 9")
    ce.stop()
    sandbox.run(START_SCRIPT)  # This runs the provider, which may now give no XML.
    sandbox.wait_until(f"grep -qs exit=9 {PERFLOGDIR}/infosys.perflog", "the provider's failure")
    seen.statuses["failing"] = _status(ce)
    ce.stop()
    sandbox.disturb(seen.commands.list, "")
    seen.statuses["stopped"] = _status(ce)


def _status(ce):
    """What `perforator status` says after one more sample has been published."""
    ce.run("systemdata")
    ce.run("perforator")
    result = ce.run("perforator", "status", status=None)
    return result.returncode, result.stdout


def _xml_after_restart(ce):
    ce.stop()
    ce.start()
    return ce.sandbox.path(f"{CONTROLDIR}/info.xml").read_text()


def _results(ce, jobs):
    """Each job's output and its failure, with the job's id and every number masked."""
    results = {}
    for name in _COMPARED:
        output = ce.output(jobs[name]).replace(jobs[name], "ID")
        output = re.sub(r"(?m)^(SLURM_JOB_SLUID=).*", r"\1", output)  # Slurm 26 adds this id.
        lines = (re.sub(r"\d+", "N", line) if "=" in line else line for line in output.splitlines())
        results[name] = sorted(lines), ce.control_file(jobs[name], "failed")
    return results


def _select(seen, metric, system=None, **params):
    return [
        record
        for record in seen.records
        if record["metric"] == metric
        and system in (None, record["system"])
        and params.items() <= record["params"].items()
    ]


def _calls(seen, program, system="backends", **params):
    calls = _select(seen, "lrmscalltiming", system, **params)
    return [call for call in calls if call["params"]["command"].split()[0] == program]


class Timings:
    def test_the_store_holds_every_kind_of_timing(self, seen):
        expected = {
            "arex": "jobturnaround jobstage INLRMS-FINISHING SCAN-JOBS-NEW",
            "data": "stagedfiles stagedbytes transfertime transferfailed",
            "infosys": "infosysphase controldirreadtiming lrmscalltiming",
            "backends": "lrmscalltiming jobcreationtiming jobsubmissiontiming"
            " controldirscantiming jobhandlingtiming logscantiming finishedjobprocessingtiming",
            "sysinfo": "arexheartbeat fslatency",
        }
        held = {(record["system"], record["metric"]) for record in seen.records}
        assert {(s, m) for s, metrics in expected.items() for m in metrics.split()} - held == set()
        phases = {record["params"]["phase"] for record in _select(seen, "infosysphase")}
        assert {"all", "GMJobsInfo", "LRMSInfo", "GLUE2xml"} <= phases
        scopes = {record["params"]["scope"] for record in _select(seen, "controldirreadtiming")}
        assert scopes == {"all", "job", "file"}
        assert [(host["host"], host["rejected"]) for host in seen.hosts] == [(HOST, 0)]

    def test_a_jobs_script_and_its_batch_calls_carry_its_id(self, seen):
        for name in ("environment", "staged", "cancelled"):
            jobid = seen.jobs[name]
            for metric in ("jobcreationtiming", "jobsubmissiontiming"):
                assert len(_select(seen, metric, jobid=jobid)) == 1, (name, metric)
            assert len(_calls(seen, seen.commands.submit, jobid=jobid)) == 1
        assert _calls(seen, seen.commands.cancel, jobid=seen.jobs["cancelled"])
        assert _select(seen, "finishedjobprocessingtiming", jobid=seen.jobs["staged"])

    def test_each_job_is_recorded_once_and_its_stages_agree_with_arcctl(self, seen):
        turnarounds = _select(seen, "jobturnaround")
        assert Counter(r["params"]["jobid"] for r in turnarounds) == Counter(seen.events.keys())
        for turnaround in turnarounds:
            jobid = turnaround["params"]["jobid"]
            lines = (line.split("\t") for line in seen.events[jobid].splitlines())
            oslo = ZoneInfo("Europe/Oslo")
            at = {k: datetime.fromisoformat(t).replace(tzinfo=oslo).timestamp() for t, k in lines}
            after_inlrms = at.get("FINISHING", at["FINISHED"])
            spans = {
                "accepted": (at["ACCEPTED"], at["PREPARING"]),
                "stagein": (at["PREPARING"], at.get("SUBMIT", after_inlrms)),
                "submit": (at.get("SUBMIT"), at.get("INLRMS", after_inlrms)),
                "batch": (at.get("INLRMS"), after_inlrms),
                "queue": (at.get("INLRMS"), at.get("LRMSSTART")),
                "run": (at.get("LRMSSTART"), at.get("LRMSEND")),
                "notice": (at.get("LRMSEND"), after_inlrms),
                "stageout": (at.get("FINISHING"), at["FINISHED"]),
            }
            stages = _select(seen, "jobstage", jobid=jobid, lrms=seen.lrms, queue="main")
            for stage in stages:
                name, end = stage["params"]["stage"], datetime.fromisoformat(stage["time"])
                slack = 2 if name in ("queue", "run", "notice") else 0
                assert abs(end.timestamp() - spans[name][1]) <= slack, stage
                assert abs(end.timestamp() - stage["value"] - spans[name][0]) <= slack, stage
            total = sum(stage["value"] for stage in stages)
            assert total == turnaround["value"] == at["FINISHED"] - at["ACCEPTED"]
        assert _select(seen, "jobstage", stage="run")

    def test_how_each_job_ended_and_what_it_staged(self, seen):
        def staged(name, metric):
            records = _select(seen, metric, jobid=seen.jobs[name])
            return {record["params"].get("kind"): record["value"] for record in records}

        completed = _select(seen, "jobturnaround", finishstate="completed")
        ids = {record["params"]["jobid"] for record in completed}
        names = {name for name, jobid in seen.jobs.items() if jobid in ids}
        assert names == {"environment", "staged", "cached"}
        assert staged("staged", "stagedfiles") == {"download": 2}
        assert staged("staged", "stagedbytes") == {"download": 3 * 10**6}
        assert staged("cached", "stagedfiles") == {"cache": 1}
        assert staged("lacking", "transferfailed") == {None: 1}
        assert len(_select(seen, "transferfailed")) == 1

    def test_a_slowed_or_failing_batch_command_shows_as_such(self, seen):
        slowed, refused = (seen.jobs[name] for name in ("cancelled", "refused"))
        (call,) = _calls(seen, seen.commands.submit, jobid=slowed)
        (stage,) = _select(seen, "jobstage", jobid=slowed, stage="submit")
        assert SLOWED_SECONDS <= call["value"] <= stage["value"] + 1
        assert "exit" not in call["params"]
        failures = _calls(seen, seen.commands.submit, jobid=refused)
        assert {failure["params"].get("exit") for failure in failures} == {"7"}
        listings = _calls(seen, seen.commands.list, "infosys", exit="9")
        assert listings and all(listing["value"] >= 2 for listing in listings)
        (probe,) = _select(seen, "probetiming", status="failed")
        assert f"{seen.commands.list} ended with status 9" in probe["params"]["reason"]

    def test_status_tells_of_a_frozen_or_stopped_arex_and_of_a_failing_batch_system(self, seen):
        assert seen.statuses["well"][0] == 0, seen.statuses["well"]
        for situation, cause in (
            ("frozen", "suspended"),
            ("failing", f"{seen.commands.list} ended with status 9"),
            ("stopped", "A-REX has not run"),
        ):
            status, said = seen.statuses[situation]
            assert status in (1, 2) and cause in said, said

    def test_jobs_have_the_same_results_and_environment_with_the_hooks(self, seen):
        assert any(line.startswith("PATH=") for line in seen.plain_results["environment"][0])
        assert seen.plain_results["exits"][1]
        assert seen.hooked_results == seen.plain_results

    def test_the_published_xml_is_the_same_with_the_hooks(self, seen):
        def lines(xml):
            # Times and free space move by themselves, and Perl lists a hash in a random order.
            xml = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", xml)
            return sorted(re.sub(r"(<\w*(?:Free|Used)>)\d+", r"\1", xml).splitlines())

        assert "<ComputingShare" in seen.plain_xml
        assert lines(seen.hooked_xml) == lines(seen.plain_xml)

    def test_nothing_that_names_a_user_or_a_file_leaves_the_host(self, seen):
        private = re.compile(r"tester|private-name|\.dat|absent|https?:")
        assert [record for record in seen.records if private.search(str(record["params"]))] == []
