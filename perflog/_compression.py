"""Plain, gzip or zstd, told by the first bytes and never by a name."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from typing import TYPE_CHECKING, BinaryIO, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

__all__ = ["CORRUPT", "decompressed", "zstd"]

#: What reading a damaged or cut-off stream raises.
CORRUPT = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)

_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def decompressed(source: BinaryIO) -> BinaryIO:
    """Read `source`, which need not be seekable, as plain bytes. The caller still closes it."""
    head = source.read(len(_ZSTD_MAGIC))
    whole = io.BufferedReader(_Rewound(head, source))
    if head.startswith(_GZIP_MAGIC):
        return cast(BinaryIO, gzip.GzipFile(fileobj=whole))
    if head == _ZSTD_MAGIC:
        return cast(BinaryIO, zstd.ZstdFile(whole))
    return whole


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were already read from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = head
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        if self._head:
            chunk, self._head = self._head[: len(view)], self._head[len(view) :]
        else:
            chunk = self._rest.read(len(view))
        view[: len(chunk)] = chunk
        return len(chunk)
