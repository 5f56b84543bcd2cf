"""Writing to the embedded index's tables, inside a transaction."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfstore.database import Connection, fetched
from perfstore.decoding.rows import PackedRow, Series
from perfstore.decoding.vectorised import Table
from perfstore.index import Decoded, sql

CACHED_SERIES_SIZE = 32 << 20


class Run(NamedTuple):
    """Records that differ only in their times, which are in microseconds, and their values."""

    series: Series
    params: str
    times: NDArray[np.int64]
    values: NDArray[np.float64]


class _Rows(NamedTuple):
    sequence: int
    #: The number in the index of each of the part's series.
    numbers: list[int]
    rows: list[PackedRow]


class Inserter:
    """Adds records, with a cache of the numbers in the table `series`.

    A series that has left the cache gets a second number, since queries go by its fields.
    """

    def __init__(self, cursor: Connection) -> None:
        self._numbers: dict[Series, int] = {}
        self._size = 0
        self._highest = 0
        for number, *fields in fetched(cursor.execute("FROM series ORDER BY series DESC")):
            self._highest = max(self._highest, number)
            self._remember(Series(*fields), number)
            if self._size > CACHED_SERIES_SIZE // 2:
                break

    def add(self, cursor: Connection, segments: Sequence[Decoded]) -> None:
        chosen = sql.among("sequence", [segment.sequence for segment in segments])
        query = f"SELECT sequence, digest FROM segments WHERE {chosen}"
        known = dict(cursor.execute(query).fetchall())
        new = [segment for segment in segments if known.get(segment.sequence) != segment.digest]
        if replaced := [segment.sequence for segment in new if segment.sequence in known]:
            delete(cursor, replaced)
        new_series: list[tuple[object, ...]] = []
        waiting: list[_Rows] = []
        for sequence, _, batch in new:
            for part in batch.parts():
                numbers = self._numbered(part.series, new_series)
                if isinstance(part.rows, list):
                    waiting.append(_Rows(sequence, numbers, part.rows))
                else:
                    _insert_table(cursor, sequence, numbers, part.rows)
                if not batch.is_small:  # Its parts may not fit in memory together.
                    _insert_rows(cursor, waiting)
                    waiting = []
        _insert_rows(cursor, waiting)
        _append(cursor, "series", new_series)
        _append(cursor, "segments", [(*segment[:2], segment.batch.records) for segment in new])

    def add_runs(self, cursor: Connection, runs: Sequence[Run]) -> None:
        new_series: list[tuple[object, ...]] = []
        numbers = self._numbered([run.series for run in runs], new_series)
        _append(cursor, "series", new_series)
        lengths = [len(run.times) for run in runs]
        zeros = np.zeros(sum(lengths), np.int64)
        _insert(
            cursor,
            segment=zeros,
            place=zeros,
            series=np.repeat(numbers, lengths),
            time=np.concatenate([run.times for run in runs]),
            params=np.repeat(np.array([run.params for run in runs], object), lengths),
            value=np.concatenate([run.values for run in runs]),
        )

    def _numbered(self, wanted: Sequence[Series], new: list[tuple[object, ...]]) -> list[int]:
        """The number of each series. Rows that the table `series` needs are added to `new`."""
        if self._size > CACHED_SERIES_SIZE:
            self._numbers, self._size = {}, 0
        for series in wanted:
            if series not in self._numbers:
                self._highest += 1
                self._remember(series, self._highest)
                new.append((self._highest, *series))
        return [self._numbers[series] for series in wanted]

    def _remember(self, series: Series, number: int) -> None:
        self._numbers[series] = number
        self._size += 200 + sum(sys.getsizeof(field) for field in series if field)


def delete(cursor: Connection, sequences: Collection[int]) -> None:
    for table, column in (("records", "segment"), ("segments", "sequence")):
        cursor.execute(f"DELETE FROM {table} WHERE {sql.among(column, sequences)}")


def _append(cursor: Connection, table: str, rows: Sequence[tuple[object, ...]]) -> None:
    if rows:
        with cursor.appender(table) as appender:
            appender.append_rows(rows)


def _insert_rows(cursor: Connection, parts: Sequence[_Rows]) -> None:
    """As arrays, which takes half the time of an appender."""
    if not parts:
        return
    rows = list(chain.from_iterable(part.rows for part in parts))
    place, series, time, params, value = (
        np.fromiter(map(itemgetter(column), rows), kind, len(rows))
        for column, kind in enumerate((np.int64, np.int64, np.int64, object, np.float64))
    )
    lengths = [len(part.rows) for part in parts]
    offsets = np.cumsum([0, *(len(part.numbers) for part in parts[:-1])])
    numbers = np.array(list(chain.from_iterable(part.numbers for part in parts)))
    _insert(
        cursor,
        segment=np.repeat([part.sequence for part in parts], lengths),
        place=place,
        series=numbers[series + np.repeat(offsets, lengths)],
        time=time,
        params=params,
        value=value,
    )


def _insert(cursor: Connection, **columns: NDArray[Any]) -> None:
    cursor.register("part", columns)
    cursor.execute("INSERT INTO records BY NAME FROM part")
    cursor.unregister("part")


def _insert_table(cursor: Connection, sequence: int, numbers: list[int], table: Table) -> None:
    with table.as_arrow() as stream:
        cursor.register("part", stream)
        cursor.execute(
            """INSERT INTO records
               SELECT ?, place, (?::BIGINT[])[series + 1], time, params, value FROM part""",
            [sequence, numbers],
        )
        cursor.unregister("part")
