"""Reading the common line shapes in DuckDB, many lines at a time and on several cores."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from perfstore._duckdb import Connection, connect, fetched, spill_path
from perfstore.decoding.batch import Batch
from perfstore.decoding.origin import Origin
from perfstore.decoding.rows import PLACES_IN_LINE, Series, series_of
from perfstore.decoding.shapes import SHAPES, Shape

_WORKERS = min(4, os.cpu_count() or 1)
_MEMORY = 192 << 20
# Pieces of very short lines, or with one very long, would take much memory and give few records.
_SHORTEST_LINE = 24
_LARGEST_PIECE = 5 << 20

_COLUMNS = f"number::BIGINT * {PLACES_IN_LINE} AS place, series, time, params, value"


class Table(NamedTuple):
    """Packed rows that are held in DuckDB."""

    database: Connection
    name: str

    def __iter__(self) -> Iterator[Any]:
        with self.database.cursor() as cursor:
            yield from fetched(cursor.execute(f"SELECT {_COLUMNS} FROM {self.name}"))

    @contextmanager
    def as_arrow(self) -> Iterator[object]:
        """The rows as a stream that another database can read once."""
        with self.database.cursor() as cursor:
            yield cursor.sql(f"SELECT {_COLUMNS} FROM {self.name}").__arrow_c_stream__()


class _Found(NamedTuple):
    """The lines of one shape in one piece."""

    table: Table
    series: list[Series]
    #: The first and the last time of each series.
    spans: list[tuple[int, int]]
    records: int


_Lines = Iterable[tuple[int, bytes]]


def take_common_lines(
    pieces: Iterable[bytes], origin: Origin, batch: Batch, scratch: Path | None
) -> Iterator[tuple[int, bytes]]:
    """Add the lines of the common shapes to `batch`, and yield the others with their numbers."""
    database = connect(None, spill_path(scratch), _MEMORY, threads=1)
    batch.resources.callback(database.close)
    running: deque[Future[tuple[list[_Found], _Lines]]] = deque()

    def collect() -> _Lines:
        found, others = running.popleft().result()
        for table, series, spans, records in found:
            batch.add_table(series, spans, table, records)
        return others

    with ThreadPoolExecutor(_WORKERS, "decode") as pool:
        start = 1
        for piece in pieces:
            count = piece.count(b"\n")
            running.append(pool.submit(_Piece(database, origin, piece, start, count).read))
            start += count
            if len(running) > _WORKERS:
                yield from collect()
        while running:
            yield from collect()


class _Piece(NamedTuple):
    """Some lines of a segment. Only the segment's last can lack its newline."""

    database: Connection
    origin: Origin
    data: bytes
    #: The number of the first line, and how many have a newline.
    start: int
    lines: int

    def read(self) -> tuple[list[_Found], _Lines]:
        everything = enumerate(io.BytesIO(self.data), self.start)
        if not self.lines * _SHORTEST_LINE <= len(self.data) <= _LARGEST_PIECE:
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
                        table = Table(self.database, f"piece_{self.start}_{number}")
                        found.append(self._select(cursor, shape, text, table, []))
                        missing -= found[-1].records
                taken = self._taken(cursor, found) if missing else None
        except duckdb.Error:  # For want of memory or disk, say. The reader needs neither.
            return [], everything
        others = () if taken is None else (line for line in everything if line[0] not in taken)
        return [each for each in found if each.records], others

    def _select(
        self, cursor: Connection, shape: Shape, text: str, table: Table, refused: list[str]
    ) -> _Found:
        # The head is most of a line, so it is kept only on the first row of its series.
        cursor.execute(
            f"""CREATE OR REPLACE TABLE {table.name} AS
                WITH lines AS (
                    SELECT line, (ordinal + $2 - 1)::INTEGER AS number
                    FROM unnest(string_split($1, chr(10))) WITH ORDINALITY AS _(line, ordinal)),
                matched AS MATERIALIZED ({shape.query}),
                heads AS (
                    SELECT head, min(number) AS first,
                        (row_number() OVER (ORDER BY min(number)) - 1)::INTEGER AS series
                    FROM matched
                    WHERE time IS NOT NULL AND head NOT IN (SELECT unnest($3::TEXT[]))
                    GROUP BY head)
                SELECT number, series, time, params, value,
                    CASE WHEN number = first THEN head END AS head
                FROM matched JOIN heads USING (head) WHERE time IS NOT NULL""",
            [text, self.start, refused],
        )
        groups = cursor.execute(
            f"""SELECT any_value(head), min(time), max(time), count(*)
                FROM {table.name} GROUP BY series ORDER BY series"""
        ).fetchall()
        examples = {head: shape.example(head) for head, *_ in groups}
        if refused := [head for head, example in examples.items() if example is None]:
            return self._select(cursor, shape, text, table, refused)
        series = [series_of(self.origin.stored(each)) for each in examples.values() if each]
        spans = [(first, last) for _, first, last, _ in groups]
        return _Found(table, series, spans, sum(group[-1] for group in groups))

    def _taken(self, cursor: Connection, found: list[_Found]) -> set[int]:
        taken: set[int] = set()
        for each in found:
            [(numbers,)] = cursor.execute(f"SELECT list(number) FROM {each.table.name}").fetchall()
            taken.update(numbers or ())
        return taken
