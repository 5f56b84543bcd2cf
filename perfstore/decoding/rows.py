"""The form of a record in a batch and in an index: a series, and what varies within it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from perflog.internal.records.line import escape, escape_key, unescape
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH

#: A record's place in its segment is its line's number times this, plus its rank in that line.
PLACES_IN_LINE = 2**20

_MICROSECOND = timedelta(microseconds=1)


class Series(NamedTuple):
    """The fields that many records have in common."""

    host: str | None
    version: str | None
    system: str
    subsystem: str | None
    subsubsystem: str | None
    metric: str
    unit: str


#: Place in the segment, number of the series, time in microseconds, packed parameters, value.
PackedRow = tuple[int, int, int, str, float]


def series_of(record: Record) -> Series:
    return Series(*record[1:7], record.unit)


def pack(params: Mapping[str, str]) -> str:
    """`;key=value` for each parameter, escaped as in a line.

    Filters search this text, so each parameter has one spelling, and `;key=` only ever starts one.
    Packed text taken straight from a line may repeat a key. The last one counts.
    """
    return "".join([f";{escape_key(key)}={escape(text)}" for key, text in params.items()])


def unpack(packed: str) -> dict[str, str]:
    pairs = [pair.split("=", 1) for pair in packed.split(";")[1:]]
    if "%" in packed:
        return {unescape(key): unescape(text) for key, text in pairs}
    return dict(pairs)


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return EPOCH + _MICROSECOND * micros
