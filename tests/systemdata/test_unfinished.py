import os
from types import SimpleNamespace

import pytest

import perflog
from systemdata.probes import batchjobs, unfinished
from systemdata.recording import take_sample
from tests.systemdata.sampling import configure, make_controldir, script

NOW = 1_700_000_000


class Element:
    def __init__(self, tmp_path, layout):
        self.root, self.layout = make_controldir(tmp_path / "control"), layout
        self.squeue = script(tmp_path / "squeue", ":")
        arc = f"[arex]\ncontroldir = {self.root}\n[lrms]\nlrms = slurm\nslurm_bin_path = {tmp_path}"
        self.config = configure(tmp_path, arc)

    def put(self, jobid, state, age, **files):
        name = f"{'job.' if self.layout == 6 else ''}{jobid}.status"
        for old in self.root.glob(f"*/{name}"):
            old.unlink()
        directory = {"ACCEPTED": "accepting", "FINISHED": "finished"}.get(state, "processing")
        (self.root / directory / name).write_text(state)
        os.utime(self.root / directory / name, (NOW - age, NOW - age))
        for kind, text in files.items():
            nested = self.root.joinpath("jobs", jobid[:3], jobid[3:6], jobid[6:9], jobid[9:], kind)
            path = self.root / f"job.{jobid}.{kind}" if self.layout == 6 else nested
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def sample(self):
        """The new records of this probe."""
        results = take_sample(self.config, [batchjobs.PROBE, *unfinished.probes(self.config)])
        assert results[-1].status == "ok", results[-1].reason
        path = self.config.directory / "sysinfo.perflog"
        records = list(perflog.read(path))
        path.unlink()
        return SimpleNamespace(
            oldest={r.params["state"]: r.value for r in records if r.metric == "oldestjob"},
            named={r.params["jobid"]: r for r in records if r.metric == "unfinishedjob"},
        )

    def submitted(self):
        return [
            (r.params["jobid"], r.params["localid"], NOW - r.time.timestamp())
            for r in perflog.read(self.config.directory / "arex.perflog")
        ]


@pytest.fixture(params=[6, 7])
def ce(tmp_path, request, monkeypatch):
    monkeypatch.setattr(unfinished, "time", SimpleNamespace(time=lambda: NOW))
    return Element(tmp_path, request.param)


def test_each_state_has_the_age_of_its_oldest_job_and_names_a_few(ce):
    for number in range(8):
        ce.put(f"accepted{number:04}", "ACCEPTED", 100 * number)
    ce.put("finishing001", "PENDING:FINISHING", 50)
    ce.put("finished0001", "FINISHED", 9000)
    sample = ce.sample()
    assert sample.oldest == {
        **dict.fromkeys(("PREPARING", "SUBMIT", "INLRMS", "CANCELING"), 0),
        "ACCEPTED": 700,
        "FINISHING": 50,
    }
    assert {jobid: record.value for jobid, record in sample.named.items()} == {
        **{f"accepted{number:04}": 100 * number for number in range(3, 8)},
        "finishing001": 50,
    }


def test_old_running_jobs_do_not_hide_those_that_wait(ce):
    for number in range(7):
        ce.put(f"job{number:09}", "INLRMS", 900 - number, local=f"localid={number}\n")
    rows = [*(f"RUNNING|{number}|None" for number in range(6)), "PENDING|6|PartitionDown"]
    script(ce.squeue, "\n".join(f"echo '{row}'" for row in rows))
    named = ce.sample().named
    assert [r.params["batchstate"] for r in named.values()].count("running") == 5
    assert named["job000000006"].params == {
        "jobid": "job000000006",
        "state": "INLRMS",
        "localid": "6",
        "batchstate": "pending",
        "waiting": "PartitionDown",
    }
    script(ce.squeue, "exit 1")
    assert {"batchstate" in r.params for r in ce.sample().named.values()} == {False}


def test_a_restart_of_arex_does_not_make_a_job_young(ce):
    ce.put("job000000001", "PREPARING", 5000)
    ce.sample()
    ce.put("job000000001", "PREPARING", 1)
    assert ce.sample().oldest["PREPARING"] == 5000
    ce.put("job000000001", "SUBMIT", 1)
    assert ce.sample().oldest["SUBMIT"] == 1


def test_each_batch_id_is_recorded_once(ce):
    for state, age, localid in [
        *(("SUBMIT", 900, ""), ("INLRMS", 800, "7"), ("INLRMS", 700, "7")),
        *(("FINISHING", 600, "7"), ("FINISHED", 500, "7"), ("INLRMS", 400, "8")),
    ]:
        ce.put("job000000001", state, age, local=f"jobname=localid=9\nlocalid={localid}\n")
        ce.sample()
    assert ce.submitted() == [("job000000001", "7", 800), ("job000000001", "8", 400)]


def test_a_job_that_lacks_only_its_clients_files_says_so(ce):
    ce.put("client000001", "PREPARING", 9, input="/a 12.345\n")
    ce.put("storage00001", "PREPARING", 9, input="/a 12.345\n/b https://se/b\n")
    waiting = {jobid: record.params.get("waiting") for jobid, record in ce.sample().named.items()}
    assert waiting == {"client000001": "client-upload", "storage00001": None}
