"""Where each segment lies and each file ends, in SQLite. It can be rebuilt from the packs."""

from __future__ import annotations

import errno
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from perflog.internal.errors import PerflogError
from perflog.internal.records.record import format_time
from perflog.internal.times import EPOCH
from perfstore.archive.packs import Entry
from perfstore.archive.segment import Segment
from perfstore.archive.upload import FileEnd

_VERSION = 1

# Times are microseconds since 1970.
_SCHEMA = """
CREATE TABLE archive (identity TEXT, version INT);
CREATE TABLE packs (number INTEGER PRIMARY KEY, size INT, newest INT, received INT, expired INT);
CREATE TABLE files (
    file BLOB PRIMARY KEY, start INT, stop INT, sha256 BLOB, records INT, rejected INT, state TEXT
) WITHOUT ROWID;
CREATE TABLE segments (
    sequence INTEGER PRIMARY KEY, pack INT, position INT, host TEXT, file BLOB, start INT,
    stop INT, received INT, last INT, records INT, rejected INT
);
CREATE INDEX segments_by_file ON segments (file, start);
CREATE INDEX segments_with_rejected ON segments (sequence) WHERE rejected > 0;
CREATE TABLE hosts (
    host TEXT PRIMARY KEY, subject TEXT, version TEXT, last_upload INT, last_record INT,
    segments INT, bytes INT, records INT, rejected INT
)
"""

# A host's `last_record` only moves forward, unless it is later than the upload. Then the host's
# clock was wrong, and the next upload replaces it.
_COUNT_FOR_HOST = """
INSERT INTO hosts VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?) ON CONFLICT (host) DO UPDATE SET
    subject = excluded.subject,
    version = iif(
        excluded.last_record >= last_record OR last_record > excluded.last_upload,
        coalesce(excluded.version, version),
        coalesce(version, excluded.version)
    ),
    last_upload = excluded.last_upload,
    last_record = iif(
        last_record >= excluded.last_record AND last_record <= excluded.last_upload,
        last_record,
        coalesce(excluded.last_record, last_record)
    ),
    segments = segments + 1,
    bytes = bytes + excluded.bytes,
    records = records + excluded.records,
    rejected = rejected + excluded.rejected
"""

_UNCOUNT_FOR_HOSTS = """
UPDATE hosts SET
    segments = segments - gone.n, bytes = bytes - gone.size,
    records = records - gone.good, rejected = rejected - gone.bad
FROM (
    SELECT host AS name, count(*) AS n, sum(stop - start) AS size, sum(records) AS good,
        sum(rejected) AS bad
    FROM segments WHERE sequence <= ? GROUP BY host
) AS gone
WHERE host = gone.name
"""

_HOST_COLUMNS = ("host", "subject", "version", "last_upload", "last_record")
_HOST_COUNTS = ("segments", "bytes", "records", "rejected")
_PLACES = "SELECT sequence, pack, position, records FROM segments"


class PackState(NamedTuple):
    number: int
    #: How many of its bytes are catalogued.
    size: int
    #: Its last sequence number, and when its last segment was received.
    newest: int
    received: int
    expired: bool


class Place(NamedTuple):
    """Where a segment's entry is."""

    sequence: int
    pack: int
    position: int
    records: int


class Catalogue:
    """Any thread may read. Whoever writes holds the archive's lock."""

    def __init__(self, path: Path, identity: str) -> None:
        self._path = path
        self._lock = threading.RLock()
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        self._database = sqlite3.connect(
            path, timeout=60, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(identity)
        except BaseException:
            self.close()
            raise

    def _prepare(self, identity: str) -> None:
        self._run("PRAGMA journal_mode = WAL")
        # Commits need no sync: whatever a power cut undoes here is recovered from the packs.
        self._run("PRAGMA synchronous = NORMAL")
        self._run(f"PRAGMA journal_size_limit = {4 * 2**20}")
        with self._transaction():
            if not self._run("SELECT 1 FROM sqlite_master"):
                for statement in _SCHEMA.split(";"):
                    self._run(statement)
                self._run("INSERT INTO archive VALUES (?, ?)", identity, _VERSION)
        if self._run("SELECT identity, version FROM archive") != [(identity, _VERSION)]:
            raise PerflogError(f"{self._path} is not this archive's; run `perfstore reindex`")

    @staticmethod
    def delete(path: Path) -> None:
        for suffix in ("-wal", "-shm", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def add_pack(self, number: int) -> None:
        self._run("INSERT OR IGNORE INTO packs VALUES (?, 0, 0, 0, 0)", number)

    def remove_pack(self, number: int) -> None:
        self._run("DELETE FROM packs WHERE number = ?", number)

    def add(self, pack: int, entries: Iterable[Entry]) -> None:
        with self._transaction():
            for entry in entries:
                self._add(pack, entry)

    def _add(self, pack: int, entry: Entry) -> None:
        file, last, newest = entry.upload.file, entry.upload.file_end, entry.upload.segments[-1]
        self._run(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(file, last.offset, last.end, bytes.fromhex(last.sha256)),
            *(last.records, last.rejected, json.dumps(last.state)),
        )
        self._run(
            "UPDATE packs SET size = ?, newest = ?, received = max(received, ?), expired = ?"
            " WHERE number = ?",
            *(entry.end, newest.sequence, _number(newest.received), not entry.lengths, pack),
        )
        for segment in entry.upload.segments if entry.lengths else ():
            self._add_segment(segment, file, pack, entry.position)

    def _add_segment(self, segment: Segment, file: bytes, pack: int, position: int) -> None:
        times = (_number(segment.received), _number(segment.last))
        counts = (segment.records, segment.rejected)
        self._run(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(segment.sequence, pack, position, segment.uploader, file),
            *(segment.offset, segment.end, *times, *counts),
        )
        self._run(
            _COUNT_FOR_HOST,
            *(segment.uploader, json.dumps(segment.subject)),
            *(segment.version and json.dumps(segment.version), *times),
            *(segment.end - segment.offset, *counts),
        )

    def expire(self, pack: PackState, size: int) -> None:
        """Forget the segments of `pack`, which is the oldest that has any."""
        with self._synced(), self._transaction():
            self._run(_UNCOUNT_FOR_HOSTS, pack.newest)
            self._run("DELETE FROM hosts WHERE segments = 0")
            self._run("DELETE FROM segments WHERE sequence <= ?", pack.newest)
            self._run("UPDATE packs SET expired = 1, size = ? WHERE number = ?", size, pack.number)

    def resize(self, pack: int, size: int) -> None:
        self._run("UPDATE packs SET size = ? WHERE number = ?", size, pack)

    def packs_to_expire(self, unfinished: int) -> list[int]:
        query = "SELECT number FROM packs WHERE NOT expired OR size = ? ORDER BY number"
        return [number for (number,) in self._run(query, unfinished)]

    def pack(self, number: int) -> PackState | None:
        rows = self._run("SELECT * FROM packs WHERE number = ?", number)
        return PackState(*rows[0]) if rows else None

    def last_pack(self) -> PackState | None:
        rows = self._run("SELECT * FROM packs ORDER BY number DESC LIMIT 1")
        return PackState(*rows[0]) if rows else None

    def newest(self, *, expired: bool = False) -> int:
        """The last sequence number given, or with `expired` the last that retention removed."""
        rows = self._run(
            "SELECT newest FROM packs WHERE newest AND expired >= ? ORDER BY number DESC LIMIT 1",
            expired,
        )
        return int(rows[0][0]) if rows else 0

    def file_end(self, file: bytes) -> FileEnd | None:
        rows = self._run("SELECT * FROM files WHERE file = ?", file)
        if not rows:
            return None
        _, start, stop, sha256, records, rejected, state = rows[0]
        return FileEnd(start, stop, sha256.hex(), records, rejected, json.loads(state))

    def place(self, sequence: int) -> Place | None:
        return next(iter(self._places("sequence = ?", sequence)), None)

    def holding(self, file: bytes, offset: int) -> Place | None:
        """The last segment of `file` that starts at or before `offset`."""
        where = "file = ? AND start <= ? ORDER BY start DESC LIMIT 1"
        return next(iter(self._places(where, file, offset)), None)

    def after(self, sequence: int, limit: int, since: datetime | None = None) -> list[Place]:
        where = "sequence > ?1 AND (?2 IS NULL OR last >= ?2) ORDER BY sequence LIMIT ?3"
        return self._places(where, sequence, _number(since), limit)

    def with_rejected(
        self, sequence: int, host: str | None, since: datetime | None, until: datetime | None
    ) -> list[Place]:
        """The next few segments after `sequence` that have rejected lines."""
        where = """
            rejected > 0 AND sequence > ?1 AND (?2 IS NULL OR host = ?2)
            AND (?3 IS NULL OR received >= ?3) AND (?4 IS NULL OR received < ?4)
            ORDER BY sequence LIMIT 100
        """
        return self._places(where, sequence, host, _number(since), _number(until))

    def hosts(self) -> list[dict[str, Any]]:
        hosts = []
        for host, subject, version, last_upload, last_record, *counts in self._run(
            "SELECT * FROM hosts ORDER BY host"
        ):
            facts = (json.loads(subject), version and json.loads(version))
            values = (host, *facts, _time(last_upload), _time(last_record), *counts)
            hosts.append(dict(zip(_HOST_COLUMNS + _HOST_COUNTS, values, strict=True)))
        return hosts

    def _places(self, where: str, *values: object) -> list[Place]:
        return [Place(*row) for row in self._run(f"{_PLACES} WHERE {where}", *values)]

    @contextmanager
    def _synced(self) -> Iterator[None]:
        """Sync the commits made inside, for a change that the packs could not restore."""
        with self._lock:
            self._run("PRAGMA synchronous = FULL")
            try:
                yield
            finally:
                self._run("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock:
            self._run("BEGIN IMMEDIATE")
            try:
                yield
                self._run("COMMIT")
            finally:
                if self._database.in_transaction:
                    self._run("ROLLBACK")

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path)) from error
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise PerflogError(f"{self._path} is damaged; run `perfstore reindex`") from error
            if isinstance(error, sqlite3.OperationalError):
                raise OSError(errno.EIO, str(error), str(self._path)) from error
            raise


def _number(time: datetime | None) -> int | None:
    return None if time is None else (time - EPOCH) // timedelta(microseconds=1)


def _time(number: int | None) -> str | None:
    return None if number is None else format_time(EPOCH + timedelta(microseconds=number))
