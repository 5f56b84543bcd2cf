"""What a monitored job has said of itself: its counters, its stall and its configuration."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from perflog.internal.query.algebra import is_
from perflog.internal.records.record import Record
from perfstore.jobs.search import Job
from perfstore.query.scope import Scope

#: A job has stalled once its progress has stood still for this long.
STALLED = timedelta(minutes=15)
#: A job counts as running while its samples keep coming.
RUNNING = timedelta(minutes=45)


def state_of(job: Job, now: datetime) -> str | None:
    """`running`, `stalled`, `finished`, or `unknown` if samples stopped. `None` if unmonitored."""
    samples = [record for record in job.records if record.system == "jobmon"]
    if not samples:
        return None
    if any(record.time >= samples[-1].time for record in job.named("jobfinished")):
        return "finished"
    if now - samples[-1].time > RUNNING:
        return "unknown"
    return "stalled" if (still_for(job) or 0) >= STALLED.total_seconds() else "running"


def still_for(job: Job) -> float | None:
    """For how many seconds the progress had stood still at the last sample."""
    return next((record.value for record in reversed(job.named("jobstall"))), None)


def error_of(job: Job) -> str | None:
    """Why the sampler could not read the job's progress, unless it has read some since."""
    for record in reversed(job.named("jobprogress", "jobblob", "joberror")):
        if record.metric == "jobprogress":
            break
        if record.params.get("kind") == "progress":
            return record.params.get("error") or record.params.get("reason")
    return None


def counters(job: Job) -> dict[str, list[Record]]:
    """Each counter's samples, by its key."""
    found = defaultdict(list)
    for record in job.named("jobprogress"):
        found[record.params.get("key", "progress")].append(record)
    return dict(sorted(found.items()))


def last_snapshot(job: Job, metric: str) -> list[Record]:
    """What a job file last held. Every change records the whole file."""
    records = job.named(metric)
    return [record for record in records if record.time == records[-1].time]


def stalled_jobs(period: Scope) -> dict[str, list[Record]]:
    """For each host, the last sample of each job that was stalled when the period ended."""
    now = datetime.now(UTC)
    if period.since > now:
        return {}
    recent = replace(period, since=min(period.until, now) - RUNNING)
    hosts: dict[str, dict[object, Record]] = defaultdict(dict)
    samples = recent.where(is_("system", "jobmon"), is_("metric", "jobstall", "jobfinished"))
    for record in samples.records():
        jobs, key = hosts[record.host or ""], tuple(map(record.params.get, ("jobid", "uid")))
        if key[0] and record.metric == "jobstall" and record.value >= STALLED.total_seconds():
            jobs[key] = record
        else:
            jobs.pop(key, None)
    return {host: list(jobs.values()) for host, jobs in hosts.items() if jobs}
