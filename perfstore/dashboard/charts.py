"""Summary rows as the data of a chart. static/charts.js draws it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from perflog._record import format_time, parse_time
from perflog._summary import Row
from perfstore.explain.scope import Scope

Chart = dict[str, Any]
Line = dict[str, Any]

#: In a chart of a whole period.
STEPS = 100


def chart(title: str, period: Scope, unit: str, lines: list[Line], **more: Any) -> Chart:
    """`more` may give a `link`, a `note`, and `beside`: a line on an axis of its own."""
    span = [format_time(period.since), format_time(period.until)]
    return {"title": title, "range": span, "unit": unit, "lines": lines, **more}


def line(name: str, rows: Iterable[Row], statistic: str) -> Line:
    """One point for each step. The rows of one step are added up."""
    points: dict[str, float] = defaultdict(float)
    for row in rows:
        points[row["time"]] += row[statistic]
    times = sorted(time for time in points if math.isfinite(points[time]))
    return {"name": name, "x": times, "y": [points[time] for time in times]}


def percentiles(rows: list[Row]) -> list[Line]:
    return [line(name, rows, name) for name in ("p50", "p95", "p99")]


def rates(rows: list[Row], period: Scope, step: timedelta) -> Iterator[Row]:
    """Sums as a `mean` for each second. An idle step is 0, and those at the ends are shorter."""
    sums = {row["time"]: row["sum"] for row in rows}
    start, last = parse_time(min(sums)), parse_time(max(sums))
    while start <= last:
        covered = min(start + step, period.until) - max(start, period.since)
        time = format_time(start)
        yield {"time": time, "mean": sums.get(time, 0) / covered.total_seconds()}
        start += step


def grouped(rows: Iterable[Row], *names: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return groups
