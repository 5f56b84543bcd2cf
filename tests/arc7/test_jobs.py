"""Real jobs that end in every way, each shown as what it was."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from perfstore.demo.authority import Authority
from tests.arc7.root import PYTHON
from tests.arc7.site import NODES, PAYLOAD, STORAGE, VO, Site
from tests.interop.rigs.arex import CONTROLDIR
from tests.interop.rigs.sandbox import HOST, Sandbox
from tests.support.commands import run
from tests.support.store import StoreProcess

pytestmark = pytest.mark.timeout(1800)

BROKEN_NODE = NODES[1]
SOUND, FAILING = STORAGE


@contextmanager
def running_site(root, directory, **options):
    authority = Authority(directory / "ca")
    with Sandbox(root, PYTHON) as sandbox, StoreProcess(directory / "store", authority) as store:
        yield Site(sandbox, store, authority, **options)


def outcome(site, jobs):
    """What the store holds, and what ARC's own accounting says."""
    site.publish()
    stats = f"{site.ce.accounting} stats"
    arcctl = {
        state: site.sandbox.shell(f"{stats} --filter-state {state} -o jobids").split()
        for state in ("completed", "failed")
    }
    records = sorted(site.store.query("records"), key=lambda record: record["time"])
    return SimpleNamespace(site=site, jobs=jobs, arcctl=arcctl, records=records)


@pytest.fixture(scope="module")
def slurm(root, tmp_path_factory):
    options = "perflog_job_details = node storage vo"
    with running_site(root, tmp_path_factory.mktemp("slurm"), options=options) as site:
        ce, sandbox = site.ce, site.sandbox
        site.break_node(BROKEN_NODE)
        site.set_storage(FAILING, status=503)
        site.hold_jobs()
        jobs = {f"filler{n}": site.submit(source=SOUND, destination=SOUND) for n in range(3)}
        sandbox.wait_until("test $(squeue -h -t running | wc -l) = 3", "a job on each node")
        site.set_partition("DOWN")
        jobs["pending"] = site.submit("true")
        jobs["no input"] = site.submit(source=FAILING)
        jobs["no rte"] = site.submit("true", xrsl='(runTimeEnvironment="APPS/PRIVATE")')
        ce.wait_for_state("INLRMS", *(jobs[f"filler{n}"] for n in range(3)), jobs["pending"])
        sandbox.wait_until("squeue -h -o %r | grep -q PartitionDown", "Slurm's reason")
        site.freeze_arex()
        site.sample()
        site.freeze_arex(False)

        # This job's `failed` file is gone before the next sample.
        ce.cancel(jobs["pending"])
        ce.wait_for_state("FINISHED", jobs["pending"])
        ce.clean(jobs["pending"])
        sandbox.wait_until(f"! ls {CONTROLDIR}/*/{jobs['pending']}.status", "the job's cleaning")
        site.set_partition("UP")
        site.hold_jobs(False)
        ce.wait_for_state("FINISHED", *(jobs[f"filler{n}"] for n in range(3)))

        site.break_node(BROKEN_NODE, False)
        jobs["cancelled"] = site.submit("sleep 1500")
        jobs["exits"] = site.submit("exit 3")
        jobs["resumed"] = site.submit(source=SOUND, destination=FAILING, xrsl='(rerun="2")')
        ce.wait_for_state("INLRMS", jobs["cancelled"])
        ce.cancel(jobs["cancelled"])
        for name in jobs.keys() - {"pending"}:
            site.record_end(jobs[name])
        site.set_storage(FAILING)
        ce.as_user("arcresume", jobs["resumed"])
        site.record_end(jobs["resumed"], ends=2)
        yield outcome(site, jobs)


@pytest.fixture(scope="module")
def condor(root, tmp_path_factory):
    with running_site(root, tmp_path_factory.mktemp("condor"), lrms="condor") as site:
        site.hold_jobs()
        jobs = {"completes": site.submit(), "exits": site.submit(f"{PAYLOAD}; exit 3")}
        jobs["cancelled"] = site.submit("sleep 1500")
        site.ce.wait_for_state("INLRMS", *jobs.values())
        site.sandbox.wait_until("test $(condor_q -all -af JobStatus | grep -c 2) = 3", "the jobs")
        site.sample()
        site.hold_jobs(False)
        site.ce.cancel(jobs["cancelled"])
        for jobid in jobs.values():
            site.record_end(jobid)
        yield outcome(site, jobs)


def select(seen, metric, job=None):
    return [
        {**record["params"], "value": record["value"]}
        for record in seen.records
        if record["metric"] == metric
        and (job is None or record["params"].get("jobid") == seen.jobs[job])
    ]


def endings(seen, job):
    keys = ("finishstate", "reason", "cause", "exitcode")
    ends = select(seen, "jobturnaround", job)
    return [" ".join(end[key] for key in keys if key in end) for end in ends]


def ask(seen, *arguments):
    return run("perfstore", *arguments, *seen.site.store.client_options()).stdout


def failed_by(seen, field):
    lines = ask(seen, "jobs", "--where", "state = failed", "--by", field, "--format", "json")
    return {row[field]: row["count"] for row in map(json.loads, lines.splitlines())}


def agrees_with_arcctl(seen):
    latest = {end["jobid"]: end["finishstate"] for end in select(seen, "jobturnaround")}
    assert sorted(latest) == sorted(seen.jobs.values())
    ours = {jobid: state.replace("cancelled", "failed") for jobid, state in latest.items()}
    assert ours == {jobid: state for state, jobids in seen.arcctl.items() for jobid in jobids}


class TestSlurm:
    def test_each_job_is_recorded_as_what_it_was(self, slurm):
        assert {job: endings(slurm, job) for job in slurm.jobs if "filler" not in job} == {
            "pending": ["cancelled"],
            "cancelled": ["cancelled"],
            "exits": ["failed exit 3"],
            "no input": ["failed stagein"],
            "no rte": ["failed submit runtime-environment"],
            "resumed": ["failed stageout 0", "completed 0"],
        }
        assert {end["vo"] for end in select(slurm, "jobturnaround")} == {VO}

    def test_the_broken_node_is_named(self, slurm):
        fillers = [f"filler{n}" for n in range(3)]
        nodes = {select(slurm, "jobturnaround", j)[0]["node"]: endings(slurm, j) for j in fillers}
        assert nodes == {
            n: ["failed exit 127" if n == BROKEN_NODE else "completed 0"] for n in NODES
        }

    def test_the_failing_storage_host_is_named(self, slurm):
        def totals(metric):
            found = Counter()
            for record in select(slurm, metric):
                found[record["storage"], record["direction"]] += record["value"]
            return +found

        assert totals("storagefailures") == {(FAILING, "download"): 1, (FAILING, "upload"): 1}
        files = {(SOUND, "download"): 4, (SOUND, "upload"): 2, (FAILING, "upload"): 1}
        assert totals("storagefiles") == files
        assert totals("storagebytes")[SOUND, "download"] == 4 * 10**6

    def test_perfstore_names_the_node_and_the_storage_host(self, slurm):
        lines = ask(slurm, "jobs", "--where", "exitcode = 127", "--by", "node", "--format", "json")
        assert [json.loads(line)["node"] for line in lines.splitlines()] == [BROKEN_NODE]
        assert failed_by(slurm, "failedstorage")[FAILING] == 1
        assert failed_by(slurm, "reason") == {"exit": 2, "stagein": 1, "submit": 1}

    def test_perfstore_tells_a_failed_job_from_a_cancelled_one(self, slurm):
        assert "It failed" in ask(slurm, "job", slurm.jobs["exits"])
        assert "It was cancelled" in ask(slurm, "job", slurm.jobs["cancelled"])

    def test_a_resumed_jobs_stages_add_up_to_its_last_turnaround(self, slurm):
        stages = sum(stage["value"] for stage in select(slurm, "jobstage", "resumed"))
        assert stages == select(slurm, "jobturnaround", "resumed")[-1]["value"]

    def test_a_frozen_arexs_jobs_are_listed_with_what_they_wait_for(self, slurm):
        (pending,) = select(slurm, "unfinishedjob", "pending")
        assert (pending["batchstate"], pending["waiting"]) == ("pending", "PartitionDown")
        assert select(slurm, "unfinishedjob", "filler0")[0]["batchstate"] == "running"
        waiting = {"lrms": "slurm", "reason": "PartitionDown", "value": 1}
        assert waiting in select(slurm, "batchwaiting")
        for job in ("pending", "filler0"):
            (submitted,) = select(slurm, "jobsubmitted", job)
            assert submitted["localid"] == select(slurm, "jobturnaround", job)[0]["localid"]

    def test_the_counts_agree_with_arcctl(self, slurm):
        agrees_with_arcctl(slurm)

    def test_nothing_that_names_a_user_or_a_file_leaves_the_host(self, slurm):
        private = re.compile(r"tester|private|\.dat|https?:", re.I)
        assert [record for record in slurm.records if private.search(str(record["params"]))] == []


class TestCondor:
    def test_jobs_have_their_node_exit_code_and_reason(self, condor):
        assert {job: endings(condor, job) for job in condor.jobs} == {
            "completes": ["completed 0"],
            "exits": ["failed exit 3"],
            "cancelled": ["cancelled"],
        }
        for job in ("completes", "exits"):
            (end,) = select(condor, "jobturnaround", job)
            assert (end["node"], end.get("vo")) == (HOST, None)

    def test_a_running_job_has_its_batch_id(self, condor):
        running = select(condor, "unfinishedjob", "exits")[0]
        assert running["batchstate"] == "running"
        assert running["localid"] == select(condor, "jobturnaround", "exits")[0]["localid"]

    def test_the_counts_agree_with_arcctl(self, condor):
        agrees_with_arcctl(condor)
