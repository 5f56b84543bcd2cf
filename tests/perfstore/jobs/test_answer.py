from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.record import Record
from perfstore.jobs.sentences import summary
from tests.support.scene import put
from tests.support.serving import store  # noqa: F401

A, B = "a.example", "b.example"


@pytest.fixture
def write(store):  # noqa: F811
    """Publish `(seconds ago, metric, params, value)` as timings, or as job files' samples."""
    now = datetime.now(UTC).replace(microsecond=0)

    def write(host, *facts):
        put(
            *(store, host),
            (
                Record(now - timedelta(0, ago), host, None, system, None, None, metric, *rest, "s")
                for ago, metric, *rest in facts
                for system in ["jobmon" if "uid" in rest[0] else "arex"]
            ),
        )

    write.jobs = lambda id, **params: store.query("job", id=id, **params)
    return write


def ended(ago, jobid, localid, seconds=100):
    return ago, "jobturnaround", {"jobid": jobid, "localid": localid}, seconds


def test_a_batch_id_is_found_in_each_spelling_and_no_other(write):
    write(A, ended(10, "condor", f"123.{A}"), ended(10, "other", "1234"), ended(10, "task", "12.3"))
    for typed in ("123", "123.0", f"123.{A}"):
        assert [job["id"] for job in write.jobs(typed)] == ["condor"]
    assert write.jobs("123.1") == write.jobs(f"123.{B}") == write.jobs("12.30") == []


def test_job_files_join_the_job_that_had_their_id_at_the_time_on_their_host(write):
    sample = {"jobid": "55", "uid": "5"}
    write(A, ended(90_000, "old", "55"), ended(10, "new", "55"), (50, "jobstall", sample, 1))
    write(B, (50, "jobstall", sample, 2))
    found = {(job["host"], job["id"]): job["progress"] for job in write.jobs("55")}
    still = {key: progress and progress["still_for"] for key, progress in found.items()}
    assert still == {(A, "old"): None, (A, "new"): 1, (B, "55"): 2}
    assert [job["progress"]["still_for"] for job in write.jobs("new")] == [1]
    assert [job["progress"] for job in write.jobs("old")] == [None]


def test_the_host_in_a_url_decides_between_jobs_but_an_alias_hides_none(write):
    for host in (A, B):
        write(host, ended(10, "same", "1"))
    assert [job["host"] for job in write.jobs(f"https://{B}/arex/same")] == [B]
    assert len(write.jobs("https://alias.example/arex/same")) == 2


def test_a_job_that_has_not_ended_lasts_as_far_as_its_hosts_records_reach(write):
    job = {"jobid": "j"}
    write(A, (900, "UNDEFINED-ACCEPTED", job, 0), (880, "SUBMIT-INLRMS", job, 0))
    write(A, (400, "UNDEFINED-INLRMS", job, 0), (300, "SCAN-JOBS", {}, 0))
    (row,) = write.jobs("j")
    stages = [(stage["stage"], stage["seconds"], stage["ended"]) for stage in row["stages"]]
    assert (row["state"], stages) == ("running", [("accepted", 20, True), ("batch", 580, False)])
    write(B, (90_000, "SUBMIT-INLRMS", {"jobid": "k"}, 0))
    assert write.jobs("k")[0]["state"] == "unknown"


def test_what_is_usual_comes_from_the_same_host_and_queue(write):
    def runs(queue, seconds, number):
        params = {"queue": queue, "stage": "run"}
        return [
            (60, "jobstage", {"jobid": f"{queue}{n}", **params}, seconds) for n in range(number)
        ]

    write(A, *runs("short", 10, 9), *runs("long", 9000, 20), *runs("rare", 1, 4))
    write(B, *runs("short", 500, 3)[1:] * 20)
    usual = write.jobs("short0")[0]["stages"][0]["usual"]
    assert usual == {"count": 9, "p50": pytest.approx(10, 0.02), "p95": pytest.approx(10, 0.02)}
    assert write.jobs("rare0")[0]["stages"][0]["usual"] is None


def test_an_answer_that_the_limit_of_jobs_cuts_says_so(write, store):  # noqa: F811
    def hints():
        return store.request("GET", "/v1/job?id=7", store.reader).headers.get(
            "Perflog-Warnings", ""
        )

    write(A, *(ended(1000 - number, f"job{number}", "7") for number in range(50)))
    assert hints() == ""
    write(A, ended(10, "latest", "7"))
    assert "the earliest are left out" in hints()
    assert [job["id"] for job in write.jobs("7")][::49] == ["latest", "job1"]


def test_an_unfinished_job_is_found_by_its_batch_id_and_says_what_it_waits_for_now(write):
    def sample(ago, *named):
        waiting = {"lrms": "slurm", "reason": "PartitionDown"}
        write(
            A,
            (ago, "oldestjob", {"state": "INLRMS"}, 1000 - ago),
            (ago, "batchwaiting", waiting, 26),
        )
        write(A, (ago, "arcjobs", {"state": "INLRMS"}, 26), *named)

    job = {"jobid": "j", "localid": "77"}
    pending = {**job, "state": "INLRMS", "batchstate": "pending", "waiting": "PartitionDown"}
    write(A, (1000, "jobsubmitted", {**job, "queue": "grid"}, 1))
    sample(400, (400, "unfinishedjob", pending, 600))
    (row,) = write.jobs("77")
    assert (row["id"], row["state"], row["queue"], row["seconds"]) == ("j", "pending", "grid", 600)
    assert "pending in the batch system, for the reason PartitionDown" in summary(row, UTC)[0]
    assert row["log"] == "arcctl job log j" and "unfinishedjob" not in str(row["stages"])
    sample(100)  # It is no longer among the oldest, so it may have started.
    (row,) = write.jobs("77")
    assert (row["state"], row["waiting"]) == ("running", None)
    assert "PartitionDown (26)" in summary(row, UTC)[1]
    write(A, (10, "oldestjob", {"state": "INLRMS"}, 0), (10, "arcjobs", {"state": "INLRMS"}, 0))
    assert write.jobs("77")[0]["state"] == "unknown"
