"""The index in one DuckDB file, inside the store's own process."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from perflog.internal.errors import PerflogError, describe
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore import cancelling
from perfstore.database import Connection, connect, empty, fetched
from perfstore.decoding.rows import Series, from_micros, unpack
from perfstore.index import (
    Decoded,
    Extent,
    IndexDamagedError,
    Indexed,
    IndexUnavailableError,
    Selection,
    ShortOfMemoryError,
    sql,
)
from perfstore.index.columns import Columns
from perfstore.index.extract import Extract, extract
from perfstore.index.inserting import Inserter, Run, delete
from perfstore.index.statistics import SCALE, summary_row

FORMAT = 1

MEMORY = 300 << 20

FILE = "records.duckdb"
#: What DuckDB needs for each value while it works out exact percentiles.
_BYTES_PER_VALUE = 28
_SERIES_COLUMNS = ", ".join(Series._fields)
_MAX_SEQUENCE = 2**63 - 1

# The tables have no keys, because DuckDB holds a key's index in memory. Rows arrive nearly in
# order of segment and time, so DuckDB's zone maps do the same work.
SCHEMA = f"""
    BEGIN;
    CREATE TABLE format AS SELECT {FORMAT} AS version;
    CREATE TABLE segments (sequence BIGINT, digest TEXT, records BIGINT);
    CREATE TABLE series (series BIGINT, {", ".join(f"{name} TEXT" for name in Series._fields)});
    CREATE TABLE records (
        segment BIGINT, place BIGINT, series BIGINT, time BIGINT, params TEXT, value DOUBLE);
    COMMIT"""


class DuckDBIndex:
    """One process at a time can have it open. Queries never wait for a write."""

    def __init__(self, directory: Path, memory: int = MEMORY) -> None:
        self._directory = directory
        self._memory = memory
        self._opening = threading.Lock()
        self._writing = threading.Lock()
        #: Held by the one summary that may take most of the memory.
        self._greedy = threading.Lock()
        self._stopping = cancelling.Cancellation()
        self._database: Connection | None = None
        self._generation = ""
        self._closed = False
        self._inserter: Inserter | None = None
        with self._cursor():
            pass

    def add(self, segments: Sequence[Decoded]) -> None:
        with self._inserting() as (inserter, cursor):
            inserter.add(cursor, segments)

    def add_columns(self, runs: Sequence[Run]) -> None:
        """Add records that belong to no segment."""
        with self._inserting() as (inserter, cursor):
            inserter.add_runs(cursor, runs)

    @contextmanager
    def extract(self, sequences: Sequence[int]) -> Iterator[Extract]:
        """The records of those of these segments that the index has."""
        with self._reading() as cursor:
            yield extract(cursor, sequences)

    def generation(self) -> str:
        # DuckDB would go on using a deleted file.
        if self._database and not (self._directory / FILE).exists():
            self.clear()
        with self._cursor():
            return self._generation

    def segments(self, first: int = 0, last: int | None = None) -> Iterator[Indexed]:
        text = "FROM segments WHERE sequence BETWEEN ? AND ? ORDER BY sequence"
        bounds: list[object] = [first, _MAX_SEQUENCE if last is None else last]
        return map(Indexed._make, self._rows(sql.Statement(text, bounds)))

    def tally(self) -> Extent:
        text = "SELECT count(*), max(sequence) FROM segments"
        [figures] = self._rows(sql.Statement(text, []))
        return Extent._make(figure or 0 for figure in figures)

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
            delete(cursor, sequences)
            cursor.execute("DELETE FROM series WHERE series NOT IN (SELECT series FROM records)")
            self._inserter = None

    def clear(self) -> None:
        # A new file, because DuckDB never gives back the space inside an old one.
        with self._writing, self._opening, self._translating_errors():
            self._disconnect()
            empty(self._directory)

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        with closing(self._rows(sql.records(selection, slowest, limit))) as rows:
            for time, host, version, system, sub, subsub, metric, params, value, unit in rows:
                names = (host, version, system, sub, subsub, metric)
                yield Record(from_micros(time), *names, unpack(params), value, unit)

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        # Sorting texts, and making one for each record's host and metric, would double the cost.
        with self._reading() as cursor:
            found: Any = cursor.execute(
                *sql.columns(selection, limit, ends, latest=False)
            ).fetchnumpy()
            if len(found["time"]) == limit:
                found = cursor.execute(
                    *sql.columns(selection, limit, ends, latest=True)
                ).fetchnumpy()
            names: Any = cursor.execute(f"""
                SELECT series, coalesce(host, '') AS host, metric FROM series
                WHERE {sql.among("series", np.unique(found["series"]).tolist())} ORDER BY series
                """).fetchnumpy()
        order = np.lexsort((found["place"], found["segment"], found["time"]))
        # Retention may have removed a series, with its records, between the two queries.
        order = order[np.isin(found["series"], names["series"])[order]]
        series = np.searchsorted(names["series"], found["series"][order])
        time, value, packed = (found[name][order] for name in ("time", "value", "params"))
        return Columns(time, value, names["host"][series], names["metric"][series], packed)

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> Generator[Row, None, None]:
        quick = sql.summary(selection, by, step, large=False)
        with self._reading() as cursor:
            if not self._run_in_memory(cursor, selection, quick):
                cursor.execute(*sql.summary(selection, by, step, large=True))
            for *keys, count, scaled_sum, scaled_percentiles, maximum in fetched(cursor):
                percentiles = [scaled / SCALE for scaled in scaled_percentiles]
                yield summary_row(by, step, keys, count, scaled_sum, percentiles, maximum)

    def interrupt(self) -> None:
        self._stopping.cancel()

    def close(self) -> None:
        with self._writing, self._opening:
            self._closed = True
            self._disconnect()

    def _run_in_memory(
        self, cursor: Connection, selection: Selection, summary: sql.Statement
    ) -> bool:
        """Run `summary` if its values fit. DuckDB would thrash for long before it gave up."""
        room = self._memory // _BYTES_PER_VALUE
        [(values,)] = cursor.execute("SELECT count(*) FROM records").fetchall()
        if values > room:
            [(values,)] = cursor.execute(*sql.count(selection)).fetchall()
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
        with self._reading() as cursor:
            yield from fetched(cursor.execute(*statement))

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with (
            self._cursor() as cursor,
            self._stopping.interrupting(cursor.interrupt),
            cancelling.current().interrupting(cursor.interrupt),
        ):
            yield cursor

    @contextmanager
    def _inserting(self) -> Iterator[tuple[Inserter, Connection]]:
        with self._transaction() as cursor:
            self._inserter = self._inserter or Inserter(cursor)
            yield self._inserter, cursor

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._writing, self._cursor() as cursor:
            try:
                cursor.begin()
                yield cursor
                cursor.commit()
            except BaseException:
                self._inserter = None  # It may hold numbers that are now rolled back.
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
        spill = self._directory / "spill"
        database = connect(self._directory / FILE, spill, self._memory)
        try:
            # This process now holds the file's lock, so any spill is that of one that was killed.
            shutil.rmtree(spill, ignore_errors=True)
            tables = database.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            if not tables:
                database.execute(SCHEMA)
            elif ("format",) not in tables or database.sql("FROM format").fetchall() != [(FORMAT,)]:
                raise self._damaged("another version of perfstore wrote it")
        except BaseException:
            database.close()
            raise
        self._generation = os.urandom(8).hex()
        return database

    def _disconnect(self) -> None:
        database, self._database, self._inserter = self._database, None, None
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
        # DuckDB has no error types for a held lock or a damaged file, so its words must tell.
        # What it quotes is a path or a caller's text, which must not get the index deleted.
        words = re.sub(r"""(["']).*\1""", "", cause).lower()
        if isinstance(error, duckdb.ResourceInUseException) or "set lock" in words:
            return IndexUnavailableError(
                f"{self._directory} is in use by another process: stop that store, or ask it"
                " with --url"
            )
        if isinstance(error, duckdb.OutOfMemoryException):
            return ShortOfMemoryError(
                "the index is short of memory or spill space: try again, or select fewer records"
            )
        signs = ("corrupt", "not a valid duckdb", "version number", "could not read enough")
        if isinstance(error, duckdb.SerializationException) or any(sign in words for sign in signs):
            return self._damaged(cause)
        return IndexUnavailableError(f"the index cannot be used: {cause}")

    def _damaged(self, cause: str) -> IndexDamagedError:
        return IndexDamagedError(
            f"the index in {self._directory} cannot be read ({cause}): run perfstore reindex"
        )
