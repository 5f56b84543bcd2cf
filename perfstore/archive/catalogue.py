"""Where each segment lies and each file ends, in SQLite. It can be rebuilt from the packs."""

from __future__ import annotations

import errno
import json
import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

from perflog.internal.errors import PerflogError
from perfstore.archive import hosts
from perfstore.archive.ends import Ends
from perfstore.archive.packs import PackEntry
from perfstore.archive.segment import Segment, number_of, time_of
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

# A file's end only moves forward. See `Catalogue.add`.
_MOVE_END = """
INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (file) DO UPDATE SET
    start = excluded.start, stop = excluded.stop, sha256 = excluded.sha256,
    records = excluded.records, rejected = excluded.rejected, state = excluded.state
WHERE excluded.stop > stop
"""

# The latest record in each host's last upload, among the last uploads of a pack.
_HOSTS_TIMES = """
SELECT last, max(sequence) FROM (
    SELECT * FROM segments WHERE sequence BETWEEN ? AND ? ORDER BY sequence DESC LIMIT 200
) WHERE last IS NOT NULL GROUP BY host
"""

_PLACES = "SELECT sequence, pack, position, records, host, last FROM segments"


class PackState(NamedTuple):
    number: int
    #: How many of its bytes are catalogued.
    size: int
    #: Its last sequence number, and when its last segment was received.
    newest: int
    received: int
    expired: bool

    @property
    def day(self) -> date:
        """The day in UTC on which it was written."""
        return time_of(self.received).date()


class Place(NamedTuple):
    """Where a segment's entry is."""

    sequence: int
    pack: int
    position: int
    records: int
    host: str
    #: The time of its latest record, as `number_of` gives it.
    last: int | None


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
        # Release 0.1.0's catalogue lacks this table.
        self._run("CREATE TABLE IF NOT EXISTS gaps (pack INTEGER PRIMARY KEY)")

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

    def add_gap(self, pack: int) -> None:
        """Note that some bytes of a pack are no entry, so that uploads may be lost there."""
        self._run("INSERT OR IGNORE INTO gaps VALUES (?)", pack)

    def has_gaps(self) -> bool:
        return bool(self._run("SELECT 1 FROM gaps JOIN packs ON pack = number WHERE NOT expired"))

    def add(self, pack: int, entries: Iterable[PackEntry]) -> int:
        """Returns where in the pack the last of `entries` ends, or 0 if there are none.

        An entry that adds nothing to its file gives no segments. A host has then sent the file
        again while an earlier pack was missing.
        """
        entry, received = None, 0
        with self._transaction():
            for entry in entries:
                upload, file = entry.upload, entry.upload.file
                received = max(received, number_of(upload.segments[-1].received) or 0)
                if self._move_end(file, upload.file_end) and entry.lengths:
                    for segment in upload.segments:
                        self._add_segment(segment, file, pack, entry.position)
            if entry is None:
                return 0
            self._run(
                "UPDATE packs SET size = ?, newest = ?, received = max(received, ?), expired = ?"
                " WHERE number = ?",
                *(entry.end, upload.segments[-1].sequence, received, not entry.lengths, pack),
            )
        return entry.end

    def add_ends(self, pack: int, ends: Ends) -> None:
        with self._transaction():
            self._run("REPLACE INTO packs VALUES (?, 0, ?, ?, 1)", pack, ends.newest, ends.received)
            for file, end in ends.files.items():
                self._move_end(file, end)

    def _move_end(self, file: bytes, end: FileEnd) -> bool:
        state = json.dumps(end.state, separators=(",", ":"))
        facts = (end.offset, end.end, bytes.fromhex(end.sha256), end.records, end.rejected, state)
        return self._changes(_MOVE_END, file, *facts)

    def _add_segment(self, segment: Segment, file: bytes, pack: int, position: int) -> None:
        times = (number_of(segment.received), number_of(segment.last))
        counts = (segment.records, segment.rejected)
        if segment.host != segment.uploader:
            self._rename_host(segment.uploader, segment.host)
        self._run(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(segment.sequence, pack, position, segment.host, file),
            *(segment.offset, segment.end, *times, *counts),
        )
        self._run(
            hosts.COUNT,
            *(segment.host, json.dumps(segment.subject)),
            *(segment.version and json.dumps(segment.version), *times),
            *(segment.end - segment.offset, *counts),
        )

    def _rename_host(self, alias: str, host: str) -> None:
        """When a machine first gives its name, it takes over what it uploaded under its alias."""
        if self._changes("UPDATE OR IGNORE hosts SET host = ? WHERE host = ?", host, alias):
            self._run("UPDATE segments SET host = ? WHERE host = ?", host, alias)

    def expire(self, pack: PackState) -> None:
        """Forget the segments of `pack`, which is the oldest that has any."""
        with self._synced(), self._transaction():
            self._run(hosts.UNCOUNT, pack.newest)
            self._run("DELETE FROM hosts WHERE segments = 0")
            self._run("DELETE FROM segments WHERE sequence <= ?", pack.newest)
            self._run("UPDATE packs SET expired = 1, size = 0 WHERE number = ?", pack.number)

    def forget(self, pack: int, files: Mapping[bytes, FileEnd]) -> None:
        """Forget an expired pack, and those of its files that have not grown since."""
        with self._transaction():
            for file, last in files.items():
                self._run("DELETE FROM files WHERE file = ? AND stop = ?", file, last.end)
            self.remove_pack(pack)

    def packs(self, *, expired: bool) -> list[PackState]:
        rows = self._run("SELECT * FROM packs WHERE expired = ? ORDER BY number", expired)
        return [PackState(*row) for row in rows]

    def pack_sizes(self) -> dict[int, int]:
        """The size of each pack that has had an entry, or 0 if it has expired."""
        return dict(self._run("SELECT number, iif(expired, 0, size) FROM packs WHERE newest"))

    def hosts_time(self, pack: PackState) -> datetime | None:
        """When a pack ended by its uploaders' clocks: the median, since any one can be wrong."""
        times = [last for last, _ in self._run(_HOSTS_TIMES, pack.number, pack.newest)]
        return time_of(median_low(times)) if times else None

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

    def places(self, sequences: Collection[int]) -> list[Place]:
        where = "sequence IN (SELECT value FROM json_each(?)) ORDER BY sequence"
        return self._places(where, json.dumps(list(sequences)))

    def tally(self, through: int) -> int:
        later = "SELECT count(*) FROM segments WHERE sequence > ?"
        return int(self._run(f"SELECT total(segments) - ({later}) FROM hosts", through)[0][0])

    def holding(self, file: bytes, offset: int) -> Place | None:
        """The last segment of `file` that starts at or before `offset`."""
        where = "file = ? AND start <= ? ORDER BY start DESC LIMIT 1"
        return next(iter(self._places(where, file, offset)), None)

    def after(self, sequence: int, limit: int, since: datetime | None = None) -> list[Place]:
        where = "sequence > ?1 AND (?2 IS NULL OR last >= ?2) ORDER BY sequence LIMIT ?3"
        return self._places(where, sequence, number_of(since), limit)

    def with_rejected(
        self, sequence: int, host: str | None, since: datetime | None, until: datetime | None
    ) -> list[Place]:
        """The next few segments after `sequence` that have rejected lines."""
        where = """
            rejected > 0 AND sequence > ?1 AND (?2 IS NULL OR host = ?2)
            AND (?3 IS NULL OR received >= ?3) AND (?4 IS NULL OR received < ?4)
            ORDER BY sequence LIMIT 100
        """
        return self._places(where, sequence, host, number_of(since), number_of(until))

    def hosts(self, now: datetime, name: str | None = None) -> list[dict[str, Any]]:
        rows = self._run("SELECT * FROM hosts WHERE host = coalesce(?, host) ORDER BY host", name)
        return [hosts.describe(row, now) for row in rows]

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

    def _changes(self, statement: str, *values: object) -> bool:
        """Run a statement, and say whether it changed any row."""
        with self._lock:
            before = self._database.total_changes
            self._run(statement, *values)
            return self._database.total_changes > before

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path)) from error
            if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise PerflogError(f"{self._path} is damaged; run `perfstore reindex`") from error
            if isinstance(error, sqlite3.OperationalError):
                raise OSError(errno.EIO, str(error), str(self._path)) from error
            raise
