"""One upload, and the answers that it can get."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from perflog.internal.errors import PerflogError
from perflog.internal.protocol import ReceiptFields
from perfstore.archive.segment import Origin, Segment


@dataclass(frozen=True)
class Upload:
    """The segments that one body was cut into. They are committed together, or not at all."""

    segments: tuple[Segment, ...]
    sha256: str
    #: Whether it came without an offset, and so is known by its digest rather than its name.
    whole: bool
    #: The machine that its file belongs to, where the uploader is an alias. The commit sets it.
    machine: str | None = None

    @property
    def file(self) -> bytes:
        return file_key(self.segments[0], self.sha256 if self.whole else None, self.machine)

    @property
    def file_end(self) -> FileEnd:
        return FileEnd(
            offset=self.segments[0].offset,
            end=self.segments[-1].end,
            sha256=self.sha256,
            records=sum(segment.records for segment in self.segments),
            rejected=sum(segment.rejected for segment in self.segments),
            state=self.segments[-1].state_after,
        )


def file_key(origin: Origin, digest: str | None, machine: str | None) -> bytes:
    """A file's identity: its uploader with its name, or with the `digest` of a whole file."""
    identity = [origin.uploader, None if digest else origin.filename, digest]
    identity += [machine] if machine else []
    return hashlib.sha256(json.dumps(identity).encode()).digest()[:16]


@dataclass(frozen=True)
class FileEnd:
    """The last upload to a file. It outlives retention, so that the file is not stored again."""

    offset: int
    end: int
    sha256: str
    records: int
    rejected: int
    state: dict[str, Any] | None

    def receipt(self, *, duplicate: bool) -> Receipt:
        size = self.end - self.offset
        return Receipt(self.sha256, self.end, self.records, self.rejected, duplicate, size)


@dataclass(frozen=True)
class Receipt:
    """The promise that an upload is on disk."""

    sha256: str
    end: int
    records: int
    rejected: int
    duplicate: bool
    #: The body's uncompressed size.
    size: int

    def as_dict(self) -> ReceiptFields:
        return ReceiptFields(
            sha256=self.sha256,
            end=self.end,
            records=self.records,
            rejected=self.rejected,
            duplicate=self.duplicate,
        )


class Conflict(PerflogError):
    """An upload that neither starts at its file's end nor repeats what is there."""

    def __init__(self, offset: int, last: FileEnd | None) -> None:
        self.last = last
        self.end = last.end if last else 0
        super().__init__(f"the file ends at {self.end}, not at {offset}; go on from its end")

    def as_dict(self) -> dict[str, Any]:
        last = self.last and {"offset": self.last.offset, "sha256": self.last.sha256}
        return {"error": str(self), "end": self.end, "last": last}


class Expired(PerflogError):
    """Retention removed a segment after it was listed."""
