"""Importing local files. Each line is stored once, however often its file is imported."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import BinaryIO

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.records.line import MAX_LINE
from perflog.internal.records.record import Record
from perfstore.archive import Archive, Origin, Receipt, TooMuchJunk, Unreadable
from perfstore.archive.body import cut
from perfstore.archive.upload import FileEnd
from perfstore.decoding import stored_records
from perfstore.ingest import Progress, reading_of
from perfstore.store import Store

#: A file that has been idle for this long has no writer left to finish its last line.
_IDLE = timedelta(hours=1)


@dataclass
class Imported:
    records: int = 0
    rejected: int = 0
    left_last_line: bool = False


def import_file(
    store: Store, source: BinaryIO, host: str, timezone: str, progress: Progress | None = None
) -> Imported:
    """Store what the archive does not yet have of `source`, which is plain or compressed."""
    modified = _modified(source)
    imported = Imported()
    # The file is copied first, so that damage shows early and no writer can change it meanwhile.
    with store.uploads.scratch() as plain:
        try:
            shutil.copyfileobj(unpacked(source), plain, 2**20)
        except CORRUPT as error:
            raise Unreadable(f"it is cut off or damaged: {error}") from error
        if modified and store.archive.clock() - modified < _IDLE:
            imported.left_last_line = _drop_unfinished_line(plain, _origin(host, timezone, None))
        origin, offset = _find_stored_file(store.archive, plain, _origin(host, timezone, modified))
        plain.seek(offset)
        for piece in cut(plain):
            for receipt in _accept(store, origin, piece, offset):
                offset = receipt.end
                imported.records += receipt.records
                imported.rejected += receipt.rejected
                if progress:
                    progress(receipt.records)
    return imported


def _accept(store: Store, origin: Origin, piece: bytes, offset: int) -> Iterator[Receipt]:
    """Store `piece`, in halves if it has more junk than one upload may."""
    try:
        yield store.accept(origin, io.BytesIO(piece), offset)
    except TooMuchJunk:
        middle = piece.rfind(b"\n", 0, len(piece) // 2) + 1 or piece.index(b"\n") + 1
        yield from _accept(store, origin, piece[:middle], offset)
        yield from _accept(store, origin, piece[middle:], offset + middle)


def _origin(host: str, timezone: str, modified: datetime | None) -> Origin:
    return Origin(host, (host,), "perfstore import", "", "", timezone, modified)


def _modified(source: BinaryIO) -> datetime | None:
    status = os.fstat(source.fileno())
    return datetime.fromtimestamp(status.st_mtime, UTC) if stat.S_ISREG(status.st_mode) else None


def _drop_unfinished_line(plain: BinaryIO, origin: Origin) -> bool:
    size = plain.seek(0, os.SEEK_END)
    tail = _read(plain, max(0, size - MAX_LINE), size).rpartition(b"\n")[2]
    items = list(stored_records(io.BytesIO(tail), reading_of(origin, None)))
    is_whole = items and all(isinstance(item, Record) for item in items)
    if not tail or is_whole or len(tail) >= MAX_LINE:
        return False
    plain.truncate(size - len(tail))
    return True


def _find_stored_file(archive: Archive, plain: BinaryIO, origin: Origin) -> tuple[Origin, int]:
    """Find the stored file that `plain` is a longer or shorter copy of, and where that ends.

    A stored file is named after its first line, which stays the same when the file grows or is
    renamed or compressed. If none matches, the result is a new name and offset 0.
    """
    first_line = _read(plain, 0, MAX_LINE).partition(b"\n")[0]
    stem = hashlib.sha256(first_line).hexdigest()[:32]
    for number in count():
        origin = replace(origin, filename=f"import-{stem}-{number}")
        last = archive.file_end(origin)
        if last is None or _has_same_start(archive, origin, last, plain):
            break
    return origin, last.end if last else 0


def _has_same_start(archive: Archive, origin: Origin, last: FileEnd, plain: BinaryIO) -> bool:
    offset = 0
    while offset < min(last.end, plain.seek(0, os.SEEK_END)):
        segment = archive.holding(origin, offset)
        if segment is None:  # Retention has taken it.
            return hashlib.sha256(_read(plain, last.offset, last.end)).hexdigest() == last.sha256
        ours = _read(plain, segment.offset, segment.end)
        if len(ours) < segment.end - segment.offset:
            return archive.read(segment).startswith(ours)
        if hashlib.sha256(ours).hexdigest() != segment.sha256:
            return False
        offset = segment.end
    return True


def _read(plain: BinaryIO, start: int, end: int) -> bytes:
    plain.seek(start)
    return plain.read(end - start)
