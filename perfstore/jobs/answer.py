"""A job as one row, which the route sends and the page and the command draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from heapq import nlargest

from perflog.internal.query.algebra import is_
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record, format_time, parse_time
from perfstore.jobs import progress
from perfstore.jobs.search import Job
from perfstore.jobs.stages import Stage, has_ended, stages_of, start_of, was_cancelled
from perfstore.query.scope import Queryable, Scope

#: What is usual comes from the jobs of the same host and queue, in this long before the job's end.
USUAL_PERIOD = timedelta(days=7)
_MIN_USUAL_JOBS = 5
_MAX_CALLS_IN_A_STAGE = 12


def rows(store: Queryable, jobs: list[Job]) -> Iterator[Row]:
    now = datetime.now(UTC)
    reached = {host["host"]: host["last_record"] for host in store.hosts()} if jobs else {}
    for job in jobs:
        last = reached.get(job.host)
        yield _row(store, job, min(now, parse_time(last)) if last else job.records[-1].time, now)


def _row(store: Queryable, job: Job, known_until: datetime, now: datetime) -> Row:
    stages, end = stages_of(job, known_until), job.turnaround
    facts = {**_params(job.named("jobstage")), **(end.params if end else {})}
    usual = _usual(store, job.host, facts.get("queue"), stages[-1].end) if stages else {}
    first, last = (
        (stages[0].start, stages[-1].end) if stages else (job.records[0].time, job.records[-1].time)
    )
    monitored = progress.state_of(job, now)
    return {
        "host": job.host,
        "id": job.id,
        "batch_id": job.batch_id,
        "uid": job.uid,
        "lrms": facts.get("lrms"),
        "queue": facts.get("queue"),
        "state": _state(job, stages, monitored, now - known_until),
        "start": format_time(first),
        "end": format_time(last),
        "seconds": end.value if end else (last - first).total_seconds(),
        "stages": [_stage(stage, usual.get(stage.name)) for stage in stages],
        "progress": monitored and _progress(job),
    }


def _params(records: list[Record]) -> dict[str, str]:
    return records[-1].params if records else {}


def _state(job: Job, stages: list[Stage], monitored: str | None, unheard: timedelta) -> str:
    recorded = _params(job.named("jobturnaround")).get("finishstate")
    if recorded or (has_ended(job) and not (stages and stages[-1].is_open)):
        is_cancelled = recorded != "completed" and was_cancelled(job)
        return "cancelled" if is_cancelled else recorded or "finished"
    if stages and stages[-1].is_open:
        if monitored == "stalled":
            return monitored
        return "running" if unheard < progress.RUNNING else "unknown"
    return monitored or "unknown"


def _usual(store: Queryable, host: str, queue: str | None, end: datetime) -> dict[str, Row]:
    week = Scope(store, end - USUAL_PERIOD, end + timedelta(seconds=1)).rounded()
    same = week.where(is_("host", host), is_("metric", "jobstage"), is_("unit", "s"))
    return {
        row["stage"]: {"count": row["count"], **whole_seconds(row)}
        for row in same.where(is_("queue", queue) if queue else None).rollup("stage")
        if row["count"] >= _MIN_USUAL_JOBS
    }


def whole_seconds(row: Row) -> Row:
    """A stage's percentiles. Stages last whole seconds, so a fraction is the roll-ups' error."""
    return {name: round(row[name], 0) for name in ("p50", "p95")}


def _stage(stage: Stage, usual: Row | None) -> Row:
    # A call that fails is often quick, and matters more than the others. The longest always stays.
    longest = max(stage.calls, key=lambda call: call.value, default=None)
    kept = nlargest(
        _MAX_CALLS_IN_A_STAGE,
        stage.calls,
        key=lambda call: (call is longest, "exit" in call.params, call.value),
    )
    transfers: dict[str, Row] = defaultdict(lambda: {"files": None, "bytes": None})
    for record in stage.transfers:
        kind = "failed" if record.metric == "transferfailed" else record.params.get("kind", "moved")
        transfers[kind]["bytes" if record.metric == "stagedbytes" else "files"] = record.value
    return {
        "stage": stage.name,
        "start": format_time(stage.start),
        "seconds": stage.seconds,
        "ended": not stage.is_open,
        "usual": usual,
        "transfers": [{"kind": kind, **sizes} for kind, sizes in transfers.items()],
        "calls": [_call(call) for call in sorted(kept, key=start_of)],
        "more_calls": len(stage.calls) - len(kept),
        "failed_calls": sum("exit" in call.params for call in stage.calls),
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
