"""A segment's records, held between reading and indexing in a bounded amount of memory."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from perflog.internal.records.record import Record
from perfstore.decoding.rows import PackedRow, Series, from_micros, pack, to_micros

if TYPE_CHECKING:
    from perfstore.decoding.vectorised import Table

_MAX_IN_MEMORY = 1 << 20
_MAX_PART_SIZE = 4 << 20
_ROW_OVERHEAD = 250


class Part(NamedTuple):
    """Some records of a batch. Each row refers to `series` by its position there."""

    series: Sequence[Series]
    rows: list[PackedRow] | Table


class Batch(ExitStack):
    """What was read from one segment. Close it, or use it in a `with` block."""

    def __init__(self, scratch: Path | None = None) -> None:
        super().__init__()
        self.records = 0
        self.rejected = 0
        #: The reader's state, to start the file's next segment with.
        self.state: dict[str, Any] = {}
        self._span: list[int] = []
        self._newest_version: tuple[int, str] | None = None
        self._scratch = scratch
        #: About how many bytes of memory the first parts take.
        self.size = 0
        self._first_parts: list[Part] = []
        # Other parts are pickled into the file, which has no name, so no one else can write to it.
        # This list has each part's DuckDB table, or `None` if its rows are in the pickle.
        self._tables: list[Table | None] = []

    @property
    def is_small(self) -> bool:
        """Whether it is all in this object's memory, and so can be used even after `close`."""
        return not self._tables

    @cached_property
    def _file(self) -> IO[bytes]:
        directory = str(self._scratch) if self._scratch else None
        file = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY, dir=directory)  # noqa: SIM115
        return self.enter_context(file)

    @property
    def first(self) -> datetime | None:
        """The earliest time of a record."""
        return from_micros(self._span[0]) if self._span else None

    @property
    def last(self) -> datetime | None:
        """The latest time of a record."""
        return from_micros(self._span[1]) if self._span else None

    @property
    def version(self) -> str | None:
        """The ARC version on the latest record that has one."""
        return self._newest_version[1] if self._newest_version else None

    def parts(self) -> Iterator[Part]:
        """All the records, in no particular order. One thread at a time may go through them."""
        yield from self._first_parts
        if self._tables:
            self._file.seek(0)
        for table in self._tables:
            series, rows = pickle.load(self._file)
            yield Part(series, rows if table is None else table)

    def add_records(self, placed: Iterable[tuple[int, Record]]) -> None:
        """Add records, each with its place in the segment."""
        numbers: dict[tuple[Any, ...], int] = {}
        rows: list[PackedRow] = []
        size = 0
        for place, record in placed:
            fields = (*record[1:7], record.unit)
            if (number := numbers.get(fields)) is None:
                number = numbers[fields] = len(numbers)
                size += len(repr(fields))
            packed = pack(record.params)
            rows.append((place, number, to_micros(record.time), packed, float(record.value)))
            size += len(packed) + _ROW_OVERHEAD
            if size > _MAX_PART_SIZE:
                self.add_rows([Series(*fields) for fields in numbers], rows)
                numbers, rows, size = {}, [], 0
        if rows:
            self.add_rows([Series(*fields) for fields in numbers], rows)

    def add_rows(self, series: Sequence[Series], rows: list[PackedRow]) -> None:
        """Add rows, among which each of `series` has at least one."""
        times: list[list[int]] = [[] for _ in series]
        for row in rows:
            times[row[1]].append(row[2])
        self.add_part(Part(series, rows), [(min(each), max(each)) for each in times], len(rows))

    def add_part(self, part: Part, spans: Iterable[tuple[int, int]], count: int) -> None:
        """Add `count` records, with the first and the last time of each series."""
        rows, table = (part.rows, None) if isinstance(part.rows, list) else (None, part.rows)
        size = _size(part.series, rows) if rows else _MAX_PART_SIZE
        if self.size + size < _MAX_PART_SIZE:
            self._first_parts.append(part)
            self.size += size
        else:
            pickle.dump((part.series, rows), self._file, pickle.HIGHEST_PROTOCOL)
            self._tables.append(table)
        self.records += count
        for series, (first, last) in zip(part.series, spans):
            self._span = [min([first, *self._span]), max([last, *self._span])]
            if series.version is not None:
                newest = (last, series.version)
                self._newest_version = max(newest, self._newest_version or newest)


def _size(series: Sequence[Series], rows: list[PackedRow]) -> int:
    texts = chain(filter(None, chain.from_iterable(series)), map(itemgetter(3), rows))
    return _ROW_OVERHEAD * (1 + len(rows)) + sum(map(len, texts))
