"""The in-memory database in which decoded lines wait for the index, and queries work."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import duckdb

from perfstore.database import Connection, connect, spill_path

#: Enough for the two largest segments at once. Anything more spills to disk.
MAX_MEMORY = 256 << 20


@contextmanager
def staging_schema(scratch: Path | None) -> Iterator[tuple[Connection, str]]:
    """The database, and a schema for one batch's tables. Spill goes to the directory `scratch`."""
    schema = f"batch_{os.urandom(8).hex()}"
    with _database(scratch).cursor() as database:
        database.execute(f"CREATE SCHEMA {schema}")
        try:
            yield database, schema
        finally:
            try:
                database.execute(f"DROP SCHEMA {schema} CASCADE")
            except duckdb.Error:  # The database is broken, so the next batch opens a new one.
                _database.cache_clear()


@lru_cache(maxsize=1)
def _database(scratch: Path | None) -> Connection:
    """All batches share one database, since opening one takes as long as reading 10,000 lines."""
    return connect(None, spill_path(scratch), MAX_MEMORY, threads=1)
