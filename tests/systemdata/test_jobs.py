"""The job samplers, through the command and the reader."""

import os
import threading
import time
from types import SimpleNamespace

import pytest

import perflog
from perflog import jobmon
from perflog.internal.config.load import load_config
from systemdata import recording
from systemdata.epilog import finish_job
from systemdata.probe import Context
from systemdata.probes import jobs
from systemdata.recording import take_sample
from tests.support.commands import run, write_arcconf

UID = str(os.geteuid())


class Worker:
    def __init__(self, home, mode):
        self.jobs = home / "jobs"
        self.jobs.mkdir(parents=True)
        self.log = home / "perfdata/jobmon.perflog"
        self.conf = write_arcconf(
            home / "arc.conf",
            perflogdir=self.log.parent,
            perflog_jobmon_mode=mode,
            perflog_jobmon_dir=self.jobs,
        )
        self._read = 0

    def sample(self):
        config = load_config(self.conf)
        assert [outcome.status for outcome in take_sample(config, jobs.probes(config))] == ["ok"]
        return self.news()

    def news(self):
        records = list(perflog.read(self.log)) if self.log.exists() else []
        news, self._read = records[self._read :], len(records)
        return news


@pytest.fixture(params=["toml", "blob"])
def worker(request, tmp_path):
    return Worker(tmp_path, request.param)


def of(metric, records):
    return [record for record in records if record.metric == metric]


def facts(records):
    return [(r.metric, r.params, r.value) for r in records if r.metric != "jobstall"]


def test_a_file_is_recorded_when_it_changes_and_only_then(worker):
    with jobmon.open("12[3].pbs/x", worker.jobs) as job:
        job.config("solver", "name", "a, b;\n")
        job.progress("step", 2**53 + 1)
    who = {"jobid": "12[3].pbs/x", "uid": UID}
    assert sorted(facts(worker.sample()), key=str) == [
        ("jobconfig", {**who, "key": "solver.name", "type": "string", "text": "a, b;\n"}, 1),
        ("jobprogress", {**who, "key": "step", "type": "int", "text": str(2**53 + 1)}, 2**53),
    ]
    assert facts(worker.sample()) == []
    with job:
        job.config("solver", "name", 0.5)
    assert facts(worker.sample()) == [
        ("jobconfig", {**who, "key": "solver.name", "type": "float", "text": "0.5"}, 1)
    ]


def test_a_stall_runs_from_the_last_change_of_content(worker):
    path = worker.jobs / "7.progress"
    path.write_text("step = 1\n")
    os.utime(path, (0, time.time() - 3600))
    assert of("jobstall", worker.sample())[0].value >= 3600
    path.write_text("step = 1\n")
    assert of("jobstall", worker.sample())[0].value >= 3600
    path.write_text("step = 2\n")
    assert of("jobstall", worker.sample())[0].value < 3000


CONTENTS = [
    b"[solver]\nlist = [1, 2]\nwhen = 2026-01-01\non = true\n",
    b"\xef\xbb\xbfa = 1\r\n",
    b"a = \n",
    b"a = '\xff'\n",
    b"a = " + b"[" * 50_000,
    b"a = " + b"9" * 400,
    b"\x01" * 65536,
]


def test_both_samplers_give_the_same_records_and_keep_what_does_not_parse(tmp_path):
    results = []
    for mode in ("toml", "blob"):
        worker = Worker(tmp_path / mode, mode)
        for number, content in enumerate(CONTENTS):
            (worker.jobs / f"{number}.config").write_bytes(content)
        results.append(sorted(facts(worker.sample()), key=str))
        assert (b"jobconfig" in worker.log.read_bytes()) is (mode == "toml")
    assert results[0] == results[1]
    types = [params["type"] for metric, params, _ in results[0] if metric == "jobconfig"]
    assert types == ["array", "bool", "datetime", "int"]
    blobs = {params["jobid"]: params for metric, params, _ in results[0] if metric == "jobblob"}
    assert sorted(blobs) == list("23456") and all(blob["error"] for blob in blobs.values())
    assert blobs["6"]["text"].encode() == CONTENTS[6]


def test_links_fifos_and_huge_files_are_reported_once_and_harm_nothing(worker, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text('password = "hunter2"\n')
    (worker.jobs / "link.config").symlink_to(secret)
    os.link(secret, worker.jobs / "hard.config")
    os.mkfifo(worker.jobs / "fifo.progress")
    (worker.jobs / "directory.env").mkdir()
    with (worker.jobs / "huge.env").open("w") as file:
        file.truncate(2**36)
    (worker.jobs / "good.progress").write_text("step = 1\n")
    records = worker.sample()
    reasons = {r.params["jobid"]: r.params["reason"] for r in of("joberror", records)}
    assert sorted(reasons) == ["directory", "fifo", "hard", "huge", "link"]
    assert reasons["huge"] == "larger than 65536 bytes"
    assert [record.params["jobid"] for record in of("jobprogress", records)] == ["good"]
    assert b"hunter2" not in worker.log.read_bytes()
    assert facts(worker.sample()) == []


def test_a_link_in_the_directorys_place_is_not_followed(tmp_path):
    worker = Worker(tmp_path, "toml")
    (worker.jobs / "7.config").write_text("a = 1\n")
    worker.jobs.symlink_to(worker.jobs.rename(tmp_path / "elsewhere"))
    run("systemdata", "--config", worker.conf, "--finish-job", "7")
    assert worker.news() == [] and (tmp_path / "elsewhere/7.config").exists()


def test_what_is_over_a_users_share_waits_for_the_next_sample(worker):
    for number in range(12):
        (worker.jobs / f"{number}.config").write_text(f"a = 1\n#{' ' * 60_000}\n")
    first, second = (of("jobconfig", worker.sample()) for _ in range(2))
    assert 0 < len(first) < 12
    assert sorted(int(record.params["jobid"]) for record in first + second) == list(range(12))


def test_too_many_jobs_of_one_user_are_reported(worker):
    for number in range(520):
        (worker.jobs / f"{number}.progress").write_text("a = 1\n")
    records = worker.sample()
    assert len(of("jobprogress", records)) == 512
    assert "512 of this user's 520" in of("joberror", records)[0].params["reason"]


def test_the_epilog_takes_a_last_sample_and_removes_only_that_job(worker):
    for jobid in (7, 8):
        with jobmon.open(jobid, worker.jobs) as job:
            job.add("step")
    run("systemdata", "--config", worker.conf, "--finish-job", "7")
    seen = [(record.metric, record.params["jobid"]) for record in worker.news()]
    assert seen == [("jobprogress", "7"), ("jobfinished", "7")]
    assert sorted(os.listdir(worker.jobs)) == ["8.lock", "8.progress"]


@pytest.mark.parametrize(
    ("first", "module", "step"),
    [
        ("sample", recording, "write_records"),
        ("epilog", recording, "write_records"),
        ("epilog", jobs, "remove_job"),
    ],
)
@pytest.mark.parametrize("second", ["sample", "epilog"])
def test_runs_that_overlap_record_a_file_once(worker, monkeypatch, first, module, step, second):
    (worker.jobs / "7.progress").write_text("step = 1\n")
    config = load_config(worker.conf)
    runs = {
        "sample": lambda: take_sample(config, jobs.probes(config)),
        "epilog": lambda: finish_job(config, "7"),
    }
    other, original = threading.Thread(target=runs[second]), getattr(module, step)

    def after_the_other_run(*args):
        setattr(module, step, original)
        other.start()
        other.join(0.3)
        original(*args)

    monkeypatch.setattr(module, step, after_the_other_run)
    runs[first]()
    other.join()
    records = worker.news()
    assert len(of("jobprogress", records)) == 1
    if "epilog" in (first, second):
        assert of("jobfinished", records) == records[-1:]


def test_a_job_goes_after_seven_still_days_once_it_is_recorded(worker, monkeypatch):
    for name in ("old.config", "old.lock", "busy.config", "busy.progress"):
        (worker.jobs / name).write_text("a = 1\n")
        if name != "busy.progress":
            os.utime(worker.jobs / name, (0, time.time() - 8 * 86400))
    assert "jobid=old" in run("systemdata", "--config", worker.conf, "--print").stdout
    assert len(of("jobconfig", worker.sample())) == 2
    later = jobs.uptime() + 8 * 86400
    monkeypatch.setattr(jobs, "uptime", lambda: later)
    worker.sample()
    assert sorted(os.listdir(worker.jobs)) == ["busy.config", "busy.progress"]


@pytest.mark.parametrize("days", [20, -20])
def test_a_step_of_the_clock_removes_no_job_and_changes_no_stall(worker, monkeypatch, days):
    (worker.jobs / "7.progress").write_text("a = 1\n")
    os.utime(worker.jobs / "7.progress", (0, time.time() - 3600))
    worker.sample()
    monkeypatch.setattr(jobs, "time", SimpleNamespace(time=lambda: time.time() + days * 86400))
    for _ in range(2):
        assert [3600 <= record.value < 4000 for record in worker.sample()] == [True]
    assert os.listdir(worker.jobs) == ["7.progress"]


def test_job_files_are_left_alone_by_default(tmp_path):
    worker = Worker(tmp_path, None)
    (worker.jobs / "7.config").write_text("a = 1\n")
    run("systemdata", "--config", worker.conf)
    run("systemdata", "--config", worker.conf, "--finish-job", "7")
    assert not worker.log.exists() and (worker.jobs / "7.config").exists()


def test_ended_jobs_past_the_limit_are_recorded_once_and_hide_no_running_job(worker):
    for number in range(600):
        path = worker.jobs / f"{number}.progress"
        path.write_text("a = 1\n")
        os.utime(path, (0, time.time() - 3600 - number))
    records = [record for _ in range(3) for record in of("jobprogress", worker.sample())]
    assert sorted(int(record.params["jobid"]) for record in records) == list(range(600))
    for step in (2, 3):
        (worker.jobs / "599.progress").write_text(f"a = {step}\n")
        os.utime(worker.jobs / "599.progress", (0, time.time() - 60 + step))
        assert [record.value for record in of("jobprogress", worker.sample())] == [step]
    assert "599" in {record.params["jobid"] for record in of("jobstall", worker.sample())}


def test_a_sample_that_runs_short_of_time_remembers_what_it_has_recorded(worker, monkeypatch):
    for number in range(5):
        (worker.jobs / f"{number}.progress").write_text("a = 1\n")
    seconds = iter([30, 20])
    with monkeypatch.context() as patch:
        patch.setattr(Context, "time_left", lambda _: next(seconds, 1))
        first = worker.sample()
    assert len(of("jobprogress", first)) == 2
    assert "out of time" in of("joberror", first)[0].params["reason"]
    assert len(of("jobprogress", worker.sample())) == 3
