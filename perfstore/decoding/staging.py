"""The databases in which decoded lines wait for the index."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from perfstore.database import Connection, connect, spill_path

_MEMORY = 192 << 20
_MEMORY_ASIDE = 10 << 20
_SPARES = 2


class _Opened(NamedTuple):
    database: Connection
    scratch: Path | None
    spill: Path


# A large upload is many batches that wait for one commit. Only one waits in memory.
_place_in_memory = threading.Lock()

# Opening a database takes as long as reading 10,000 lines, so some are kept for later segments.
_spare: list[_Opened] = []


class Staging:
    """A database for one batch. What does not fit in memory goes to the directory `scratch`."""

    def __init__(self, scratch: Path | None) -> None:
        self._opened = _take_spare(scratch) or _open(scratch)
        self.database = self._opened.database
        self._in_memory = False

    def settle(self) -> None:
        """Wait in memory if no other batch does, and otherwise on the disk."""
        self._in_memory = _place_in_memory.acquire(blocking=False)
        if not self._in_memory:
            with suppress(duckdb.Error):  # With no room on the disk, it stays where it is.
                self.database.execute(f"SET memory_limit = '{_MEMORY_ASIDE}B'")

    def close(self) -> None:
        try:
            if len(_spare) < _SPARES and self._emptied():
                _spare.append(self._opened)
            else:
                self.database.close()
        finally:
            if self._in_memory:
                _place_in_memory.release()

    def _emptied(self) -> bool:
        try:
            tables = self.database.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            for (name,) in tables:
                self.database.execute(f"DROP TABLE {name}")
            if not self._in_memory:
                self.database.execute(f"SET memory_limit = '{_MEMORY}B'")
        except duckdb.Error:
            return False
        return not self._opened.spill.exists()  # Only closing removes it.


def _take_spare(scratch: Path | None) -> _Opened | None:
    try:
        spare = _spare.pop()
    except IndexError:
        return None
    if spare.scratch == scratch:
        return spare
    spare.database.close()
    return None


def _open(scratch: Path | None) -> _Opened:
    spill = spill_path(scratch)
    return _Opened(connect(None, spill, _MEMORY, threads=1), scratch, spill)
