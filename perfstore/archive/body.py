"""An upload's body, read in pieces that fit in memory."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterator
from typing import BinaryIO

from perflog.internal.compression import CORRUPT, ZSTD_MAGIC, decompressed, zstd
from perflog.internal.errors import PerflogError
from perflog.internal.protocol import MAX_SEGMENT
from perfstore.archive.junk import MAX_JUNK_LINES, estimate_junk_lines

MAX_UPLOAD = 256 * 2**20

_CHUNK = _MAX_SMALL = 2**20
_LEVEL = 3


class TooLarge(PerflogError):
    """A body of more than `MAX_UPLOAD` bytes, uncompressed."""


class TooMuchJunk(TooLarge):
    """A body with more than about `MAX_JUNK_LINES` lines that give no record."""


class Unreadable(PerflogError):
    """A compressed body that is cut off or damaged."""


class Body:
    """Plain, gzip or zstd bytes in a seekable file. Raises `TooLarge` or `Unreadable`."""

    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        self.size = 0
        digest, start, junk = hashlib.sha256(), io.BytesIO(), 0.0
        source.seek(0)
        try:
            plain = decompressed(source)
            while chunk := plain.read(_CHUNK):
                self.size += len(chunk)
                if self.size > MAX_UPLOAD:
                    raise TooLarge(
                        f"the body is over {MAX_UPLOAD >> 20} MiB uncompressed; "
                        "send it as segments, with Perflog-Offset"
                    )
                if self.size > MAX_JUNK_LINES:  # A smaller body has too few lines.
                    junk += estimate_junk_lines(chunk)
                if junk > MAX_JUNK_LINES:
                    raise TooMuchJunk(
                        f"over {MAX_JUNK_LINES:,} lines of the body are not records; "
                        "if it is the right file, send it as smaller segments, with Perflog-Offset"
                    )
                digest.update(chunk)
                if self.size <= MAX_SEGMENT:
                    start.write(chunk)
        except CORRUPT as error:
            raise Unreadable(f"the compressed body is cut off or damaged: {error}") from error
        self.sha256 = digest.hexdigest()
        self._only_piece = start.getvalue() if 0 < self.size <= MAX_SEGMENT else None

    def pieces(self) -> Iterator[bytes]:
        """The bytes of each segment that the body makes."""
        if self._only_piece is not None:
            return iter([self._only_piece])
        self._source.seek(0)
        return cut(decompressed(self._source))

    def digest(self, piece: bytes) -> str:
        return self.sha256 if piece is self._only_piece else hashlib.sha256(piece).hexdigest()

    def compressed(self, piece: bytes) -> bytes:
        """`piece` as zstd. What a publisher has compressed is not compressed again."""
        if piece is self._only_piece and self._source.seek(0, os.SEEK_END) < len(piece) // 2:
            self._source.seek(0)
            if self._source.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC:
                return ZSTD_MAGIC + self._source.read()
        return zstd.compress(piece, _LEVEL)


def is_small(source: BinaryIO) -> bool:
    """Whether a body takes so little memory that any number can be read at once."""
    source.seek(0)
    try:
        return len(decompressed(source).read(_MAX_SMALL + 1)) <= _MAX_SMALL
    except CORRUPT:
        return True


def cut(plain: BinaryIO) -> Iterator[bytes]:
    """Pieces of at most `MAX_SEGMENT` bytes, which end with a line wherever there is one."""
    # BytesIO grows in place and gives up its bytes without a copy, which `+` and slices do not.
    piece, line_end = io.BytesIO(), 0
    while chunk := plain.read(min(_CHUNK, MAX_SEGMENT - piece.tell()) or 1):
        if piece.tell() == MAX_SEGMENT:
            piece.seek(line_end or MAX_SEGMENT)
            rest = piece.read()
            piece.truncate(MAX_SEGMENT - len(rest))
            yield piece.getvalue()
            piece, line_end = io.BytesIO(), 0
            piece.write(rest)
        if (newline := chunk.rfind(b"\n")) >= 0:
            line_end = piece.tell() + newline + 1
        piece.write(chunk)
    if piece.tell():
        yield piece.getvalue()
