"""Whose a segment is, and what that does to its records."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, tzinfo
from datetime import timezone as fixed_zone
from typing import Any

from perflog.internal.reading.parser import Parser
from perflog.internal.records.record import Record


@dataclass(frozen=True)
class DecodeContext:
    """All that the reading of a segment depends on, apart from its bytes."""

    uploader: str
    #: The names that the uploader's certificate lists, in lower case.
    names: Collection[str] = ()
    timezone: tzinfo = fixed_zone.utc
    modified: datetime | None = None
    #: The reader's state at the end of the file's previous segment.
    state: dict[str, Any] | None = None

    def parser(self) -> Parser:
        return Parser(self.timezone, self.modified, self.state)

    def stored(self, record: Record) -> Record:
        """`record` under a host name that the uploader has a right to."""
        named = (record.host or "").lower()
        host = named if named in self.names and "*" not in named else self.uploader
        return record if host == record.host else Record(record.time, host, *record[2:])
