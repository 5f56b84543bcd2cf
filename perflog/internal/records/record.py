"""The record, as readers and queries return it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, NamedTuple


class Record(NamedTuple):
    """One measurement. `time` is in UTC, and a field that is unknown or empty is `None`."""

    time: datetime
    host: str | None
    version: str | None
    system: str
    subsystem: str | None
    subsubsystem: str | None
    metric: str
    params: dict[str, str]
    value: float
    unit: str

    def as_dict(self) -> dict[str, Any]:
        """The record's JSON form."""
        return {**self._asdict(), "time": format_time(self.time), "value": plain_number(self.value)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Record:
        """The reverse of `as_dict`. Keys that it does not know are left out."""
        known = {name: fields[name] for name in cls._fields}
        known.update(time=parse_time(fields["time"]), value=float(fields["value"]))
        return cls(**known)


def format_time(time: datetime) -> str:
    """`2026-12-25T08:53:47.123456Z`: the form of every time in a line or in JSON."""
    return time.astimezone(timezone.utc).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str) -> datetime:
    """The reverse of `format_time`."""
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def plain_number(value: float) -> float:
    """An `int` where that is exact, so that a count prints as `16` and not as `16.0`."""
    return int(value) if abs(value) < 2**53 and value == int(value) else value
