"""The host page: what slowed, each timing with the load beside it, jobs, and data staging."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from perflog._filter import Not
from perflog._record import format_time, parse_time
from perflog._summary import Row
from perfstore.dashboard.charts import STEPS, Chart, chart, grouped, line, percentiles, rates
from perfstore.dashboard.question import Question
from perfstore.explain.scope import TIMINGS, Scope, is_
from perfstore.explain.slowdowns import slowdowns

_MOST_CHARTS = 60
_SLOWEST = 20


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a host's name").lower()
    period = question.period.where(is_("host", name))
    step = period.step(STEPS)
    timings = period.where(TIMINGS, question.where)
    findings = slowdowns(question.period, name, question.where)
    charts = _timing_charts(question, period, step, [finding["metric"] for finding in findings])
    facts = next((host for host in question.store.hosts() if host["host"] == name), None)
    last = facts["last_record"] if facts else None
    return {
        "name": name,
        "facts": facts,
        "last_heard": last and format_time(parse_time(last) + timedelta(seconds=1)),
        "findings": findings,
        "timings": charts[:_MOST_CHARTS],
        "more_timings": charts[_MOST_CHARTS:],
        "jobs": list(_job_charts(period, step)),
        "staging": list(_staging_charts(period, step)),
        "slowest": timings.records(_SLOWEST, slowest=True),
    }


def _timing_charts(
    question: Question, period: Scope, step: timedelta, slowed: list[str]
) -> list[Chart]:
    """Those that slowed come first, and then those that took the most time in all."""
    one_minute = period.where(is_("metric", "loadavg"), Not(is_("period", "5m", "15m")))
    load = line("load", one_minute.summary(step=step), "mean")
    by = ("system", "metric")
    groups = grouped(period.where(TIMINGS, question.where).summary(*by, step=step), *by)
    order = sorted(groups, key=lambda k: (k[1] not in slowed, -sum(r["sum"] for r in groups[k])))
    return [
        chart(
            *(metric, period, "s", percentiles(groups[system, metric])),
            note=f"{system}, {sum(row['count'] for row in groups[system, metric]):,} records",
            link=question.link("/metric", name=metric),
            beside=load,
        )
        for system, metric in order
    ]


def _job_charts(period: Scope, step: timedelta) -> Iterator[Chart]:
    rows = period.where(is_("metric", "arcjobs", "batchjobs")).summary("metric", "state", step=step)
    arc = [row for row in rows if row["metric"] == "arcjobs"]
    batch = [row for row in rows if row["metric"] == "batchjobs"]
    in_batch = [row for row in arc if row["state"] == "INLRMS"]
    if batch or in_batch:
        lines = [line("all jobs", batch, "mean"), line("ARC's", in_batch, "mean")]
        yield chart("In the batch system", period, "count", lines)
    for title, counts in (("ARC's jobs by state", arc), ("Batch jobs by state", batch)):
        if lines := [
            line(state or "all", each, "mean")
            for (state,), each in grouped(counts, "state").items()
            if any(row["max"] for row in each)
        ]:
            yield chart(title, period, "count", lines)


def _staging_charts(period: Scope, step: timedelta) -> Iterator[Chart]:
    names = ("bytestransferred", "filestransferred", "schedulertime", "transfertime")
    rows = period.where(is_("metric", *names)).summary("metric", "deliveryhost", step=step)
    sent, files, scheduled, delivered = (
        grouped((row for row in rows if row["metric"] == name), "deliveryhost") for name in names
    )
    # The scheduler's time holds the delivery's, so what is left of it is overhead.
    overheads: dict[tuple[Any, ...], Iterable[Row]] = {}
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
        if lines := [
            line(server or "local", servers[server,], "mean")
            for (server,) in sorted(servers, key=str)
        ]:
            yield chart(title, period, unit, lines, note="by delivery host")
