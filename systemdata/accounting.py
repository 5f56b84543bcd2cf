"""Reading A-REX's accounting database, without writing to it or holding A-REX up.

The database also holds DNs, VOs, job names, URLs and client addresses. No query returns them.
"""

from __future__ import annotations

import json
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from systemdata.probe import Context, NoDataError, ProbeError

Result = TypeVar("Result")

# ARC 7's name comes first, because an upgrade leaves ARC 6's file beside it.
_FILE_NAMES = ("accounting_v2.db", "accounting.db")
_SCHEMA_VERSIONS = ("1", "2")
_LOCK_WAIT_SECONDS = 2
_TRANSFER_KINDS = {10: "download", 11: "cache", 20: "upload"}

_IN_PROGRESS = "StatusID = (SELECT ID FROM Status WHERE Name = 'in-progress')"
_JOB = """
    SELECT JobID, LocalJobID,
        (SELECT InfoValue FROM JobExtraInfo WHERE RecordID = :id AND +InfoKey = 'lrms'),
        (SELECT Name FROM Queues WHERE ID = QueueID),
        (SELECT Name FROM Status WHERE ID = StatusID),
        SubmitTime, EndTime
    FROM AAR WHERE RecordID = :id
"""
# When a resumed job ends, A-REX stores its earlier events and transfers a second time.
_EVENTS = "SELECT DISTINCT EventKey, EventTime FROM JobEvents WHERE RecordID = :id"
_TRANSFERS = """
    SELECT TransferType, count(*), total(FileSize)
    FROM (SELECT DISTINCT * FROM DataTransfers WHERE RecordID = :id) GROUP BY TransferType
"""


class Job(NamedTuple):
    """One row of the database. A text that the row lacks is empty."""

    jobid: str
    localid: str
    lrms: str
    queue: str
    status: str
    #: Unix times, unless the row is damaged.
    accepted: int
    ended: int
    #: Each state or batch system event, with its unmarked local time.
    events: list[tuple[str, str]]
    #: The files and the bytes of each kind of transfer.
    transfers: dict[str, tuple[int, float]]


class Database:
    """An open database. Each statement locks it only while it runs, which is a few milliseconds."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The statements in this block see one state of the database. Keep it short."""
        self._connection.execute("BEGIN")
        with self._connection:
            yield

    def schema_version(self) -> str:
        return str(self._value("SELECT KeyValue FROM DBConfig WHERE KeyName = 'DBSCHEMA_VERSION'"))

    def newest_row(self) -> int:
        """A-REX numbers a job's row when it accepts the job, and never uses a number again."""
        return int(self._value("SELECT max(RecordID) FROM AAR") or 0)

    def jobid(self, row: int) -> str:
        return str(self._value("SELECT JobID FROM AAR WHERE RecordID = ?", row) or "")

    def rows_in_progress(self) -> list[int]:
        return self._rows(_IN_PROGRESS)

    def rows_after(self, row: int, ended_after: float) -> list[int]:
        # The plus keeps SQLite from choosing the index of end times.
        return self._rows("RecordID > ? AND +EndTime > ?", row, ended_after)

    def rows_ended_after(self, unix_time: float) -> list[int]:
        return self._rows("EndTime > ?", unix_time)

    def job(self, row: int) -> Job | None:
        """The job in `row`, or `None` if that was deleted."""
        with self.snapshot():
            found, events, transfers = (
                self._connection.execute(query, {"id": row}).fetchall()
                for query in (_JOB, _EVENTS, _TRANSFERS)
            )
        if not found:
            return None
        # A-REX percent-encodes quotes and control characters.
        jobid, localid, lrms, queue, status = (unquote(str(text or "")) for text in found[0][:5])
        accepted, ended = found[0][5:]
        return Job(
            *(jobid, localid, lrms, queue, status, accepted, ended),
            [(str(key), str(time)) for key, time in events],
            {_TRANSFER_KINDS[k]: (n, size) for k, n, size in transfers if k in _TRANSFER_KINDS},
        )

    def _rows(self, condition: str, *arguments: object) -> list[int]:
        # One text crosses into Python several times faster than a row for each job.
        listed = self._value(
            f"SELECT group_concat(RecordID) FROM AAR WHERE {condition}", *arguments
        )
        return list(json.loads(f"[{listed or ''}]"))

    def _value(self, query: str, *arguments: object) -> Any:
        rows = self._connection.execute(query, arguments).fetchall()
        return rows[0][0] if rows else None


def read_database(context: Context, controldir: Path, read: Callable[[Database], Result]) -> Result:
    """Return what `read` makes of the database. It may be called twice."""
    path = _find(controldir)
    # An ordinary reader of a database in WAL mode creates two files beside it. While those do not
    # exist nobody has the database open, so it is read without them, and again if it changed.
    if (before := _closed_version(path)) is not None:
        with suppress(ProbeError):
            result = _read(context, path, "immutable=1", read)
            if _closed_version(path) == before:
                return result
    return _read(context, path, "mode=ro", read)


def _find(controldir: Path) -> Path:
    for name in _FILE_NAMES:
        path = controldir.absolute() / "accounting" / name
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise ProbeError(f"{path} is not a regular file")
            return path
    raise NoDataError(
        "there is no accounting database; ARC 6.4 and later make one at the first job"
    )


def _closed_version(path: Path) -> tuple[int, int, int] | None:
    """What changes with any write, if the database is in WAL mode and nobody has it open."""
    with path.open("rb") as file:
        is_wal = file.read(20)[18:] == b"\2\2"  # The header's read and write versions.
        if not is_wal or os.path.exists(f"{path.resolve()}-wal"):
            return None
        status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read(context: Context, path: Path, option: str, read: Callable[[Database], Result]) -> Result:
    uri, wait = f"{path.as_uri()}?{option}", min(_LOCK_WAIT_SECONDS, context.time_left())
    try:
        with closing(sqlite3.connect(uri, timeout=wait, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            database = Database(connection)
            if (version := database.schema_version()) not in _SCHEMA_VERSIONS:
                raise ProbeError(f"{path} has the unknown schema {version}; upgrade arc-perflog")
            return read(database)
    except sqlite3.Error as error:
        raise ProbeError(f"cannot read {path}: {error}") from None
