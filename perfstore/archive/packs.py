"""Pack files, which are only ever appended to, and need nothing else to be understood.

A pack is a run of entries, one for each upload:

    0x184D2A50, the size of the next two, a CRC-32     each 4 bytes, little-endian
    a header, in JSON
    each segment's bytes, in zstd

The first two make a frame that zstd skips, so `zstd -dc` prints a pack's lines.
"""

from __future__ import annotations

import hashlib
import json
import logging
import mmap
import os
import shutil
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from perflog.internal.compression import CORRUPT, zstd
from perflog.internal.errors import PerflogError
from perflog.internal.files.durable import replacing, sync_directory
from perfstore.archive.segment import Segment
from perfstore.archive.upload import Upload

_log = logging.getLogger(__name__)

SET_ASIDE = ".damaged"

_MAGIC = b"\x50\x2a\x4d\x18"
_FRAME = struct.Struct("<4sII")
_CRC_SIZE = 4
_MAX_HEADER = 2**26


class Damaged(PerflogError):
    """Part of the archive is not as it was written."""


@dataclass(frozen=True)
class PackEntry:
    upload: Upload
    #: Each segment's compressed size. Empty where release 0.1.0's retention left only headers.
    lengths: tuple[int, ...]
    #: Where in the pack its header begins, and where its segments do.
    position: int
    body: int

    @property
    def end(self) -> int:
        return self.body + sum(self.lengths)


class Pack:
    """One pack. Its number is the sequence number of its first segment."""

    def __init__(self, directory: Path, number: int, identity: str) -> None:
        self.number = number
        self.path = directory / f"{number:015d}.pack"
        # Uploaders do not know the CRC's seed. So when `entries` searches past damage, it cannot
        # mistake uploaded bytes for a header.
        self._seed = zlib.crc32(identity.encode())

    @staticmethod
    def numbers(directory: Path) -> list[int]:
        """The packs in `directory`, with those of which retention has left only the ends."""
        paths = directory.glob("[0-9]" * 15 + ".????")
        return sorted({int(path.stem) for path in paths if path.suffix in (".pack", ".ends")})

    @property
    def ends(self) -> Path:
        """The file that retention puts in this pack's place."""
        return self.path.with_suffix(".ends")

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def append(
        self, upload: Upload, lengths: tuple[int, ...], bodies: Iterable[bytes]
    ) -> PackEntry:
        """Write an entry and put it on disk. After a failure the caller truncates the pack."""
        header = self._header(upload, lengths)
        with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            position = file.tell()
            file.write(header)
            file.writelines(bodies)
            file.flush()
            os.fdatasync(file.fileno())
        if position == 0:
            sync_directory(self.path.parent)
        return PackEntry(upload, lengths, position, position + len(header))

    def truncate(self, size: int) -> None:
        """Drop what lies past `size`, and put the rest on disk."""
        with self.path.open("r+b") as file:
            file.truncate(size)
            os.fsync(file.fileno())
        sync_directory(self.path.parent)

    def drop_tail(self, position: int) -> None:
        """Remove what follows the last whole entry. Unless it is just cut short, keep a copy."""
        with self.path.open("rb") as file:
            if self._is_cut_short(file, position):
                _log.warning("dropped an unfinished upload from the end of %s", self.path)
            else:
                aside = self.path.with_suffix(f".{position}{SET_ASIDE}")
                file.seek(position)
                with replacing(aside) as copy:
                    shutil.copyfileobj(file, copy)
                _log.error("the end of %s is damaged, and is now in %s", self.path, aside)
        self.truncate(position)

    def entries(self, position: int = 0) -> Iterator[PackEntry]:
        """The entries from `position` on, passing over any whose header is damaged."""
        with self.path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while 0 <= position < size:
                if entry := self._entry(file, position):
                    yield entry
                    position = entry.end
                else:
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                        position = content.find(_MAGIC, position + 1)

    def faults(self, *, may_be_torn: bool = False) -> Iterator[str]:
        """The stretches that are no entry. With `may_be_torn`, half a last header is no fault."""
        size, end = self.size(), 0
        for entry in self.entries():
            if entry.position > end:
                yield f"{self.path}: bytes {end} to {entry.position} are damaged"
            end = entry.end
        if end < size:
            with self.open() as file:
                if not (may_be_torn and self._is_cut_short(file, end)):
                    yield f"{self.path}: bytes {end} to {size} are damaged"

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except FileNotFoundError as error:
            raise Damaged(f"{self.path} is missing") from error

    def entry(self, file: BinaryIO, position: int) -> PackEntry:
        if entry := self._entry(file, position):
            return entry
        raise Damaged(f"{self.path}: the header at byte {position} is damaged")

    def read(self, file: BinaryIO, entry: PackEntry, place: int) -> bytes:
        """The bytes of an entry's segment at `place`, checked against their digest."""
        segment = entry.upload.segments[place]
        file.seek(entry.body + sum(entry.lengths[:place]))
        try:
            content = zstd.decompress(file.read(entry.lengths[place]))
        except CORRUPT:
            content = b""
        if hashlib.sha256(content).hexdigest() != segment.sha256:
            raise Damaged(f"{self.path}: segment {segment.sequence} from {segment.host} is damaged")
        return content

    def is_whole(self, entry: PackEntry) -> bool:
        try:
            with self.open() as file:
                for place in range(len(entry.lengths)):
                    self.read(file, entry, place)
        except Damaged:
            return False
        return True

    def _is_cut_short(self, file: BinaryIO, position: int) -> bool:
        if entry := self._entry(file, position):
            return entry.end > self.size()
        file.seek(position)
        head = file.read(_FRAME.size)
        if len(head) < _FRAME.size:
            return True
        magic, size, _ = _FRAME.unpack(head)
        if magic != _MAGIC or size > _MAX_HEADER:
            return False
        rest = file.read(size)
        # A header is ASCII. If its size were damaged instead, `rest` would hold compressed bytes.
        return len(rest) < size - _CRC_SIZE and rest.isascii()

    def _header(self, upload: Upload, lengths: tuple[int, ...]) -> bytes:
        segments = [segment.as_dict() for segment in upload.segments]
        fields = {**vars(upload), "segments": segments, "lengths": lengths}
        text = json.dumps(fields, separators=(",", ":")).encode()
        return _FRAME.pack(_MAGIC, _CRC_SIZE + len(text), zlib.crc32(text, self._seed)) + text

    def _entry(self, file: BinaryIO, position: int) -> PackEntry | None:
        file.seek(position)
        magic, size, crc = _FRAME.unpack(file.read(_FRAME.size).ljust(_FRAME.size, b"\0"))
        if magic != _MAGIC or not _CRC_SIZE < size <= _MAX_HEADER:
            return None
        text = file.read(size - _CRC_SIZE)
        if zlib.crc32(text, self._seed) != crc:
            return None
        fields = json.loads(text)
        segments = tuple(map(Segment.from_dict, fields["segments"]))
        upload = Upload(segments, fields["sha256"], fields["whole"], fields.get("machine"))
        return PackEntry(upload, tuple(fields["lengths"]), position, file.tell())
