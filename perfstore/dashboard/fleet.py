"""The fleet page: every host at a glance, the metrics, and jobs that have stalled."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from perflog._record import Record, parse_time
from perflog._summary import Row
from perfstore.dashboard.charts import grouped
from perfstore.dashboard.question import Question
from perfstore.explain.scope import TIMINGS, Scope, is_

#: Hosts publish every 15 minutes.
_SILENT = timedelta(hours=1)
#: A job counts as running while its samples keep coming.
_RUNNING = timedelta(minutes=45)
_STALLED = timedelta(minutes=15)
_TREND_STEPS = 36
#: A hint needs less proof than the host page's explanation, but more than a handful of records.
_HINT_RECORDS, _HINT_RATIO = 30, 1.5


def page(question: Question) -> dict[str, Any]:
    timings = question.period.where(TIMINGS, question.where)
    trends = grouped(timings.summary("host", step=timings.step(_TREND_STEPS)), "host")
    hints = _slowed_most(timings)
    now = datetime.now(UTC)
    hosts = [
        {
            **host,
            "silent": _is_silent(host, now),
            "trend": _trend(timings, trends.get((host["host"],), [])),
            "slowed": hints.get(host["host"]),
        }
        for host in question.store.hosts()
    ]
    hosts.sort(key=lambda h: (not h["silent"], -(h["slowed"] or {}).get("ratio", 0), h["host"]))
    return {
        "hosts": hosts,
        "metrics": sorted(timings.summary("system", "metric"), key=lambda row: -row["sum"]),
        "stalled": _stalled(Scope(question.store, now - _RUNNING, now + _RUNNING)),
    }


def _is_silent(host: Row, now: datetime) -> bool:
    times = (host["last_upload"], host["last_record"])
    return any(time is None or now - parse_time(time) > _SILENT for time in times)


def _slowed_most(timings: Scope) -> dict[str, Row]:
    by = ("host", "system", "metric")
    earlier = grouped(timings.before().summary(*by), *by)
    rises = [
        {**after, "ratio": after["p50"] / before["p50"]}
        for key, (after,) in grouped(timings.summary(*by), *by).items()
        for before in earlier.get(key, ())
        if min(before["count"], after["count"]) >= _HINT_RECORDS and before["p50"] > 0
    ]
    rises.sort(key=lambda row: row["ratio"])
    return {row["host"]: row for row in rises if row["ratio"] >= _HINT_RATIO}


def _trend(period: Scope, rows: list[Row]) -> str:
    """The median timing of each step, as the points of a line in a box of 100 by 20."""
    top = max((row["p50"] for row in rows), default=0)
    if top <= 0:
        return ""
    length = period.until - period.since
    points = sorted(
        (max(0, (parse_time(row["time"]) - period.since) / length), row["p50"] / top)
        for row in rows
    )
    return " ".join(f"{100 * x:.1f},{19 - 18 * y:.1f}" for x, y in points)


def _stalled(recent: Scope) -> list[Record]:
    latest = {}
    samples = recent.where(is_("system", "jobmon"), is_("metric", "jobstall", "jobfinished"))
    for record in samples.records(None):
        if record.params.get("jobid"):
            latest[record.host, record.params["jobid"], record.params.get("uid")] = record
    least = _STALLED.total_seconds()
    stalled = (r for r in latest.values() if r.metric == "jobstall" and r.value >= least)
    return sorted(stalled, key=lambda record: -record.value)
