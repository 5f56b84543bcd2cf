"""What the archive knows about a segment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from perflog.internal.records.record import format_time, parse_time
from perflog.internal.times import EPOCH

_TIMES = ("modified", "received", "first", "last")


@dataclass(frozen=True)
class Origin:
    """Who sent some bytes, and what the headers said about them."""

    #: The certificate's first name. Quotas go by it.
    uploader: str
    #: The host names that the certificate lists, with the machine's own first.
    names: tuple[str, ...]
    subject: str
    issuer: str
    filename: str
    timezone: str = "UTC"
    modified: datetime | None = None

    @property
    def host(self) -> str:
        """The machine's name. It differs from `uploader` where that is a service's alias."""
        return self.names[0] if self.names else self.uploader


@dataclass(frozen=True, kw_only=True)
class Segment(Origin):
    """A run of lines from one file. The commit gives it `sequence` and `received`."""

    sequence: int = 0
    received: datetime
    #: Where it lies in the uncompressed file, and the digest of those bytes.
    offset: int
    end: int
    sha256: str
    records: int
    rejected: int
    #: The earliest and the latest record's time.
    first: datetime | None
    last: datetime | None
    #: The ARC version that its records name.
    version: str | None
    #: The reader's state at either end, so that the segment can be read by itself.
    state_before: dict[str, Any] | None
    state_after: dict[str, Any] | None

    def as_dict(self) -> dict[str, Any]:
        fields = vars(self)
        return {**fields, **{name: fields[name] and format_time(fields[name]) for name in _TIMES}}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        fields = {**stored, "names": tuple(stored["names"])}
        fields.update({name: stored[name] and parse_time(stored[name]) for name in _TIMES})
        return cls(**fields)


def number_of(time: datetime | None) -> int | None:
    """A time as the catalogue keeps it: in microseconds since 1970."""
    return None if time is None else (time - EPOCH) // timedelta(microseconds=1)


def time_of(number: int) -> datetime:
    return EPOCH + timedelta(microseconds=number)
