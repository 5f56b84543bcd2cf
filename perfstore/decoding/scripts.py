"""Reading the lines of the batch scripts, which cost the reader ten times what other lines do.

Their times are local, and the reader dates the repeated hour from the lines around it. So it still
gets the first and the last line of each run, and every line near a change of the clocks.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from perflog.internal.reading.parser import Parser
from perflog.internal.reading.shapes.shape import YEARS
from perflog.internal.records.record import Record
from perfstore.decoding.batch import Batch
from perfstore.decoding.context import DecodeContext
from perfstore.decoding.rows import PLACES_IN_LINE, PackedRow, Series, pack, series_of, to_micros

_LINE = re.compile(
    rb"\[(\d{4}-\d\d-\d\d \d\d):([0-5]\d):([0-5]\d)\] "
    rb"([a-z0-9_-]{1,40}+, [ -~]{1,200}): (\d{1,9}+\.\d{3})\r?\n"
)
_MAX_ROWS = 10_000


def take_script_lines(
    lines: Iterable[tuple[int, bytes]], context: DecodeContext, batch: Batch
) -> Iterator[tuple[int, bytes]]:
    """Add the scripts' lines to `batch`, and yield the others."""
    numbers: dict[Series, int] = {}
    rows: list[PackedRow] = []
    is_in_run = False
    last: tuple[tuple[int, bytes], tuple[Series, int, str, float]] | None = None
    for numbered in lines:
        if not (found := _read(numbered[1], context.timezone)):
            if last:
                yield last[0]
            is_in_run, last = False, None
            yield numbered
        elif not is_in_run:
            is_in_run = True
            yield numbered
        else:
            if last:
                (line, _), (series, time, params, value) = last
                number = numbers.setdefault(series, len(numbers))
                rows.append((line * PLACES_IN_LINE, number, time, params, value))
            last = numbered, found
        if len(rows) == _MAX_ROWS:
            batch.add_rows([each._replace(host=context.uploader) for each in numbers], rows)
            numbers, rows = {}, []
    if last:
        yield last[0]
    if rows:
        batch.add_rows([each._replace(host=context.uploader) for each in numbers], rows)


def _read(line: bytes, zone: tzinfo) -> tuple[Series, int, str, float] | None:
    if not (match := _LINE.fullmatch(line)):
        return None
    hour, minutes, seconds, label, amount = match.groups()
    start, meaning = _start(hour, zone), _meaning(label)
    if start is None or meaning is None:
        return None
    time = start + (60 * int(minutes) + int(seconds)) * 10**6
    return meaning[0], time, meaning[1], float(amount)


@lru_cache(maxsize=4096)
def _meaning(label: bytes) -> tuple[Series, str] | None:
    """The series and the packed parameters that the reader finds in a line with this label."""
    found = list(Parser().feed(b"[2000-01-01 00:00:00] %s: 1.000\n" % label))
    if len(found) == 1 and isinstance(record := found[0], Record) and record.system == "backends":
        return series_of(record), pack(record.params)
    return None


@lru_cache(maxsize=1024)
def _start(hour: bytes, zone: tzinfo) -> int | None:
    """When a local hour began, in microseconds, unless the clocks changed in it."""
    try:
        start = datetime.fromisoformat(hour.decode()).replace(tzinfo=zone)
    except ValueError:
        return None
    if start.year not in YEARS[1:-1]:
        return None
    ends = start, start + timedelta(minutes=59, seconds=59)
    offsets = {end.replace(fold=fold).utcoffset() for end in ends for fold in (0, 1)}
    return to_micros(start) if len(offsets) == 1 else None
