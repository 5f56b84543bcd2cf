"""From a perflog file's bytes to text.

The store keeps the bytes and decodes them again for each `reindex`, so `decode` is part of the
stored format and must not change.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from itertools import chain

# Windows-1252, with Latin-1's control characters for the five bytes that it leaves undefined.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_MAX_FIRST_LINE = 2**16


def decode(line: bytes) -> str:
    """Each line is decoded alone, because writers in different locales can share a file."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1").translate(_WESTERN)


def as_written(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Undo what an editor may have done to a local file: UTF-16, or CR alone as the line end."""
    first = next(chunks, b"")
    chunks = chain([first], chunks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16", "replace"))
    start = b""
    for chunk in chunks:
        start += chunk
        if b"\n" in start or b"\r" in start[:-1] or len(start) > _MAX_FIRST_LINE:
            break
    lines_end_in_cr = b"\r" in start and b"\n" not in start
    for chunk in chain([start], chunks):
        yield chunk.replace(b"\r", b"\n") if lines_end_in_cr else chunk
