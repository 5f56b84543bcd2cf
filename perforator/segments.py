"""Cutting a file into segments: runs of whole lines, compressed as they are read."""

from __future__ import annotations

import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from perflog.internal.compression import zstd
from perflog.internal.protocol import MAX_SEGMENT
from perflog.internal.records.line import MAX_LINE

#: The largest size to aim for. It leaves room for a segment to finish its last line.
LARGEST_CUT = MAX_SEGMENT - MAX_LINE

# Small enough to stay in the processor's cache from the read to the digest to the compressor.
_BLOCK = 2**18
_LEVEL = 1


class OutgoingSegment(NamedTuple):
    body: bytes
    #: The size and the digest of the uncompressed bytes.
    size: int
    sha256: str


EMPTY = OutgoingSegment(b"", 0, hashlib.sha256().hexdigest())


def cut(source: BinaryIO, offset: int, aim: int, *, final: bool) -> OutgoingSegment | None:
    """`aim` bytes from `offset` and the rest of their last line, or None if no line is whole.

    A last line with no newline is taken only from a `final` file. A line that is too long to be a
    record is cut anywhere.
    """
    source.seek(offset)
    body, digest, size = io.BytesIO(), hashlib.sha256(), 0
    compressor = zstd.ZstdCompressor(_LEVEL)
    at_end = False
    while size < aim and not at_end:
        block = source.read(min(_BLOCK, aim - size))
        rest = b"" if block.endswith(b"\n") or not block else source.readline(MAX_LINE)
        at_end = not (rest or block).endswith(b"\n") and len(rest) < MAX_LINE
        if at_end and not final:
            block, rest = block[: block.rfind(b"\n") + 1], b""
        for piece in (block, rest):
            digest.update(piece)
            body.write(compressor.compress(piece))
            size += len(piece)
    if not size:
        return None
    body.write(compressor.flush())
    return OutgoingSegment(body.getvalue(), size, digest.hexdigest())


class Cutter:
    """Cuts one file, and can have the next segment ready by the time that it is asked for."""

    def __init__(self, source: BinaryIO, *, final: bool) -> None:
        self._source = source
        self._final = final
        self._ready: dict[tuple[int, int], OutgoingSegment | Exception | None] = {}

    def cut(self, offset: int, aim: int) -> OutgoingSegment | None:
        ready = self._ready.pop((offset, aim), None)
        if isinstance(ready, Exception):
            raise ready
        return ready or cut(self._source, offset, aim, final=self._final)

    @contextmanager
    def preparing(self, offset: int, aim: int) -> Iterator[None]:
        """Cut the next segment in a thread. The `with` block must not use the file meanwhile."""

        def prepare() -> None:
            try:
                self._ready[offset, aim] = cut(self._source, offset, aim, final=self._final)
            except Exception as error:
                self._ready[offset, aim] = error

        thread = threading.Thread(target=prepare, name="cut", daemon=True)
        if (offset, aim) not in self._ready:
            self._ready.clear()
            with suppress(RuntimeError):  # If no thread can start, `cut` does the work later.
                thread.start()
        try:
            yield
        finally:
            if thread.is_alive():
                thread.join()


def digest_of(source: BinaryIO, start: int, end: int) -> str | None:
    """The digest that a segment with these bounds has, or None if the file is shorter."""
    source.seek(start)
    digest, left = hashlib.sha256(), end - start
    while left:
        block = source.read(min(_BLOCK, left))
        if not block:
            return None
        digest.update(block)
        left -= len(block)
    return digest.hexdigest()
