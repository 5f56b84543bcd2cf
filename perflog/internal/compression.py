"""Reading compressed files. The first bytes decide the format, never the name."""

from __future__ import annotations

import errno
import gzip
import importlib
import io
import sys
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

__all__ = ["CORRUPT", "decompressed", "unpacked", "zstd"]


class _DamagedError(Exception):
    """Damage in xz or bzip2. It stands in for their errors, since bz2 raises a bare `OSError`."""


#: What reading a damaged or cut-off stream raises.
CORRUPT = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, _DamagedError)

_GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The module for each magic number. Python can be built without them, so they load on demand.
_RARE = {b"\xfd7zX": "lzma", **{b"BZh%d" % level: "bz2" for level in range(1, 10)}}
# A logrotate rule for `*` compresses its own results again.
_MAX_LAYERS = 3


def unpacked(source: BinaryIO) -> io.BufferedIOBase:
    """As `decompressed`, for a local file, which may also be xz or bzip2, or compressed again.

    The result is a `BufferedReader` only if `source` is plain.
    """
    content = cast(io.BufferedReader, _sniffed(source)[1])
    for _ in range(_MAX_LAYERS):
        head = content.peek(4)[:4]
        if head in _RARE:
            content = cast(io.BufferedReader, _Rare(_RARE[head], content))
        elif head.startswith((_GZIP_MAGIC, ZSTD_MAGIC)):
            content = cast(io.BufferedReader, decompressed(content))
        else:
            break
    return content


def decompressed(source: BinaryIO) -> BinaryIO:
    """Read plain, gzip or zstd as plain bytes. `source` need not be seekable, and stays open."""
    head, whole = _sniffed(source)
    if head.startswith(_GZIP_MAGIC):
        return cast(BinaryIO, gzip.GzipFile(fileobj=whole))
    if head == ZSTD_MAGIC:
        return cast(BinaryIO, zstd.ZstdFile(whole))
    return whole


def _sniffed(source: BinaryIO) -> tuple[bytes, BinaryIO]:
    head = source.read(len(ZSTD_MAGIC))
    return head, io.BufferedReader(_Rewound(head, source))


class _Rare(io.BufferedIOBase):
    """An xz or bzip2 stream that raises one of `CORRUPT` when it is damaged."""

    def __init__(self, name: str, source: BinaryIO) -> None:
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise OSError(errno.ENOTSUP, f"this Python lacks {name}; unpack it by hand") from error
        self._damage = (OSError, getattr(module, "LZMAError", OSError))
        self._file = module.open(source)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._take(self._file.read, size)

    def read1(self, size: int = -1) -> bytes:
        return self._take(self._file.read1, size)

    def peek(self, size: int) -> bytes:
        return self._take(self._file.peek, size)

    def _take(self, read: Callable[[int | None], bytes], size: int | None) -> bytes:
        try:
            return read(size)
        except self._damage as error:
            if getattr(error, "errno", None):
                raise
            raise _DamagedError(error) from error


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
