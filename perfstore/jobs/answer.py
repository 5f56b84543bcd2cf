"""A job as one row, which the route sends and the page and the command draw."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from heapq import nlargest

from perflog.internal.query.algebra import is_
from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import has_failed
from perflog.internal.records.record import Record, format_time
from perfstore.jobs import progress
from perfstore.jobs.samples import JobsSample, latest_samples, reached_by
from perfstore.jobs.search import Job
from perfstore.jobs.stages import Stage, has_ended, is_resumed, stages_of, start_of
from perfstore.query.jobs import STORAGE_METRICS
from perfstore.query.reader import Reader
from perfstore.query.scope import Scope

#: What is usual comes from the jobs of the same host and queue, in this long before the job's end.
USUAL_PERIOD = timedelta(days=7)
_MIN_USUAL_JOBS = 5
_MAX_CALLS_IN_A_STAGE = 12
_MAX_STORAGE_HOSTS = 50
_MAX_EARLIER_ENDS = 5
_AMOUNTS = dict(zip(STORAGE_METRICS, ("seconds", "bytes", "files", "failures"), strict=True))


def rows(store: Reader, jobs: list[Job]) -> Iterator[Row]:
    now, reached = datetime.now(UTC), reached_by(store, {job.host for job in jobs})
    unended = {job.host for job in jobs if not job.turnaround or is_resumed(job)}
    samples = latest_samples(store, {host: reached[host] for host in unended & reached.keys()})
    for job in jobs:
        known_until = reached.get(job.host, job.records[-1].time)
        yield _row(store, job, known_until, samples.get(job.host), now)


def _row(
    store: Reader, job: Job, known_until: datetime, sample: JobsSample | None, now: datetime
) -> Row:
    if is_gone := bool(sample and sample.is_without(job.records[-1].time)):
        known_until, sample = job.records[-1].time, None
    stages, ends = stages_of(job, known_until), job.named("jobturnaround")
    end = ends.pop() if ends and not is_resumed(job) else None
    is_open = bool(stages and stages[-1].is_open)
    facts = _params(job.named("jobstage")) | _params(job.named("jobsubmitted", "jobturnaround"))
    usual = _usual(store, job.host, facts.get("queue"), stages[-1].end) if stages else {}
    first, last = (
        (stages[0].start, stages[-1].end) if stages else (job.records[0].time, job.records[-1].time)
    )
    monitored = progress.state_of(job, now)
    waits = _waits(job, stages[-1], sample) if is_open else _waits(job, None, None)
    if end or not is_open:
        state = (end and end.params.get("finishstate")) or (
            "finished" if end or has_ended(job) else monitored or "unknown"
        )
    elif monitored == "stalled":
        state = monitored
    elif is_gone or now - known_until >= progress.RUNNING:
        state = "unknown"
    else:
        state = "pending" if waits["batchstate"] == "pending" else "running"
    return {
        "host": job.host,
        "id": job.id,
        "batch_id": job.batch_id,
        "uid": job.uid,
        **{name: facts.get(name) for name in ("lrms", "queue", "vo")},
        "state": state,
        **_outcome(end),
        **waits,
        "start": format_time(first),
        "end": format_time(last),
        "seconds": end.value if end else (last - first).total_seconds(),
        "stages": [_stage(stage, usual.get(stage.name), job) for stage in stages],
        "storage": _storage(job),
        "earlier_ends": [
            {
                "end": format_time(each.time),
                "finishstate": each.params.get("finishstate"),
                **_outcome(each),
            }
            for each in ends[-_MAX_EARLIER_ENDS:]
            if not end or each.time < end.time
        ],
        "log": None if job.uid else f"arcctl job log {shlex.quote(job.id)}",
        "progress": monitored and _progress(job),
    }


def _params(records: list[Record]) -> dict[str, str]:
    return records[-1].params if records else {}


def _outcome(end: Record | None) -> Row:
    return {name: end and end.params.get(name) for name in ("reason", "cause", "exitcode", "node")}


def _waits(job: Job, stage: Stage | None, sample: JobsSample | None) -> Row:
    """What the job waits for now. A job that an earlier sample named may have started since."""
    named = [
        record
        for record in job.named("unfinishedjob")[-1:]
        if stage and sample and record.time >= max(sample.time, stage.start)
    ]
    is_unsaid = stage and stage.name == "batch" and "batchstate" not in _params(named)
    return {
        **{name: _params(named).get(name) for name in ("batchstate", "waiting")},
        "others_waiting": sample.waiting if sample and is_unsaid else {},
        "sampled": sample and format_time(sample.time),
    }


def _storage(job: Job) -> list[Row]:
    """Each end of a resumed job has the transfers since the last, so they add up."""
    found: dict[tuple[str, str], Row] = defaultdict(lambda: dict.fromkeys(_AMOUNTS.values(), 0))
    for record in job.named(*_AMOUNTS):
        key = record.params.get("direction", ""), record.params.get("storage", "")
        found[key][_AMOUNTS[record.metric]] += min(max(record.value, 0), 2.0**62)
    failed_first = sorted(found, key=lambda key: (not found[key]["failures"], key))
    return [
        {"storage": key[1], "direction": key[0], **found[key]}
        for key in failed_first[:_MAX_STORAGE_HOSTS]
    ]


def _usual(store: Reader, host: str, queue: str | None, end: datetime) -> dict[str, Row]:
    week = Scope(store, end - USUAL_PERIOD, end + timedelta(seconds=1)).rounded()
    same = week.on([host]).where(is_("metric", "jobstage"), is_("unit", "s"))
    return {
        row["stage"]: {"count": row["count"], **whole_seconds(row)}
        for row in same.where(is_("queue", queue) if queue else None).rollup("stage")
        if row["count"] >= _MIN_USUAL_JOBS
    }


def whole_seconds(row: Row) -> Row:
    """A stage's percentiles. Stages last whole seconds, so a fraction is the roll-ups' error."""
    return {name: round(row[name], 0) for name in ("p50", "p95")}


def _stage(stage: Stage, usual: Row | None, job: Job) -> Row:
    # A call that fails is often quick, and matters more than the others. The longest always stays.
    longest = max(stage.calls, key=lambda call: call.value, default=None)
    kept = nlargest(
        _MAX_CALLS_IN_A_STAGE,
        stage.calls,
        key=lambda call: (call is longest, has_failed(call.metric, call.params), call.value),
    )
    transfers: dict[str, Row] = defaultdict(lambda: {"files": None, "bytes": None})
    for record in stage.transfers:
        kind = "failed" if record.metric == "transferfailed" else record.params.get("kind", "moved")
        amount = "bytes" if record.metric == "stagedbytes" else "files"
        transfers[kind][amount] = (transfers[kind][amount] or 0) + min(record.value, 2.0**62)
    awaits_client = stage.name == "stagein" and any(
        "client-upload" in (record.params.get("waiting"), record.params.get("reason"))
        for record in job.named("unfinishedjob", "jobturnaround")
        if stage.start <= record.time
    )
    return {
        "stage": stage.name,
        "start": format_time(stage.start),
        "seconds": stage.seconds,
        "ended": not stage.is_open,
        "awaits_client": awaits_client,
        "usual": usual,
        "transfers": [{"kind": kind, **sizes} for kind, sizes in transfers.items()],
        "calls": [_call(call) for call in sorted(kept, key=start_of)],
        "more_calls": len(stage.calls) - len(kept),
        "failed_calls": sum(has_failed(call.metric, call.params) for call in stage.calls),
    }


def _call(call: Record) -> Row:
    params = {name: text for name, text in call.params.items() if name not in ("jobid", "lrms")}
    start = format_time(start_of(call))
    return {"metric": call.metric, "params": params, "start": start, "seconds": call.value}


def _progress(job: Job) -> Row:
    samples = [record for record in job.records if record.system == "jobmon"]
    return {
        "sampled": format_time(samples[-1].time),
        "still_for": progress.still_for(job),
        "error": progress.error_of(job),
        "counters": {key: history[-1].value for key, history in progress.counters(job).items()},
    }
