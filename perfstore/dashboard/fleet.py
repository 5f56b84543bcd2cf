"""The fleet page: every host at a glance, the metrics, and jobs that have stalled."""

from __future__ import annotations

import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from itertools import chain
from operator import attrgetter
from typing import Any

from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record, parse_time
from perfstore.dashboard.charts import grouped
from perfstore.dashboard.question import Question
from perfstore.findings.scope import TIMINGS, Scope, is_, key_of

#: A host is silent once it has missed four of its 15-minute uploads.
_SILENT = timedelta(hours=1)
#: A job counts as running while its samples keep coming.
_RUNNING = timedelta(minutes=45)
_STALLED = timedelta(minutes=15)
_TREND_STEPS = 36
_MAX_METRICS = 100
_MAX_STALLED, _MAX_STALLED_PER_HOST = 200, 20
#: A hint needs less proof than the host page's explanation, but more than a handful of records.
_HINT_RECORDS, _HINT_RATIO, _HINT_ERRORS = 30, 1.5, 4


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
    metrics = list(timings.largest(_MAX_METRICS + 1, "sum", "system", "metric").values())
    stalled = _stalled(Scope(question.store, now - _RUNNING, now + _RUNNING))
    return {
        "hosts": hosts,
        "metrics": metrics[:_MAX_METRICS],
        "more_metrics": len(metrics) > _MAX_METRICS,
        "stalled": _longest(stalled),
        "all_stalled": sum(map(len, stalled)),
    }


def _is_silent(host: Row, now: datetime) -> bool:
    times = (host["last_upload"], host["last_record"])
    return any(time is None or now - parse_time(time) > _SILENT for time in times)


def _slowed_most(timings: Scope) -> dict[str, Row]:
    by = ("host", "system", "metric")
    earlier = {
        key_of(row, by): row
        for row in timings.before().summary(*by)
        if row["count"] >= _HINT_RECORDS and row["p50"] > 0
    }
    rises = [
        {**row, "ratio": ratio}
        for row in timings.summary(*by)
        if row["count"] >= _HINT_RECORDS
        and (before := earlier.get(key_of(row, by)))
        and (ratio := min(row["p50"] / before["p50"], 1e12)) >= _HINT_RATIO
        and math.log(ratio) > _HINT_ERRORS * _error(before, row["count"])
    ]
    rises.sort(key=lambda row: row["ratio"])
    return {row["host"]: row for row in rises}


def _error(before: Row, count: int) -> float:
    """The standard error of the logarithm of a ratio of medians, if timings are log-normal."""
    spread = math.log(max(1, before["p95"] / before["p50"])) / 1.645
    return 1.253 * spread * math.sqrt(1 / before["count"] + 1 / count)


def _trend(period: Scope, rows: list[Row]) -> str:
    """The median timing of each step, as the points of a line in a box of 100 by 20."""
    top = max((row["p50"] for row in rows), default=0)
    if top <= 0:
        return ""
    length = period.until - period.since
    points = sorted(
        (max(0, (parse_time(row["time"]) - period.since) / length), max(0, row["p50"]) / top)
        for row in rows
    )
    return " ".join(f"{100 * x:.1f},{19 - 18 * y:.1f}" for x, y in points)


def _stalled(recent: Scope) -> list[list[Record]]:
    """For each host, the last sample of each of its stalled jobs."""
    hosts: dict[object, dict[object, Record]] = defaultdict(dict)
    samples = recent.where(is_("system", "jobmon"), is_("metric", "jobstall", "jobfinished"))
    for record in samples.records():
        jobid, uid = (record.params.get(name) for name in ("jobid", "uid"))
        if jobid and record.metric == "jobstall" and record.value >= _STALLED.total_seconds():
            hosts[record.host][jobid, uid] = record
        else:
            hosts[record.host].pop((jobid, uid), None)
    return [list(jobs.values()) for jobs in hosts.values()]


def _longest(stalled: list[list[Record]]) -> list[Record]:
    """The longest stalls, with a limit for each host so that no one host fills the list."""
    still = attrgetter("value")
    shares = (nlargest(_MAX_STALLED_PER_HOST, jobs, key=still) for jobs in stalled)
    return nlargest(_MAX_STALLED, chain.from_iterable(shares), key=still)
