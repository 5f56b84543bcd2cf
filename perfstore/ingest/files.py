"""Taking in local files, for `perfstore import` and the local store. Each line is stored once.

A file's name and inode change when it is rotated, compressed or bundled, and copytruncate gives
both to other content. So a file is known by its content. The archive names it after its first line,
and a file with that first line is a longer or shorter copy if the two agree where the shorter ends.
Only the archive says how much has been taken, so there is nothing that a kill could leave stale.
"""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO

from perflog.internal.compression import CORRUPT
from perflog.internal.files import bundles
from perflog.internal.files.names import plain_name
from perflog.internal.reading.stream import content_of, modification_time
from perflog.internal.records.line import MAX_LINE
from perflog.internal.records.record import Record
from perfstore.archive import Archive, Origin, Receipt, TooMuchJunk, Unreadable
from perfstore.archive.upload import FileEnd
from perfstore.decoding import stored_records
from perfstore.ingest.reconciling import Progress, reading_of
from perfstore.ingest.uploads import Uploads

#: A file that has been idle for this long has no writer left to finish its last line.
IDLE_SECONDS = 3600

_PIECE_BYTES = 8 << 20
#: Two copies are compared over at least this much, so that a large file is not read again.
_COMPARED_BYTES = 64 << 10


@dataclass
class Imported:
    records: int = 0
    rejected: int = 0
    left_last_line: bool = False


def import_file(
    uploads: Uploads,
    source: BinaryIO,
    name: str,
    host: str,
    timezone: str,
    progress: Progress | None = None,
) -> Imported:
    """Store what the archive lacks of `source`, which is plain or compressed, or a bundle."""
    imported = Imported()
    for filename, modified, plain in _contents(source, os.path.basename(name), uploads.data):
        origin = Origin(host, (host,), "perfstore import", "", filename, timezone, modified)
        first_line, end = _first_line(plain), plain.seek(0, os.SEEK_END)
        if modified and (uploads.archive.clock() - modified).total_seconds() < IDLE_SECONDS:
            unfinished = _unfinished_bytes(plain, end, origin)
            imported.left_last_line, end = bool(unfinished), end - unfinished
        origin, offset = _find_stored_file(uploads.archive, plain, end, origin)
        while offset < end:
            piece = _read(plain, offset, min(end, offset + _PIECE_BYTES))
            if offset + len(piece) < end:
                piece = piece[: piece.rfind(b"\n") + 1] or piece
            if not piece or not _first_line(plain).startswith(first_line):
                break  # copytruncate has just emptied it, and the rest is in the copy.
            for receipt in _accept(uploads, origin, piece, offset):
                offset = receipt.end
                imported.records += receipt.records
                imported.rejected += receipt.rejected
                if progress:
                    progress(receipt.records)
    return imported


def _contents(
    source: BinaryIO, name: str, scratch: Path
) -> Iterator[tuple[str, datetime | None, IO[bytes]]]:
    """The name, the time and the seekable plain bytes of a file, or of each member of a bundle."""
    is_file = stat.S_ISREG(os.fstat(source.fileno()).st_mode)
    modified = modification_time(source.fileno()) if is_file else None
    try:
        if name.startswith(bundles.PREFIX) and name.endswith(".zst"):
            members = bundles.read_members(source)
            source.seek(0)
            content = content_of(source)
            for member in members:
                time = datetime.fromtimestamp(member.modified, UTC)
                yield member.name, time, io.BytesIO(content.read(member.size))
        elif isinstance(content := content_of(source), io.BufferedReader) and is_file:
            yield name, modified, source
        else:  # It is unpacked first, so that nothing of a damaged file is stored.
            with SpooledTemporaryFile(_PIECE_BYTES, dir=str(scratch)) as plain:
                shutil.copyfileobj(content, plain, 2**20)
                yield plain_name(name), modified, plain
    except (ValueError, *CORRUPT) as error:
        raise Unreadable(f"it is cut off or damaged: {error}") from error


def _accept(uploads: Uploads, origin: Origin, piece: bytes, offset: int) -> Iterator[Receipt]:
    """Store `piece`, in halves if it has more junk than one upload may."""
    try:
        yield uploads.accept(origin, io.BytesIO(piece), offset)
    except TooMuchJunk:
        middle = piece.rfind(b"\n", 0, len(piece) // 2) + 1 or piece.index(b"\n") + 1
        yield from _accept(uploads, origin, piece[:middle], offset)
        yield from _accept(uploads, origin, piece[middle:], offset + middle)


def _unfinished_bytes(plain: IO[bytes], end: int, origin: Origin) -> int:
    """The size of the last line, if its writer may still add to it."""
    tail = _read(plain, max(0, end - MAX_LINE), end).rpartition(b"\n")[2]
    items = list(stored_records(io.BytesIO(tail), reading_of(origin, None)))
    is_whole = items and all(isinstance(item, Record) for item in items)
    return 0 if is_whole or len(tail) >= MAX_LINE else len(tail)


def _find_stored_file(
    archive: Archive, plain: IO[bytes], end: int, origin: Origin
) -> tuple[Origin, int]:
    """The stored file that `plain` is a copy of and where that ends; or a new name and 0."""
    # A spool file that its host has published is stored under its own name.
    if (last := archive.file_end(origin)) and _agrees(archive, origin, last, plain, end):
        return origin, last.end
    stem = hashlib.sha256(_first_line(plain)).hexdigest()[:32]
    for number in count():
        origin = replace(origin, filename=f"import-{stem}-{number}")
        last = archive.file_end(origin)
        if last is None or _agrees(archive, origin, last, plain, end):
            break
    return origin, last.end if last else 0


def _agrees(archive: Archive, origin: Origin, last: FileEnd, plain: IO[bytes], end: int) -> bool:
    shorter = min(last.end, end)
    offset = max(0, shorter - _COMPARED_BYTES)
    while offset < shorter:
        segment = archive.holding(origin, offset)
        if segment is None:  # Retention has left only the digest of the last upload.
            ours = _read(plain, last.offset, last.end)
            return end < last.end or hashlib.sha256(ours).hexdigest() == last.sha256
        ours = _read(plain, segment.offset, min(end, segment.end))
        if end < segment.end:
            return archive.read(segment).startswith(ours)
        if hashlib.sha256(ours).hexdigest() != segment.sha256:
            return False
        offset = segment.end
    return True


def _first_line(plain: IO[bytes]) -> bytes:
    plain.seek(0)
    return plain.readline(MAX_LINE).removesuffix(b"\n")


def _read(plain: IO[bytes], start: int, end: int) -> bytes:
    plain.seek(start)
    return plain.read(end - start)
