"""The job page: a job's configuration, its progress, and all of its records in order."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH
from perfstore.dashboard.charts import STEPS, Chart, chart, grouped, line
from perfstore.dashboard.question import Question
from perfstore.findings.scope import Scope, is_

_MAX_RECORDS = 2000
_MAX_CHARTS = 24
_SECOND = timedelta(seconds=1)
_FOR_EVER = datetime(2999, 1, 1, tzinfo=UTC)


def page(question: Question) -> dict[str, Any]:
    jobid = question.required("id", "a job's id")
    period = Scope.of(
        question.store, question.time("since") or EPOCH, question.time("until") or _FOR_EVER
    ).where(is_("jobid", jobid), question.where)
    records = list(period.records(_MAX_RECORDS + 1))
    return {
        "id": jobid,
        "hosts": sorted({record.host for record in records if record.host}),
        "config": _latest(period.where(is_("metric", "jobconfig"))),
        "environment": _latest(period.where(is_("metric", "jobenv"))),
        "progress": _progress(period),
        "records": records[:_MAX_RECORDS],
        "cut": len(records) > _MAX_RECORDS,
    }


def _latest(snapshots: Scope) -> list[Record]:
    """What a job file last held on each host. Every change records the whole file."""
    by_time: dict[object, list[Record]] = {}
    for record in snapshots.records():
        owner = record.host, record.params.get("uid")
        if owner not in by_time or by_time[owner][0].time != record.time:
            by_time[owner] = []
        by_time[owner].append(record)
    return [record for snapshot in by_time.values() for record in snapshot][:_MAX_RECORDS]


def _progress(job: Scope) -> list[Chart]:
    """A chart lasts as long as the job was sampled, so that a stall shows as its empty end."""
    counters = job.where(is_("metric", "jobprogress"))
    sampled = job.where(is_("metric", "jobprogress", "jobstall"))
    times = [row["time"] for row in sampled.summary(step=_SECOND)]
    if not times:
        return []
    first, last = map(datetime.fromisoformat, (min(times), max(times)))
    life = replace(counters, since=first, until=last + _SECOND)
    step = life.step(STEPS)
    rows = life.summary("key", "host", step=step)
    shown = replace(life, since=first - step, until=last + step)
    charts = []
    for (key,), of_key in list(grouped(rows, "key").items())[:_MAX_CHARTS]:
        lines = [line(host, each, "max") for (host,), each in grouped(of_key, "host").items()]
        charts.append(chart(key or "progress", shown, "count", lines))
    return charts
