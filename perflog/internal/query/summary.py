"""Summaries: records grouped by fields, parameters and time, and never across units."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import resolve_name
from perflog.internal.records.record import Record, format_time, plain_number
from perflog.internal.times import EPOCH

#: The `by` names, `time` if there is a step, `unit`, and then `STATISTICS`, as JSON has them.
Row = dict[str, Any]

STATISTICS = ("count", "sum", "mean", "p50", "p95", "p99", "max")
DEFAULT_BY = ("system", "metric")

_MAX_BY = 16


def parse_by(text: str) -> tuple[str, ...]:
    """Read `host,metric`. `unit` is left out, because every summary is by unit."""
    names = dict.fromkeys(name.strip() for name in text.split(","))
    for name in names:
        if name == "time":
            raise UsageError("cannot group by time: give a step, such as 1h")
        if name == "value" or name in STATISTICS:
            raise UsageError(f"cannot group by {name}: write params.{name} for the parameter")
        if not name.isprintable():
            raise UsageError(f"cannot group by {name[:40]!r}: a name must be printable")
    if len(names) > _MAX_BY:
        raise UsageError(f"cannot group by more than {_MAX_BY} names")
    return tuple(name for name in names if name not in ("", "unit"))


def summarise(
    records: Iterable[Record], by: Sequence[str] = DEFAULT_BY, step: timedelta | None = None
) -> list[Row]:
    """One row for each group, in the order of its columns, with what is missing first.

    Steps count from 1970 in UTC. Percentiles interpolate linearly. A sum too large to hold is
    `None`.
    """
    getters = [label_getter(name) for name in by]
    groups: dict[tuple[Any, ...], array[float]] = defaultdict(lambda: array("d"))
    for record in records:
        steps = (record.time - EPOCH) // step if step else 0
        groups[(*[get(record) for get in getters], steps, record.unit)].append(record.value)
    rows = []
    for key in sorted(groups, key=in_order):
        *labels, steps, unit = key
        row: Row = dict(zip(by, labels))
        if step:
            row["time"] = format_time(EPOCH + steps * step)
        rows.append({**row, "unit": unit, **_statistics(sorted(groups.pop(key)))})
    return rows


def label_getter(name: str) -> Callable[[Record], str | None]:
    key, is_param = resolve_name(name)
    return (lambda record: record.params.get(key)) if is_param else attrgetter(key)


def in_order(labels: Sequence[object]) -> list[tuple[bool, object]]:
    """A key that sorts the groups of a summary, with what is missing first."""
    return [(label is not None, label) for label in labels]


def _statistics(ordered: Sequence[float]) -> Row:
    count = len(ordered)
    try:
        total = math.fsum(ordered)
        mean = total / count
    except OverflowError:
        total = None
        mean = math.fsum(value / (2 * count) for value in ordered) * 2
    percentiles = [_percentile(ordered, share) for share in (0.5, 0.95, 0.99)]
    figures = (count, total, min(max(mean, ordered[0]), ordered[-1]), *percentiles, ordered[-1])
    return {name: figure and plain_number(figure) for name, figure in zip(STATISTICS, figures)}


def _percentile(ordered: Sequence[float], share: float) -> float:
    place = share * (len(ordered) - 1)
    low, high, part = ordered[math.floor(place)], ordered[math.ceil(place)], place % 1
    return min(max(low * (1 - part) + high * part, low), high)
