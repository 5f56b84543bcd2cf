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
from perfstore.decoding.context import DecodeContext
from perfstore.decoding.rows import PLACES_IN_LINE
from perfstore.decoding.scripts import take_script_lines
from perfstore.decoding.small import take_small

__all__ = ["Batch", "DecodeContext", "decode", "stored_records"]

#: A segment smaller than this is quicker to read in Python than to hand to DuckDB.
VECTORISE_FROM = 512 << 10
PIECE_SIZE = 4 << 20


def stored_records(data: BinaryIO, context: DecodeContext) -> Iterator[Record | Rejected]:
    """Read a segment line by line. `decode` finds the same records, in the same order."""
    for _, item in context.parser().numbered(enumerate(data, 1)):
        yield context.stored(item) if isinstance(item, Record) else item


def decode(data: BinaryIO, context: DecodeContext, scratch: Path | None = None) -> Batch:
    """Read a segment for an index. What does not fit in memory goes to the directory `scratch`."""
    batch, parser = Batch(scratch), context.parser()
    try:
        with closing(_lines_to_read(data, context, batch, scratch)) as lines:
            others = take_script_lines(lines, context, batch)
            batch.add_records(_placed(parser.numbered(others), context, batch))
    except BaseException:
        batch.close()
        raise
    batch.state = parser.state
    return batch


def _lines_to_read(
    data: BinaryIO, context: DecodeContext, batch: Batch, scratch: Path | None
) -> Generator[tuple[int, bytes], None, None]:
    """Add a segment's common lines to `batch`, and yield all other lines, numbered."""
    pieces = iter(lambda: data.read(PIECE_SIZE) + data.readline(), b"")
    first = next(pieces, b"")
    if _clocks_change(context):
        yield from enumerate(chain(io.BytesIO(first), data), 1)
    elif len(first) < VECTORISE_FROM:
        yield from take_small(first + data.read(), context, batch)
    else:
        from perfstore.decoding.vectorised import take_common_lines

        yield from take_common_lines(chain([first], pieces), context, batch, scratch)


def _clocks_change(context: DecodeContext) -> bool:
    """Whether the file was written near a change of daylight saving time.

    The parser dates local times in the repeated hour from the lines around them, so it must see
    every line.
    """
    if context.modified is None or not MINYEAR < context.modified.year < MAXYEAR:
        return False
    around = (context.modified + timedelta(hours=hours) for hours in (-4, 1))
    return len({time.astimezone(context.timezone).utcoffset() for time in around}) > 1


def _placed(
    items: Iterable[tuple[int, Record | Rejected]], context: DecodeContext, batch: Batch
) -> Iterator[tuple[int, Record]]:
    """Give each record its place in the segment, and count the rejected lines in `batch`."""
    place = 0
    for number, item in items:
        if isinstance(item, Record):
            place = max(place + 1, number * PLACES_IN_LINE)
            yield place, context.stored(item)
        else:
            batch.rejected += 1
