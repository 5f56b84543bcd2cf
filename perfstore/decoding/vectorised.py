"""Reading the common line shapes in DuckDB, many lines at a time and on several cores."""

from __future__ import annotations

import io
import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from perfstore.database import Connection, fetched
from perfstore.decoding.batch import Batch, Part
from perfstore.decoding.context import DecodeContext
from perfstore.decoding.rows import PLACES_IN_LINE, Series, series_of
from perfstore.decoding.shapes import SHAPES, Shape
from perfstore.decoding.staging import staging_schema

_log = logging.getLogger(__name__)

_WORKERS = min(4, os.cpu_count() or 1)
# Python reads a piece whose lines are very short, or that holds a very long one. In DuckDB such a
# piece would take much memory and give few records.
_MIN_MEAN_LINE = 24
_MAX_PIECE = 5 << 20

# All segments share these threads, because each new thread pays page faults for its own heap.
_workers = ThreadPoolExecutor(_WORKERS, "decode")


class Table(NamedTuple):
    """Decoded lines in DuckDB. A second table, `NAME_heads`, gives each head its series."""

    database: Connection
    name: str

    def __iter__(self) -> Iterator[Any]:
        with self.database.cursor() as cursor:
            yield from fetched(cursor.execute(self._packed))

    @contextmanager
    def as_arrow(self) -> Iterator[object]:
        """The packed rows as a stream that another database can read once."""
        with self.database.cursor() as cursor:
            yield cursor.sql(self._packed).__arrow_c_stream__()

    @property
    def _packed(self) -> str:
        place = f"number::BIGINT * {PLACES_IN_LINE} AS place"
        return f"SELECT {place}, series, time, params, value FROM {self.taken}"

    @property
    def taken(self) -> str:
        """The lines that are records, as SQL."""
        return f"{self.name} JOIN {self.name}_heads USING (head) WHERE time IS NOT NULL"


class _Found(NamedTuple):
    """The lines of one shape in one piece."""

    table: Table
    series: list[Series]
    #: The first and the last time of each series.
    spans: list[tuple[int, int]]
    records: int


_Lines = Iterable[tuple[int, bytes]]


def take_common_lines(
    pieces: Iterable[bytes], context: DecodeContext, batch: Batch, scratch: Path | None
) -> Iterator[tuple[int, bytes]]:
    """Add the lines of the common shapes to `batch`, and yield the others with their numbers."""
    database, schema = batch.enter_context(staging_schema(scratch))
    running: deque[Future[tuple[list[_Found], _Lines]]] = deque()

    def collect() -> _Lines:
        found, others = running.popleft().result()
        for table, series, spans, records in found:
            batch.add_part(Part(series, table), spans, records)
        return others

    try:
        start = 1
        for piece in pieces:
            count = piece.count(b"\n")
            work = _Piece(database, schema, context, piece, start, count)
            running.append(_workers.submit(work.read))
            start += count
            if len(running) > _WORKERS:
                yield from collect()
        while running:
            yield from collect()
    finally:
        wait(running)


class _Piece(NamedTuple):
    """Some lines of a segment. Only the segment's last can lack its newline."""

    database: Connection
    schema: str
    context: DecodeContext
    data: bytes
    #: The number of the first line, and how many have a newline.
    start: int
    lines: int

    def read(self) -> tuple[list[_Found], _Lines]:
        everything = enumerate(io.BytesIO(self.data), self.start)
        if not self.lines * _MIN_MEAN_LINE <= len(self.data) <= _MAX_PIECE:
            return [], everything
        text = str(memoryview(self.data)[: max(0, self.data.rfind(b"\n"))], "utf-8", "replace")
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        found: list[_Found] = []
        missing = self.lines + (not self.data.endswith(b"\n"))
        try:
            with self.database.cursor() as cursor:
                for number, shape in enumerate(SHAPES):
                    if missing and all(mark in self.data for mark in shape.marks):
                        table = Table(self.database, f"{self.schema}.piece_{self.start}_{number}")
                        found.append(self._select(cursor, shape, text, table))
                        missing -= found[-1].records
                taken = self._taken(cursor, found) if missing else None
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            # DuckDB is short of memory or of room for its spill. Python needs neither.
            _log.warning("reading a part of an upload the slow way: %s", error)
            return [], everything
        others = () if taken is None else (line for line in everything if line[0] not in taken)
        return [each for each in found if each.records], others

    def _select(self, cursor: Connection, shape: Shape, text: str, table: Table) -> _Found:
        cursor.execute(
            f"""CREATE TABLE {table.name} AS
                WITH lines AS (
                    SELECT line, (row_number() OVER () + $2 - 1)::INTEGER AS number
                    FROM (SELECT unnest(string_split($1, chr(10))) AS line))
                {shape.query}""",
            [text, self.start],
        )
        groups = cursor.execute(
            f"SELECT head, min(time), max(time), count(time) FROM {table.name} GROUP BY head"
        ).fetchall()
        cursor.execute(f"CREATE TABLE {table.name}_heads (head TEXT, series INTEGER)")
        series: list[Series] = []
        spans, records = [], 0
        with cursor.appender(f"{table.name}_heads") as heads:
            for head, first, last, count in groups:
                if count and (example := shape.example(head)):
                    heads.append_row(head, len(series))
                    series.append(series_of(self.context.stored(example)))
                    spans.append((first, last))
                    records += count
        return _Found(table, series, spans, records)

    def _taken(self, cursor: Connection, found: list[_Found]) -> set[int]:
        taken: set[int] = set()
        for each in found:
            [(numbers,)] = cursor.execute(f"SELECT list(number) FROM {each.table.taken}").fetchall()
            taken.update(numbers or ())
        return taken
