"""Summary rows as the data of a chart. static/charts.js draws it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from perflog._record import format_time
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


def line(name: str, rows: Iterable[Row], value: str | Callable[[Row], float]) -> Line:
    """One point for each step. The rows of one step are added up."""
    points: dict[str, float] = defaultdict(float)
    for row in rows:
        points[row["time"]] += row[value] if isinstance(value, str) else value(row)
    times = sorted(time for time in points if math.isfinite(points[time]))
    return {"name": name, "x": times, "y": [points[time] for time in times]}


def percentiles(rows: list[Row]) -> list[Line]:
    return [line(name, rows, name) for name in ("p50", "p95", "p99")]


def rate(step: timedelta) -> Callable[[Row], float]:
    return lambda row: row["sum"] / step.total_seconds()


def grouped(rows: Iterable[Row], *names: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return groups
