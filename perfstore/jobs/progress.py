"""What a monitored job has said of itself: its counters, its stall and its configuration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import And, Comparison, Filter, Not, Or
from perflog.internal.records.record import Record
from perflog.internal.records.units import Quantity
from perfstore.decoding.rows import from_micros
from perfstore.index import Selection
from perfstore.index.columns import Columns
from perfstore.jobs.search import Job
from perfstore.query.jobs import read
from perfstore.query.scope import Scope

#: A job has stalled once its progress has stood still for this long.
STALLED = timedelta(minutes=15)
#: A job counts as running while its samples keep coming.
RUNNING = timedelta(minutes=45)

_STILL = Comparison("value", False, ">=", Quantity(STALLED.total_seconds(), None))
#: A filter with more comparisons would cost more than the records that it spares.
_MAX_TERMS = 30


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
    """For each host, the last sample of each job that was stalled when the period ended.

    Nearly all monitored jobs are sound, so the index picks out the stalled samples first.
    """
    now = datetime.now(UTC)
    if period.since > now:
        return {}
    recent = Selection(_STILL, min(period.until, now) - RUNNING, period.until)
    samples, _ = read(period.store, recent, "jobstall")
    samples = samples.take(samples.param("jobid") != "")
    if not len(samples):
        return {}
    last = {key: position for position, key in enumerate(_keys(samples))}
    samples = samples.take(np.sort(list(last.values())))
    later = Selection(_may_end(samples), from_micros(int(samples.time[0])), period.until)
    news, _ = read(period.store, later, "jobstall", "jobfinished")
    moved = dict(zip(_keys(news), news.time.tolist(), strict=True))
    hosts: dict[str, list[Record]] = defaultdict(list)
    rows = zip(_keys(samples), samples.time.tolist(), samples.value.tolist(), strict=True)
    for (host, jobid, uid), time, seconds in rows:
        if moved.get((host, jobid, uid), 0) < time:
            names = host, None, "jobmon", None, None, "jobstall"
            params = {"jobid": jobid, "uid": uid}
            hosts[host].append(Record(from_micros(time), *names, params, seconds, "s"))
    return hosts


def _keys(samples: Columns) -> Iterator[tuple[str, str, str]]:
    return zip(samples.host, samples.param("jobid"), samples.param("uid"), strict=True)


def _may_end(stalls: Columns) -> Filter:
    """The records that can show that one of these stalls is over, and few others.

    A stall in its host's latest sampling can only be ended by a later one. The others are as a rule
    few, and are asked for by id.
    """
    latest = dict(zip(stalls.host, stalls.time.tolist(), strict=True))
    earlier = stalls.param("jobid")[stalls.time < [latest[host] for host in stalls.host]]
    moved: Filter = Not(_STILL)
    if len(latest) + len(earlier) <= _MAX_TERMS:
        after = [
            And((is_("host", host), Comparison("time", False, ">", from_micros(time))))
            for host, time in latest.items()
        ]
        moved = And((moved, Or((*after, is_("jobid", *earlier)))))
    return And((is_("host", *latest), Or((is_("metric", "jobfinished"), moved))))
