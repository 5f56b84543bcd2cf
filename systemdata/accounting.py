"""Reading A-REX's accounting database, without writing to it or locking it.

The database also holds DNs, job names, URLs and client addresses. None of them leaves this module.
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

from systemdata.details import node_of, storage_of, word_of
from systemdata.probe import Context, NoDataError, ProbeError
from systemdata.unlocked import UnlockedReader

# ARC 7's and ARC 6's. An upgrade or a downgrade leaves the other one lying.
_FILE_NAMES = ("accounting_v2.db", "accounting.db")
_SCHEMA_VERSIONS = ("1", "2")
_TRANSFER_KINDS = {10: "download", 11: "cache", 20: "upload"}
# A query has to fit between two of A-REX's writes. This many rows take about a millisecond.
_ROWS_AT_A_TIME = 5000

# A plus keeps SQLite from choosing the index of that column.
_IN_PROGRESS = f"""
    SELECT group_concat(RecordID) FROM (
        SELECT RecordID FROM AAR
        WHERE StatusID = (SELECT ID FROM Status WHERE Name = 'in-progress') AND RecordID > :after
        ORDER BY RecordID LIMIT {_ROWS_AT_A_TIME})
"""
_JOB = """
    SELECT *,
        (SELECT Name FROM Queues WHERE ID = QueueID) AS queue,
        (SELECT Name FROM Status WHERE ID = StatusID) AS status,
        (SELECT InfoValue FROM JobExtraInfo WHERE RecordID = :id AND +InfoKey = 'lrms') AS lrms,
        (SELECT InfoValue FROM JobExtraInfo WHERE RecordID = :id AND +InfoKey = 'nodenames'
            ORDER BY rowid DESC) AS nodes
    FROM AAR WHERE RecordID = :id
"""
# When a resumed job ends, A-REX stores its earlier events and transfers a second time.
_EVENTS = """
    SELECT EventKey, EventTime, min(rowid) AS number FROM JobEvents WHERE RecordID = :id
    GROUP BY +EventKey, EventTime
"""
_TRANSFERS = "SELECT DISTINCT * FROM DataTransfers WHERE RecordID = :id"


class Transfer(NamedTuple):
    """One file that was staged. A transfer that failed has no row."""

    #: `download`, `cache` or `upload`.
    kind: str
    storage: str
    size: int
    seconds: int
    ended: int


class Job(NamedTuple):
    """One row of the database. A text that the row lacks is empty."""

    jobid: str
    localid: str
    lrms: str
    queue: str
    status: str
    node: str
    vo: str
    exitcode: int | None
    #: Unix times, unless the row is damaged.
    accepted: int
    ended: int
    #: Each state or batch system event, with its unmarked local time, and its number.
    events: dict[tuple[str, str], int]
    transfers: list[Transfer]

    @property
    def was_submitted(self) -> bool:
        return any(key == "INLRMS" for key, _ in self.events)

    @property
    def ran(self) -> bool:
        return bool(self.node) or any(key == "LRMSSTART" for key, _ in self.events)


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

    def newest_event(self) -> int:
        """Events are numbered too, in the order in which A-REX stores them."""
        return int(self._value("SELECT max(rowid) FROM JobEvents") or 0)

    def rows_in_progress(self) -> list[int]:
        rows: list[int] = []
        while more := self._numbers(_IN_PROGRESS, after=max(rows, default=0)):
            rows += more
        return rows

    def rows_ended(self, after: int, last: int, since: float) -> list[int]:
        """Of the rows in that range, those whose end is later than the Unix time `since`."""
        return self._scan("AAR", after, last, "+EndTime > :since", since=since)

    def first_row_ended(self, since: float) -> int | None:
        row = self._value("SELECT min(+RecordID) FROM AAR WHERE EndTime > :since", since=since)
        return None if row is None else int(row)

    def rows_finished(self, after: int, last: int) -> list[int]:
        """The rows that have a FINISHED among the events in that range."""
        return self._scan("JobEvents", after, last, "+EventKey = 'FINISHED'")

    def job(self, row: int, with_vo: bool) -> Job | None:
        """The job in `row`, or `None` if that was deleted."""
        found, events, transfers = self._reader.query((_JOB, _EVENTS, _TRANSFERS), {"id": row})
        if not found:
            return None
        job, vo = found[0], None
        if with_vo:
            vo = self._value("SELECT Name FROM WLCGVOs WHERE ID = :id", id=job["VOID"])
        return Job(
            jobid=_text(job["JobID"]),
            localid=word_of(_text(job["LocalJobID"])),
            lrms=word_of(_text(job["lrms"])),
            queue=_text(job["queue"]),
            status=_text(job["status"]),
            node=node_of(_text(job["nodes"])),
            vo=word_of(_text(vo)),
            exitcode=_number(job.get("ExitCode")),
            accepted=job["SubmitTime"],
            ended=job["EndTime"],
            events={(str(e["EventKey"]), str(e["EventTime"])): e["number"] for e in events},
            transfers=[_transfer(t) for t in transfers if t["TransferType"] in _TRANSFER_KINDS],
        )

    def _scan(self, table: str, after: int, last: int, where: str, **given: object) -> list[int]:
        query = f"""
            SELECT group_concat(RecordID) FROM {table}
            WHERE rowid > :after AND rowid <= :last AND {where}
        """
        rows = []
        for start in range(after, last, _ROWS_AT_A_TIME):
            end = min(start + _ROWS_AT_A_TIME, last)
            rows += self._numbers(query, after=start, last=end, **given)
        return rows

    def _numbers(self, query: str, **arguments: object) -> list[int]:
        # One text crosses into Python several times faster than a row for each job.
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
    """The database that was written last."""
    written: dict[Path, float] = {}
    for name in _FILE_NAMES:
        path = controldir.absolute() / "accounting" / name
        with suppress(FileNotFoundError):
            if not stat.S_ISREG((status := path.stat()).st_mode):
                raise ProbeError(f"{path} is not a regular file")
            written[path] = status.st_mtime
            written[path] = max(status.st_mtime, Path(f"{path.resolve()}-wal").stat().st_mtime)
    if not written:
        raise NoDataError(
            "there is no accounting database; ARC 6.4 and later make one at the first job"
        )
    return max(written, key=written.__getitem__)


def _transfer(row: dict[str, Any]) -> Transfer:
    size, start, end = (
        _number(row.get(column)) or 0 for column in ("FileSize", "TransferStart", "TransferEnd")
    )
    kind, seconds = _TRANSFER_KINDS[row["TransferType"]], max(0, end - start) if start else 0
    return Transfer(kind, storage_of(_text(row["URL"])), size, seconds, end)


def _text(value: object) -> str:
    """A-REX percent-encodes quotes and control characters."""
    return unquote(str(value or ""))


def _number(value: object) -> int | None:
    """Anything else is damage, or a number that A-REX never filled in."""
    return value if isinstance(value, int) and 0 <= value < 2**50 else None
