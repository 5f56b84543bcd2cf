"""Writing to the embedded index's tables, inside a transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfstore.database import Connection, fetched
from perfstore.decoding.rows import Series
from perfstore.decoding.vectorised import Table
from perfstore.index import Decoded, sql

CACHED_SERIES_SIZE = 32 << 20


class Run(NamedTuple):
    """Records that differ only in their times, which are in microseconds, and their values."""

    series: Series
    params: str
    times: NDArray[np.int64]
    values: NDArray[np.float64]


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
        tables: list[tuple[int, list[int], Table]] = []

        def rows() -> Iterator[tuple[object, ...]]:
            for sequence, _, batch in new:
                for part in batch.parts():
                    numbers = self._numbered(part.series, new_series)
                    if isinstance(part.rows, list):
                        for place, series, time, params, value in part.rows:
                            yield sequence, place, numbers[series], time, params, value
                    else:
                        tables.append((sequence, numbers, part.rows))

        with cursor.appender("records") as records:
            records.append_rows(rows())
        for sequence, numbers, table in tables:
            _insert_table(cursor, sequence, numbers, table)
        _append(cursor, "series", new_series)
        _append(cursor, "segments", [(*segment[:2], segment.batch.records) for segment in new])

    def add_runs(self, cursor: Connection, runs: Sequence[Run]) -> None:
        new_series: list[tuple[object, ...]] = []
        numbers = self._numbered([run.series for run in runs], new_series)
        _append(cursor, "series", new_series)
        columns = {
            "run": np.repeat(np.arange(1, len(runs) + 1), [len(run.times) for run in runs]),
            "time": np.concatenate([run.times for run in runs]),
            "value": np.concatenate([run.values for run in runs]),
        }
        cursor.register("runs", columns)
        cursor.execute(
            """INSERT INTO records
               SELECT 0, 0, (?::BIGINT[])[run], time, (?::TEXT[])[run], value FROM runs""",
            [numbers, [run.params for run in runs]],
        )
        cursor.unregister("runs")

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
        self._size += 200 + sum(50 + len(field) for field in series if field)


def delete(cursor: Connection, sequences: Collection[int]) -> None:
    for table, column in (("records", "segment"), ("segments", "sequence")):
        cursor.execute(f"DELETE FROM {table} WHERE {sql.among(column, sequences)}")


def _append(cursor: Connection, table: str, rows: Sequence[tuple[object, ...]]) -> None:
    if rows:
        with cursor.appender(table) as appender:
            appender.append_rows(rows)


def _insert_table(cursor: Connection, sequence: int, numbers: list[int], table: Table) -> None:
    with table.as_arrow() as stream:
        cursor.register("part", stream)
        cursor.execute(
            """INSERT INTO records
               SELECT ?, place, (?::BIGINT[])[series + 1], time, params, value FROM part""",
            [sequence, numbers],
        )
        cursor.unregister("part")
