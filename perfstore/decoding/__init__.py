"""From a segment's bytes to the records that the store keeps, whichever engine indexes them."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from datetime import MAXYEAR, MINYEAR, timedelta
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from perflog.internal.reading.parser import Rejected
from perflog.internal.records.record import Record
from perfstore.decoding.batch import Batch
from perfstore.decoding.origin import DecodeContext
from perfstore.decoding.rows import PLACES_IN_LINE

__all__ = ["Batch", "DecodeContext", "decode", "stored_records"]

#: Below this many bytes, Python is done before DuckDB has started.
VECTORISE_FROM = 512 << 10
PIECE_SIZE = 4 << 20


def stored_records(data: BinaryIO, origin: DecodeContext) -> Iterator[Record | Rejected]:
    """Read a segment line by line. `decode` finds the same records, in the same order."""
    for _, item in origin.parser().numbered(enumerate(data, 1)):
        yield origin.stored(item) if isinstance(item, Record) else item


def decode(data: BinaryIO, origin: DecodeContext, scratch: Path | None = None) -> Batch:
    """Read a segment for an index. What does not fit in memory goes to the directory `scratch`."""
    batch, parser = Batch(scratch), origin.parser()
    try:
        with closing(_lines_to_read(data, origin, batch, scratch)) as lines:
            batch.add_records(_placed(parser.numbered(lines), origin, batch))
    except BaseException:
        batch.close()
        raise
    batch.state = parser.state
    return batch


def _lines_to_read(
    data: BinaryIO, origin: DecodeContext, batch: Batch, scratch: Path | None
) -> Generator[tuple[int, bytes], None, None]:
    """The numbered lines that are left for the reader, once `batch` has had the common ones."""
    pieces = iter(lambda: data.read(PIECE_SIZE) + data.readline(), b"")
    first = next(pieces, b"")
    if len(first) < VECTORISE_FROM or _clocks_change(origin):
        yield from enumerate(chain(io.BytesIO(first), data), 1)
    else:
        from perfstore.decoding.vectorised import take_common_lines

        yield from take_common_lines(chain([first], pieces), origin, batch, scratch)


def _clocks_change(origin: DecodeContext) -> bool:
    """Whether the reader may hold lines back over the repeated hour. Then every line counts."""
    if origin.modified is None or not MINYEAR < origin.modified.year < MAXYEAR:
        return False
    around = (origin.modified + timedelta(hours=hours) for hours in (-4, 1))
    return len({time.astimezone(origin.timezone).utcoffset() for time in around}) > 1


def _placed(
    items: Iterable[tuple[int, Record | Rejected]], origin: DecodeContext, batch: Batch
) -> Iterator[tuple[int, Record]]:
    place = 0
    for number, item in items:
        if isinstance(item, Record):
            place = max(place + 1, number * PLACES_IN_LINE)
            yield place, origin.stored(item)
        else:
            batch.rejected += 1
