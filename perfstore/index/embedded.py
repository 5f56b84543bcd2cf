"""The index in one DuckDB file, inside the store's own process."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb

from perflog.internal.errors import PerflogError, describe
from perflog.internal.query.filter import Filter
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore.database import Connection, connect, fetched
from perfstore.decoding.batch import Batch, Part
from perfstore.decoding.rows import Series, from_micros, unpack
from perfstore.index import IndexDamagedError, Indexed, IndexUnavailableError, Selection, sql
from perfstore.index.statistics import SCALE, summary_row

FORMAT = 1

_MEMORY = 300 << 20
#: What DuckDB needs for each value while it works out exact percentiles.
_BYTES_PER_VALUE = 28
_SERIES_COLUMNS = ", ".join(Series._fields)
_MAX_SEQUENCE = 2**63 - 1
_CACHED_SERIES_SIZE = 32 << 20

# The tables have no keys, because DuckDB holds a key's index in memory. Rows arrive nearly in
# order of segment and time, so DuckDB's zone maps do the same work.
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE format AS SELECT {FORMAT} AS version;
    CREATE TABLE segments (sequence BIGINT, digest TEXT, records BIGINT);
    CREATE TABLE series (series BIGINT, {", ".join(f"{name} TEXT" for name in Series._fields)});
    CREATE TABLE records (
        segment BIGINT, place BIGINT, series BIGINT, time BIGINT, params TEXT, value DOUBLE);
    COMMIT"""


class DuckDBIndex:
    """One process at a time can have it open. Queries never wait for a write."""

    def __init__(self, directory: Path, memory: int = _MEMORY) -> None:
        self._directory = directory
        self._memory = memory
        self._opening = threading.Lock()
        self._writing = threading.Lock()
        #: Held by the one summary that may take most of the memory.
        self._greedy = threading.Lock()
        self._database: Connection | None = None
        self._generation = ""
        self._closed = False
        self._series: _SeriesNumbers | None = None
        with self._cursor():
            pass

    def add(self, sequence: int, digest: str, batch: Batch) -> None:
        with self._transaction() as cursor:
            cursor.execute("SELECT digest FROM segments WHERE sequence = ?", [sequence])
            if known := cursor.fetchall():
                if known == [(digest,)]:
                    return
                _delete(cursor, [sequence])
            numbers = self._series = self._series or _SeriesNumbers(cursor)
            for part in batch.parts():
                _insert(cursor, sequence, numbers.of(part.series, cursor), part)
            with cursor.appender("segments") as segments:
                segments.append_row(sequence, digest, batch.records)

    def generation(self) -> str:
        if not self._directory.exists():  # DuckDB would go on using the deleted file.
            self.clear()
        with self._cursor():
            return self._generation

    def segments(self, first: int = 0, last: int | None = None) -> Iterator[Indexed]:
        text = "FROM segments WHERE sequence BETWEEN ? AND ? ORDER BY sequence"
        bounds: list[object] = [first, _MAX_SEQUENCE if last is None else last]
        return map(Indexed._make, self._rows(sql.Statement(text, bounds)))

    def recount(self) -> Iterator[tuple[int, int]]:
        # The hash makes DuckDB read every block, and so check it against its checksum.
        text = f"""
            SELECT segment, count(*), max(hash(place, time, params, value, {_SERIES_COLUMNS}))
            FROM records JOIN series USING (series) GROUP BY segment ORDER BY segment"""
        for sequence, count, _ in self._rows(sql.Statement(text, [])):
            yield sequence, count

    def remove(self, sequences: Collection[int]) -> None:
        if not sequences:
            return
        with self._transaction() as cursor:
            _delete(cursor, list(sequences))
            cursor.execute("DELETE FROM series WHERE series NOT IN (SELECT series FROM records)")
            self._series = None

    def clear(self) -> None:
        # A new file, because DuckDB never gives back the space inside an old one.
        with self._writing, self._opening, self._translating_errors():
            self._disconnect()
            with suppress(FileNotFoundError):
                shutil.rmtree(self._directory)

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        with closing(self._rows(sql.records(selection.as_filter(), slowest, limit))) as rows:
            for time, host, version, system, sub, subsub, metric, params, value, unit in rows:
                names = (host, version, system, sub, subsub, metric)
                yield Record(from_micros(time), *names, unpack(params), value, unit)

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> Generator[Row, None, None]:
        where = selection.as_filter()
        with self._cursor() as cursor:
            if not self._run_in_memory(cursor, where, sql.summary(where, by, step, large=False)):
                cursor.execute(*sql.summary(where, by, step, large=True))
            for *keys, count, scaled_sum, scaled_percentiles, maximum in fetched(cursor):
                percentiles = [scaled / SCALE for scaled in scaled_percentiles]
                yield summary_row(by, step, keys, count, scaled_sum, percentiles, maximum)

    def close(self) -> None:
        with self._writing, self._opening:
            self._closed = True
            self._disconnect()

    def _run_in_memory(self, cursor: Connection, where: Filter, summary: sql.Statement) -> bool:
        """Run `summary` if its values fit. DuckDB would thrash for long before it gave up."""
        room = self._memory // _BYTES_PER_VALUE
        [(values,)] = cursor.execute("SELECT count(*) FROM records").fetchall()
        if values > room:
            [(values,)] = cursor.execute(*sql.count(where)).fetchall()
        is_greedy = values > room // 8
        if values > room or (is_greedy and not self._greedy.acquire(blocking=False)):
            return False
        try:
            cursor.execute(*summary)
        except duckdb.OutOfMemoryException:  # Very many groups.
            return False
        finally:
            if is_greedy:
                self._greedy.release()
        return True

    def _rows(self, statement: sql.Statement) -> Generator[tuple[Any, ...], None, None]:
        with self._cursor() as cursor:
            yield from fetched(cursor.execute(*statement))

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._writing, self._cursor() as cursor:
            try:
                cursor.begin()
                yield cursor
                cursor.commit()
            except BaseException:
                self._series = None  # It may hold numbers that are now rolled back.
                raise

    @contextmanager
    def _cursor(self) -> Iterator[Connection]:
        with self._translating_errors():
            with self._opening:
                database = self._database = self._database or self._open()
                cursor = database.cursor()
            try:
                with cursor:
                    yield cursor
            except (duckdb.FatalException, duckdb.InternalException):
                # After a full disk, say, DuckDB refuses all work until it is opened again.
                with self._opening:
                    if self._database is database:
                        self._disconnect()
                raise

    def _open(self) -> Connection:
        if self._closed:
            raise IndexUnavailableError("the index is closed")
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = self._directory / "records.duckdb"
        database = connect(file, self._directory / "spill", self._memory)
        try:
            tables = database.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            if not tables:
                database.execute(_SCHEMA)
            elif ("format",) not in tables or database.sql("FROM format").fetchall() != [(FORMAT,)]:
                raise self._damaged("another version of perfstore wrote it")
        except BaseException:
            database.close()
            raise
        self._generation = os.urandom(8).hex()
        return database

    def _disconnect(self) -> None:
        database, self._database, self._series = self._database, None, None
        if database is not None:
            with suppress(duckdb.Error):
                database.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise IndexUnavailableError(f"the index cannot be used: {describe(error)}") from error
        except duckdb.Error as error:
            raise self._translate(error) from error

    def _translate(self, error: duckdb.Error) -> PerflogError:
        cause = str(error).partition("\n")[0]
        # DuckDB raises one IOException for a held lock, a damaged file and a full disk alike.
        if isinstance(error, duckdb.ResourceInUseException) or "set lock" in cause:
            return IndexUnavailableError(
                f"{self._directory} is in use by another process: stop that store, or ask it"
                " with --url"
            )
        if isinstance(error, duckdb.OutOfMemoryException):
            return IndexUnavailableError(
                "the index is short of memory: try again, or select fewer records"
            )
        signs = ("corrupt", "not a valid duckdb", "version number", "could not read enough")
        if isinstance(error, duckdb.SerializationException) or any(
            sign in cause.lower() for sign in signs
        ):
            return self._damaged(cause)
        return IndexUnavailableError(f"the index cannot be used: {cause}")

    def _damaged(self, cause: str) -> IndexDamagedError:
        return IndexDamagedError(
            f"the index in {self._directory} cannot be read ({cause}): run perfstore reindex"
        )


class _SeriesNumbers:
    """A cache of the numbers in the table `series`.

    A series that has left the cache gets a second number, since queries go by its fields.
    """

    def __init__(self, cursor: Connection) -> None:
        self._numbers: dict[Series, int] = {}
        self._size = 0
        self._highest = 0
        for number, *fields in fetched(cursor.execute("FROM series ORDER BY series DESC")):
            self._highest = max(self._highest, number)
            self._remember(Series(*fields), number)
            if self._size > _CACHED_SERIES_SIZE // 2:
                break

    def of(self, wanted: Sequence[Series], cursor: Connection) -> list[int]:
        if self._size > _CACHED_SERIES_SIZE:
            self._numbers, self._size = {}, 0
        if new := [series for series in dict.fromkeys(wanted) if series not in self._numbers]:
            with cursor.appender("series") as table:
                for series in new:
                    self._highest += 1
                    self._remember(series, self._highest)
                    table.append_row(self._highest, *series)
        return [self._numbers[series] for series in wanted]

    def _remember(self, series: Series, number: int) -> None:
        self._numbers[series] = number
        self._size += 200 + sum(50 + len(field) for field in series if field)


def _insert(cursor: Connection, sequence: int, numbers: list[int], part: Part) -> None:
    if isinstance(part.rows, list):
        with cursor.appender("records") as records:
            records.append_rows(
                (sequence, place, numbers[series], time, params, value)
                for place, series, time, params, value in part.rows
            )
        return
    with part.rows.as_arrow() as stream:
        cursor.register("part", stream)
        cursor.execute(
            """INSERT INTO records
               SELECT ?, place, (?::BIGINT[])[series + 1], time, params, value FROM part""",
            [sequence, numbers],
        )
        cursor.unregister("part")


def _delete(cursor: Connection, sequences: list[int]) -> None:
    bounds = [min(sequences), max(sequences), sequences]
    for table, column in (("records", "segment"), ("segments", "sequence")):
        cursor.execute(
            f"""DELETE FROM {table}
                WHERE {column} BETWEEN ? AND ? AND {column} IN (SELECT unnest(?::BIGINT[]))""",
            bounds,
        )
