"""Summary rows as the data of a chart. static/charts.js draws it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, parse_time
from perfstore.findings.scope import Key, Scope, key_of

Chart = dict[str, Any]
Line = dict[str, Any]

#: About how many points a chart of a whole period has.
STEPS = 100
_MAX_LABEL = 80


def chart(title: str, period: Scope, unit: str, lines: list[Line], **more: Any) -> Chart:
    """`more` may give a `link`, a `note`, and `beside`: a line on an axis of its own."""
    span = [format_time(period.since), format_time(period.until)]
    return {"title": title[:_MAX_LABEL], "range": span, "unit": unit, "lines": lines, **more}


def line(name: str, rows: Iterable[Row], statistic: str) -> Line:
    """One point for each step. The rows of one step are added up."""
    points: dict[str, float] = defaultdict(float)
    for row in rows:
        points[row["time"]] += row[statistic]
    times = sorted(points)
    return {"name": name[:_MAX_LABEL], "x": times, "y": [points[time] for time in times]}


def percentiles(rows: list[Row]) -> list[Line]:
    return [line(name, rows, name) for name in ("p50", "p95", "p99")]


def rates(rows: list[Row], period: Scope, step: timedelta) -> Iterator[Row]:
    """Sums as a `mean` for each second. An idle step is 0, and those at the ends are shorter."""
    sums = {row["time"]: row["sum"] for row in rows}
    start, last = parse_time(min(sums)), parse_time(max(sums))
    while start <= last:
        covered = min(start + step, period.until) - max(start, period.since)
        time = format_time(start)
        yield {"time": time, "mean": sums.get(time, 0) / max(1, covered.total_seconds())}
        start += step


def grouped(rows: Iterable[Row], *names: str) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key_of(row, names)].append(row)
    return groups
