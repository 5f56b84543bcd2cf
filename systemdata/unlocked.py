"""Querying an SQLite database that another program writes, without taking any lock.

A-REX sends `BEGIN; INSERT ...; COMMIT;` as one text, and all of it again if the database is busy.
The second BEGIN then fails, and nothing that it writes from then on is ever committed. So it must
never meet a lock of ours. Even in WAL mode an ordinary reader takes the write lock now and then,
and makes files beside the database.

Instead we note the state of the files, query, and look again. If they changed meanwhile the answer
may be torn, and is thrown away. https://sqlite.org/fileformat2.html and walformat.html describe
the headers that are read here.
"""

from __future__ import annotations

import os
import sqlite3
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from perflog.internal.files.directory import closing_descriptor
from systemdata.probe import Context, ProbeError

Rows = list[dict[str, Any]]

# How long one query may keep meeting writes. A commit takes some milliseconds.
_PATIENCE_SECONDS = 5.0
_PAUSE_SECONDS = 0.001

_HEADER_BYTES = 100
_WAL_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
#: In the -shm file: the last frame of the log that a checkpoint has begun to copy.
_CHECKPOINT_MARK = slice(128, 132)


class _Version(NamedTuple):
    """What differs once anything has been written to the main file."""

    #: Its inode, size and time.
    status: tuple[int, int, int]
    #: With a rollback journal, a commit first writes the change counter in here.
    header: bytes
    #: In WAL mode only a checkpoint writes. It first sets its mark, and the log's header changes
    #: when the log starts again. Commits that only lengthen the log do not disturb us.
    wal_header: bytes
    checkpoint: bytes


class UnlockedReader:
    """A reader that the database's writers cannot notice. Close it after use."""

    def __init__(self, context: Context, path: Path) -> None:
        self._context, self._path = context, path.resolve()
        self._connection: sqlite3.Connection | None = None
        self._opened_at: _Version | None = None

    def query(self, statements: Sequence[str], arguments: Mapping[str, object]) -> list[Rows]:
        """Each statement's rows, all from one committed state, and no older one than last time.

        Keep the statements short: they have to fit between two writes.
        """
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            self._context.time_left()
            try:
                if connection := self._connection or self._open():
                    found = [list(map(dict, connection.execute(s, arguments))) for s in statements]
                    if self._version() == self._opened_at:
                        return found
            except (sqlite3.Error, UnicodeDecodeError):  # The error's text can be torn too.
                if self._version() == self._opened_at:
                    raise
            self.close()
            time.sleep(_PAUSE_SECONDS)
        raise ProbeError(
            f"a write to {self._path} does not end; is A-REX stopped or its disk slow?"
        )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _open(self) -> sqlite3.Connection | None:
        # The order matters. A commit that had begun before the version was taken has either ended
        # by the next line, or shows there: SQLite fills in the first byte of its journal before it
        # touches the main file, and removes the journal last.
        self._opened_at = version = self._version()
        if self._start_of("-journal", 1).strip(b"\0"):
            return None
        if version.wal_header:
            self._connection = _connect_with_log(self._path, version.wal_header)
        else:
            self._connection = sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        self._connection.row_factory = sqlite3.Row
        return self._connection

    def _version(self) -> _Version:
        status = self._path.stat()
        return _Version(
            (status.st_ino, status.st_size, status.st_mtime_ns),
            self._start_of("", _HEADER_BYTES),
            self._start_of("-wal", _WAL_HEADER_BYTES),
            self._start_of("-shm", _CHECKPOINT_MARK.stop)[_CHECKPOINT_MARK],
        )

    def _start_of(self, suffix: str, size: int) -> bytes:
        path, flags = f"{self._path}{suffix}", os.O_RDONLY | os.O_NONBLOCK
        with suppress(FileNotFoundError), closing_descriptor(os.open(path, flags)) as descriptor:
            return os.read(descriptor, size)
        return b""


def _connect_with_log(path: Path, wal_header: bytes) -> sqlite3.Connection:
    """Connect to the main file together with a private copy of its write-ahead log.

    The latest commits are only in the log, which `immutable=1` ignores. SQLite looks for the log
    beside the main file, after resolving links, and the main file is too large to copy. So SQLite
    opens an empty stand-in beside our copy, and that descriptor is then pointed at the real file,
    read-only. `unix-none` takes no locks, and exclusive mode needs no -shm file.
    """
    with tempfile.TemporaryDirectory(prefix="systemdata-") as directory:
        stand_in = Path(directory, "stand-in")
        stand_in.touch()
        # If the log has just gone, the version will show that.
        with suppress(FileNotFoundError), open(f"{path}-wal", "rb") as log:
            _copy_log(log, Path(f"{stand_in}-wal"), wal_header)
        connection = sqlite3.connect(f"{stand_in.as_uri()}?mode=ro&vfs=unix-none", uri=True)
        try:
            with path.open("rb") as real:
                os.dup2(real.fileno(), _descriptor_of(stand_in), inheritable=False)
            # The last of these opens the copy, which then needs no name.
            connection.executescript(
                "PRAGMA locking_mode = exclusive; PRAGMA synchronous = off; PRAGMA schema_version"
            )
        except BaseException:
            connection.close()
            raise
    return connection


def _copy_log(log: IO[bytes], target: Path, header: bytes) -> None:
    """Copy the frames that have the header's salt. A log never shrinks, so old ones may follow."""
    page_bytes, salt = min(int.from_bytes(header[8:12], "big"), 2**16), header[16:24]
    with target.open("wb") as copy:
        copy.write(log.read(_WAL_HEADER_BYTES))
        while (frame := log.read(_FRAME_HEADER_BYTES + page_bytes)) and frame[8:16] == salt:
            copy.write(frame)


def _descriptor_of(path: Path) -> int:
    wanted = path.stat()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), wanted):
                return descriptor
    raise ProbeError(f"SQLite {sqlite3.sqlite_version} did not open the file that it was given")
