"""Reading A-REX's accounting database, without writing to it or locking it.

The database also holds DNs, VOs, job names, URLs and client addresses. No query returns them.
"""

from __future__ import annotations

import json
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from systemdata.probe import Context, NoDataError, ProbeError
from systemdata.unlocked import UnlockedReader

# ARC 7's name comes first, because an upgrade leaves ARC 6's file beside it.
_FILE_NAMES = ("accounting_v2.db", "accounting.db")
_SCHEMA_VERSIONS = ("1", "2")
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
    """An open database. A-REX may write between any two calls."""

    def __init__(self, reader: UnlockedReader) -> None:
        self._reader = reader

    def schema_version(self) -> str:
        return str(self._value("SELECT KeyValue FROM DBConfig WHERE KeyName = 'DBSCHEMA_VERSION'"))

    def newest_row(self) -> int:
        """A-REX numbers a job's row when it accepts the job, and never uses a number again."""
        return int(self._value("SELECT max(RecordID) FROM AAR") or 0)

    def jobid(self, row: int) -> str:
        return str(self._value("SELECT JobID FROM AAR WHERE RecordID = :row", row=row) or "")

    def rows_in_progress(self) -> list[int]:
        return self._rows(_IN_PROGRESS)

    def rows_after(self, row: int, ended_after: float) -> list[int]:
        # The plus keeps SQLite from choosing the index of end times.
        return self._rows("RecordID > :row AND +EndTime > :end", row=row, end=ended_after)

    def rows_ended_after(self, unix_time: float) -> list[int]:
        return self._rows("EndTime > :end", end=unix_time)

    def job(self, row: int) -> Job | None:
        """The job in `row`, or `None` if that was deleted."""
        found, events, transfers = (
            [tuple(columns.values()) for columns in rows]
            for rows in self._reader.query((_JOB, _EVENTS, _TRANSFERS), {"id": row})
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

    def _rows(self, condition: str, **arguments: object) -> list[int]:
        # One text crosses into Python several times faster than a row for each job.
        query = f"SELECT group_concat(RecordID) FROM AAR WHERE {condition}"
        return list(json.loads(f"[{self._value(query, **arguments) or ''}]"))

    def _value(self, query: str, **arguments: object) -> Any:
        (rows,) = self._reader.query([query], arguments)
        return next(iter(rows[0].values())) if rows else None


@contextmanager
def open_database(context: Context, controldir: Path) -> Iterator[Database]:
    path = _find(controldir)
    try:
        with closing(UnlockedReader(context, path)) as reader:
            database = Database(reader)
            if (version := database.schema_version()) not in _SCHEMA_VERSIONS:
                raise ProbeError(f"{path} has the unknown schema {version}; upgrade arc-perflog")
            yield database
    except sqlite3.Error as error:
        raise ProbeError(f"cannot read {path}: {error}") from None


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
