"""The host page: what slowed, each timing with the load beside it, jobs, and data staging."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

from perflog.internal.query.filter import Not
from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, parse_time
from perfstore.dashboard.charts import STEPS, Chart, chart, line, percentiles, rates
from perfstore.dashboard.question import Question
from perfstore.findings.scope import TIMINGS, Scope, is_
from perfstore.index import Selection

_MAX_CHARTS = 60
_MAX_LINES = 16
_SLOWEST = 20
#: Transfers are totalled for each minute, so no rate can have shorter steps.
_MINUTE = timedelta(minutes=1)


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a host's name").lower()
    period = question.period.where(is_("host", name))
    step = period.step(STEPS)
    timings = period.where(TIMINGS, question.where)
    findings = list(
        question.store.explain(Selection(question.where, period.since, period.until), name, None)
    )
    charts = _timing_charts(question, period, step, findings)
    facts = next((host for host in question.store.hosts() if host["host"] == name), None)
    last = facts["last_record"] if facts else None
    return {
        "name": name,
        "facts": facts,
        "last_heard": last and format_time(parse_time(last) + timedelta(seconds=1)),
        "findings": findings,
        "timings": charts[:_MAX_CHARTS],
        "more_timings": len(charts) > _MAX_CHARTS,
        "jobs": list(_job_charts(period, step)),
        "staging": list(_staging_charts(period, max(step, _MINUTE))),
        "slowest": list(timings.records(_SLOWEST, slowest=True)),
    }


def _timing_charts(
    question: Question, period: Scope, step: timedelta, findings: list[Row]
) -> list[Chart]:
    """A chart for each timing: first those that slowed, then by total time."""
    one_minute = period.where(is_("metric", "loadavg"), Not(is_("period", "5m", "15m")))
    load = line("load", one_minute.summary(step=step), "mean")
    timings, by = period.where(TIMINGS, question.where), ("system", "metric")
    slowed = [(finding["system"], finding["metric"], "s") for finding in findings]
    keys = list(dict.fromkeys([*slowed, *timings.largest(_MAX_CHARTS + 1, "sum", *by)]))
    return [
        chart(
            *(metric, period, "s", percentiles(rows)),
            note=f"{system[:40]}, {sum(row['count'] for row in rows):,} records",
            link=question.link("/metric", name=metric),
            beside=load,
        )
        for (system, metric, _), rows in timings.series(keys, *by, step=step).items()
    ]


def _job_charts(period: Scope, step: timedelta) -> Iterator[Chart]:
    arc, batch = _steps(period, ("arcjobs", "batchjobs"), "state", step)
    if batch or "INLRMS" in arc:
        everyones = line("all jobs", chain.from_iterable(batch.values()), "mean")
        lines = [everyones, line("ARC's", arc.get("INLRMS", []), "mean")]
        yield chart("In the batch system", period, "count", lines)
    for title, states in (("ARC's jobs by state", arc), ("Batch jobs by state", batch)):
        if lines := [
            line(state or "all", rows, "mean")
            for state, rows in states.items()
            if any(row["max"] for row in rows)
        ]:
            yield chart(title, period, "count", lines)


def _staging_charts(period: Scope, step: timedelta) -> Iterator[Chart]:
    names = ("bytestransferred", "filestransferred", "schedulertime", "transfertime")
    sent, files, scheduled, delivered = _steps(period, names, "deliveryhost", step)
    # The scheduler's time holds the delivery's, so what is left of it is overhead.
    overheads: dict[str, Iterable[Row]] = {}
    for server in scheduled.keys() & delivered.keys():
        own = {row["time"]: row["mean"] for row in delivered[server]}
        overheads[server] = [
            {"time": row["time"], "mean": max(0, row["mean"] - own[row["time"]])}
            for row in scheduled[server]
            if row["time"] in own
        ]
    for title, unit, servers in (
        ("Throughput", "B/s", {key: rates(each, period, step) for key, each in sent.items()}),
        (
            "Files a second",
            "count",
            {key: rates(each, period, step) for key, each in files.items()},
        ),
        ("Scheduler overhead for each transfer", "s", overheads),
    ):
        if lines := [line(name or "local", servers[name], "mean") for name in sorted(servers)]:
            yield chart(title, period, unit, lines, note="by delivery host")


def _steps(
    period: Scope, metrics: tuple[str, ...], name: str, step: timedelta
) -> Iterator[dict[str, list[Row]]]:
    """Each metric's steps, for each value of a parameter. Of many, those with the largest sums."""
    found: dict[str, dict[str, list[Row]]] = {metric: defaultdict(list) for metric in metrics}
    for row in period.where(is_("metric", *metrics)).summary("metric", name, step=step):
        found[row["metric"]][row[name] or ""].append(row)
    for groups in found.values():
        sums = Counter({label: sum(row["sum"] for row in rows) for label, rows in groups.items()})
        yield {label: groups[label] for label, _ in sorted(sums.most_common(_MAX_LINES))}
