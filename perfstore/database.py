"""Opening DuckDB so that it keeps to its memory, and opens no other file and no connection."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from perfstore import cancelling

Connection = duckdb.DuckDBPyConnection

# Each thread needs tens of megabytes to sort or group, so the memory limit bounds their number.
_MAX_THREADS = 4
_THREAD_MEMORY = 48 << 20
#: Spill takes at most this, and at most half of the disk's free space, which uploads need.
MAX_SPILL = 16 << 30


def connect(
    file: Path | None, spill: Path, memory: int, *, threads: int = _MAX_THREADS, writes: str = ""
) -> Connection:
    """Open `file`, or a database in memory. What does not fit in `memory` bytes goes to `spill`.

    `writes` is the one other file that a statement may name.
    """
    max_spill = min(MAX_SPILL, shutil.disk_usage(spill.parent).free // 2)
    connection = duckdb.connect(
        ":memory:" if file is None else str(file),
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{memory}B",
            "temp_directory": str(spill),
            "max_temp_directory_size": f"{max_spill}B",
            "threads": min(threads, os.cpu_count() or 1, max(1, memory // _THREAD_MEMORY)),
        },
    )
    if writes:
        connection.execute("SET allowed_paths = ?", [[writes]])
    connection.execute("SET enable_external_access = false")
    return connection


def empty(directory: Path) -> None:
    """Delete a database's files. Its directory stays, since it may be a link or a mount point."""
    for path in directory.glob("*.duckdb*"):
        path.unlink()
    shutil.rmtree(directory / "spill", ignore_errors=True)


def spill_path(scratch: Path | None) -> Path:
    """A name for a directory that DuckDB makes if it has to, and removes again."""
    return Path(scratch or tempfile.gettempdir(), f"spill-{os.urandom(16).hex()}")


def fetched(result: Connection) -> Iterator[tuple[Any, ...]]:
    """The rows of a query, fetched a few at a time, since each can be as long as a line."""
    while rows := result.fetchmany(128):
        cancelling.check()
        yield from rows
