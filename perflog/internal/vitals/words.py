"""Figures as people say them."""

from __future__ import annotations

from perflog.internal.records.units import readable
from perflog.internal.vitals.samples import DAY, HOUR, MINUTE
from perflog.internal.words import plural


def roughly(seconds: float) -> str:
    """`40 s`, `12 min`, `5 h` or `9 days`."""
    if seconds >= 2 * DAY:
        return plural(round(seconds / DAY), "day")
    size, name = (HOUR, "h") if seconds >= 2 * HOUR else (MINUTE, "min")
    return f"{seconds / size:.0f} {name}" if seconds >= 2 * MINUTE else f"{seconds:.0f} s"


def part_of(left: float, total: float | None, unit: str) -> str:
    """`1.2 GiB of 50 GiB`, or only the first if the total is not known."""
    return " of ".join(readable(each, unit) for each in (left, total) if each is not None)
