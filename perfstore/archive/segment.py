"""What the archive knows about a segment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from perflog.internal.records.record import format_time, parse_time

_TIMES = ("modified", "received", "first", "last")


@dataclass(frozen=True)
class Origin:
    """Who sent some bytes, and what the headers said about them."""

    uploader: str
    #: The host names that the certificate lists.
    names: tuple[str, ...]
    subject: str
    issuer: str
    filename: str
    timezone: str = "UTC"
    modified: datetime | None = None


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
