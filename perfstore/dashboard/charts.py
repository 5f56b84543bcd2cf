"""The data of a chart, and its words for a reader who cannot see it. static/plot.js draws it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from perflog.internal.records.units import readable
from perfstore.query.scope import MAX_FIGURE, Scope
from perfstore.rollups import Curve

Chart = dict[str, Any]
#: `name`, with `x` in Unix seconds and `y`. A `y` of `None` is a gap.
Line = dict[str, Any]

#: About how many points a chart of a whole period has.
STEPS = 100
_MAX_LABEL = 120
_MAX_LINES_IN_WORDS = 8


def chart(title: str, period: Scope, unit: str, lines: Sequence[Line], **more: Any) -> Chart:
    """`more` may give a `link`, a `note`, `marks` in time, and the `band` of what is usual."""
    title = title[:_MAX_LABEL]
    span = [period.since.timestamp(), period.until.timestamp()]
    words = " ".join(_in_words(each, unit) for each in lines[:_MAX_LINES_IN_WORDS])
    figures = {"range": span, "unit": unit, "lines": lines}
    return {"title": title, "alt": f"A chart of {title}. {words}", **figures, **more}


def line(name: str, times: ArrayLike, values: ArrayLike, **more: Any) -> Line:
    """A line with four figures in each value, which is more than a screen can show."""
    clipped = np.clip(np.asarray(values, np.float64), -MAX_FIGURE, MAX_FIGURE).tolist()
    y = [float(f"{value:.4g}") if value == value else None for value in clipped]
    return {"name": name[:_MAX_LABEL], "x": np.asarray(times).tolist(), "y": y, **more}


def mark(time: datetime, label: str) -> dict[str, Any]:
    return {"x": time.timestamp(), "label": label[:_MAX_LABEL]}


def percentiles(curve: Curve) -> list[Line]:
    return [line(name, curve.time, getattr(curve, name)) for name in ("p50", "p95")]


def means(name: str, curves: Iterable[Curve]) -> Line:
    """Each step's mean, added up over the curves."""
    points: dict[int, float] = {}
    for curve in curves:
        for time, mean in zip(curve.time.tolist(), (curve.sum / curve.count).tolist(), strict=True):
            points[time] = points.get(time, 0) + mean
    return line(name, sorted(points), [points[time] for time in sorted(points)])


def rates(name: str, curve: Curve, period: Scope, step: timedelta) -> Line:
    """Each step's sum for each second. An idle step is 0, and those at the ends are shorter."""
    length = int(step.total_seconds())
    times = np.arange(curve.time[0], curve.time[-1] + 1, length)
    sums = np.zeros(len(times))
    sums[(curve.time - times[0]) // length] = curve.sum
    since, until = period.since.timestamp(), min(period.until, datetime.now(UTC)).timestamp()
    covered = np.minimum(times + length, until) - np.maximum(times, since)
    return line(name, times, sums / np.maximum(1, covered))


def _in_words(line: Line, unit: str) -> str:
    values = [value for value in line["y"] if value is not None]
    if not values:
        return f"{line['name']} has no values."
    first, last, low, high = (
        readable(value, unit) for value in (values[0], values[-1], min(values), max(values))
    )
    return f"{line['name']} goes from {first} to {last}, and lies between {low} and {high}."
