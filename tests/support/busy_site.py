"""Six hours of a site with a broken node, a failing storage host and a partition that is down."""

from datetime import UTC, datetime, timedelta

from perflog.internal.records.record import Record
from tests.support.scene import put

SITE, OLD_SITE = "busy.example", "old-release.example"
#: The time of the last sample.
END = datetime(2026, 3, 2, 12, tzinfo=UTC)
SINCE = "2026-03-02T06:00:00Z"
BROKEN_NODE, BAD_STORAGE = "wn1.example", "se2.example"


def at(minutes_before, metric, value=0, unit="s", host=SITE, system="arex", **params):
    time = END - timedelta(minutes=minutes_before)
    return Record(time, host, None, system, None, None, metric, params, value, unit)


def ended(jobid, ago, minutes, finishstate="completed", host=SITE, **params):
    yield at(ago + minutes, "UNDEFINED-ACCEPTED", host=host, jobid=jobid)
    yield at(ago, "FINISHING-FINISHED", host=host, jobid=jobid)
    job = {"host": host, "jobid": jobid, "lrms": "slurm", "queue": "grid"}
    yield at(ago, "jobstage", 60 * minutes, stage="run", **job)
    yield at(ago, "jobturnaround", 60 * minutes, finishstate=finishstate, **job, **params)


def moved(jobid, ago, storage, direction, seconds, failures=0):
    used = {"system": "data", "jobid": jobid, "storage": storage, "direction": direction}
    yield at(ago, "storagetime", seconds, **used)
    yield at(ago, "storagebytes", 0 if failures else 2**30, "B", **used)
    yield at(ago, "storagefiles", 0 if failures else 1, "count", **used)
    yield at(ago, "storagefailures", failures, "count", **used)


def sample(counts, *named, ago=0):
    """`named` are `(minutes in the state, params)`."""
    for state in ("ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "CANCELING", "FINISHING"):
        oldest = max((age for age, params in named if params["state"] == state), default=0)
        yield at(ago, "arcjobs", counts.get(state, 0), "count", system="sysinfo", state=state)
        yield at(ago, "oldestjob", 60 * oldest, system="sysinfo", state=state)
    for age, params in named:
        yield at(ago, "unfinishedjob", 60 * age, system="sysinfo", **params)


def records():
    """120 jobs have ended: 20 failed on one node, 8 at one storage host, and 2 were cancelled.

    9 are unfinished: 8 have been pending since before the period, and 1 waits for its client.
    """
    for number in range(120):
        jobid, ago, node = f"{number:04d}aabbccdd", 5 + 2.5 * number, f"wn{number % 6}.example"
        outcome = {"node": node, "exitcode": "0", "localid": str(1000 + number)}
        is_unstored = number % 6 == 2 and number < 48
        if node == BROKEN_NODE:
            outcome |= {"finishstate": "failed", "reason": "exit", "exitcode": "127"}
        elif is_unstored:
            node = f"wn{(0, 2, 3, 4)[number // 6 % 4]}.example"
            outcome |= {"finishstate": "failed", "reason": "stageout", "node": node}
        elif number in (0, 6):
            outcome = {"finishstate": "cancelled"}
        yield from ended(jobid, ago, 10 + number % 37, **outcome)
        yield from moved(jobid, ago, "se1.example", "download", 20)
        if number % 6 == 2:
            yield from moved(jobid, ago, BAD_STORAGE, "upload", 300, int(is_unstored))
    named = []
    for number in range(8):
        job, age = {"jobid": f"pending{number}", "localid": str(900 + number)}, 600 - 20 * number
        yield at(age + 1, "UNDEFINED-ACCEPTED", jobid=job["jobid"])
        yield at(age, "jobsubmitted", 1, "count", lrms="slurm", queue="long", **job)
        job |= {"state": "INLRMS", "batchstate": "pending", "waiting": "PartitionDown"}
        named += [(age, job)] * (number < 5)
    named.append((30, {"jobid": "awaiting", "state": "PREPARING", "waiting": "client-upload"}))
    yield from sample({"INLRMS": 8, "PREPARING": 1}, *named)
    yield at(0, "batchwaiting", 8, "count", system="sysinfo", lrms="slurm", reason="PartitionDown")


def old_records():
    """A site with release 0.2.0: a failed job with no reason, and a job that stores its output."""
    yield from ended("old-failed", 60, 10, "failed", OLD_SITE)
    for ago, change in ((50, "UNDEFINED-ACCEPTED"), (49, "SUBMIT-INLRMS"), (9, "INLRMS-FINISHING")):
        yield at(ago, change, host=OLD_SITE, jobid="old-open")
    yield at(0, "arcjobs", 3, "count", OLD_SITE, "sysinfo", state="FINISHING")


def publish_sites(store):
    put(store, SITE, records())
    put(store, OLD_SITE, old_records())
