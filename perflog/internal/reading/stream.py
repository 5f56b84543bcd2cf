"""Reading a whole local file, which may be compressed or have a title above its records."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import BinaryIO

from perflog.internal.compression import CORRUPT, unpacked
from perflog.internal.errors import PerflogError
from perflog.internal.files.names import is_profile
from perflog.internal.reading.encoding import as_written
from perflog.internal.reading.parser import NO_TIME, Item, Parser, Rejected
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH, find_zone

_CHUNK = 2**16
_MAX_TITLE_LINES = 5
# A first line that ends in a value is no title, but a record cut off by `tail -c` or the like.
_VALUE_AT_END = re.compile(r"(?:[0-9] ?(?:n?s|k?B|B/s|count|ratio)|[0-9][.,][0-9]+)$", re.I)


def read(
    path: str | os.PathLike[str],
    *,
    timezone: str | tzinfo | None = None,
    on_rejected: Callable[[Rejected], object] | None = None,
) -> Iterator[Record]:
    """Yield the records of a perflog file, ours or ARC's, be it plain, gzip or zstd.

    `timezone` is that of times that name none; the default is this host's. For each line that
    cannot be read, `on_rejected` gets an object with its `line` number, the `cause` and its `text`.
    Without `on_rejected`, one warning at the end tells of them all.
    """
    zone = timezone if isinstance(timezone, tzinfo) else find_zone(timezone)
    name, count, first = os.fspath(path), 0, None
    with open(path, "rb") as file:
        for item in read_stream(file, name, zone, modification_time(file.fileno())):
            if isinstance(item, Record):
                yield item
            elif on_rejected:
                on_rejected(item)
            else:
                count, first = count + 1, first or item
    if first:
        import warnings

        others = f", and {count - 1} more" if count > 1 else ""
        warnings.warn(f"{name}:{first.line}: line skipped ({first.cause}){others}", stacklevel=2)


def read_stream(
    file: BinaryIO, name: str, zone: tzinfo, modified: datetime | None
) -> Iterator[Item]:
    """Read an open file to its end. Damaged compression is an error, after what came before it."""

    def items() -> Iterator[Item]:
        parser = Parser(zone, modified)
        try:
            for chunk in as_written(_chunks(content_of(file))):
                yield from parser.feed(chunk)
        except CORRUPT as error:
            yield from parser.finish()
            raise PerflogError(
                f"{name}: damaged or cut off, so the rest is lost: {error}"
            ) from None
        yield from parser.finish()

    return without_title(items())


def without_title(items: Iterable[Item]) -> Iterator[Item]:
    """Leave out the few lines of plain words that stand above a file's first record."""
    items = iter(items)
    title: list[Item] = []
    for item in items:
        title.append(item)
        if isinstance(item, Record):
            del title[:-1]
            break
        is_words = item.text.replace("\t", " ").lstrip("\ufeff").isprintable()
        is_title = item.cause == NO_TIME and is_words and not _VALUE_AT_END.search(item.text)
        if not is_title or len(title) > _MAX_TITLE_LINES:
            break
    yield from title
    yield from items


def content_of(file: BinaryIO) -> io.BufferedIOBase:
    """A local file's lines. It is a `BufferedReader` only if the file holds them as they are."""
    content = unpacked(file)
    return io.BytesIO() if is_profile(content) else content


def modification_time(descriptor: int) -> datetime | None:
    try:
        return EPOCH + timedelta(seconds=os.fstat(descriptor).st_mtime)
    except OverflowError:
        return None


def _chunks(content: io.BufferedIOBase) -> Iterator[bytes]:
    # `read1`, because `read` drops the bytes that it has gathered when it meets damage.
    return iter(lambda: content.read1(_CHUNK), b"")
