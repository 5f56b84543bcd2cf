"""What decoding needs to know about a segment's upload."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, tzinfo
from datetime import timezone as fixed_zone
from typing import Any

from perflog.internal.protocol import with_stored_host
from perflog.internal.reading.parser import Parser
from perflog.internal.records.record import Record
from perfstore.decoding.bounds import bounded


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
        """`record` as an index keeps it: under a host of the uploader's, and within the limits."""
        return bounded(with_stored_host(record, self.uploader, self.names))
