"""What the line shapes have in common."""

from __future__ import annotations

import re
from typing import NamedTuple

from perflog.internal.errors import UsageError
from perflog.internal.records.record import Record
from perflog.internal.records.units import Quantity, as_number, parse_quantity
from perflog.internal.times import EPOCH

#: A time as any shape writes it. The groups are the day, the clock, a fraction and a zone.
STAMP = (
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})[Tt ]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:\.([0-9]{1,9}))?"
    r"([Zz]|[+-][0-9]{2}:?[0-9]{2})?"
)

#: The years that a record may have. A time outside them comes from a wrong clock.
YEARS = range(1970, 2200)

_DECIMAL_COMMA = re.compile(r"([+-]?[0-9]+),(?=[0-9])")


class LineError(ValueError):
    """Why a line cannot be read."""


class Content(NamedTuple):
    """What follows a line's time."""

    #: The records, still without their time. A line that reports no measurement has none.
    records: list[Record]
    #: Whether the line's end shows that nothing was cut from it.
    whole: bool
    #: Whether the time is local, whatever zone it claims.
    local: bool = False


def untimed(
    system: str,
    metric: str,
    value: float,
    unit: str,
    params: dict[str, str] | None = None,
    subsystem: str | None = None,
) -> Record:
    return Record(EPOCH, None, None, system, subsystem, None, metric, params or {}, value, unit)


def quantity(text: str) -> Quantity:
    """A number, with a decimal point or comma, and perhaps a unit."""
    if match := _DECIMAL_COMMA.match(text):
        text = f"{match[1]}.{text[match.end() :]}"
    try:
        return parse_quantity(text)
    except UsageError as error:
        raise LineError(str(error)) from None


def amount(text: str, unit: str) -> float:
    """A `quantity` that must be of `unit`, which it need not name."""
    if (value := as_number(text)) is not None:
        return value
    value, found = quantity(text)
    if found not in (None, unit):
        raise LineError(f"{text[:40]!r} is not in {unit} or a multiple of it")
    return value
