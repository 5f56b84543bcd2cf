"""The roll-ups' SQLite file. Several processes may share it, as they do with OpenSearch."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perflog.internal.compression import zstd
from perflog.internal.errors import TryLaterError, describe
from perflog.internal.files.durable import sync_directory
from perfstore.rollups import formats
from perfstore.rollups.cells import DAY_SLOTS, FINE, HOUR_SLOTS, SLOT_BITS, Ints
from perfstore.rollups.damage import RollupsDamagedError, checked, with_checksum
from perfstore.rollups.kinds import Kinds

#: The name of a host that stands for all hosts together.
ALL_HOSTS = ""
#: How many slots a block of each resolution spans.
SPANS = {FINE: DAY_SLOTS, HOUR_SLOTS: DAY_SLOTS, DAY_SLOTS: 16 * DAY_SLOTS}

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_LOCK_SECONDS = 30.0
_MAX_IDLE_READERS = 4


class RollupsUnavailableError(TryLaterError):
    """The roll-ups cannot be used just now, as on a full disk."""


@dataclass
class Host:
    """A row of `hosts`."""

    number: int
    name: str
    #: It changes whenever the host's figures do, so answers can be cached by it.
    revision: int = 0
    #: The first and the last slot that has a record.
    oldest: int = 1 << SLOT_BITS
    newest: int = 0
    #: Before this slot, retention may have removed the five-minute cells.
    thinned: int = 0
    #: The slot in which each version was first seen, and its name.
    versions: list[tuple[int, str]] = field(default_factory=list)
    #: The numbers of the host's kinds, ascending, and the last day on which each was written.
    kinds: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    written: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Host:
        *plain, versions, kinds, written = checked(row, "hosts")
        arrays = (np.frombuffer(each, "<i4").astype(np.int64) for each in (kinds, written))
        fields: list[Any] = [*plain, json.loads(versions), *arrays]
        return cls(*fields)

    def row(self) -> tuple[object, ...]:
        *plain, versions, kinds, written = vars(self).values()
        arrays = (each.astype("<i4").tobytes() for each in (kinds, written))
        return with_checksum(*plain, json.dumps(versions), *arrays)


class Session(NamedTuple):
    """One transaction."""

    database: sqlite3.Connection
    kinds: Kinds

    def hosts(self, names: Collection[str] | None = None) -> list[Host]:
        rows = self.database.execute(
            "SELECT * FROM hosts"
            + ("" if names is None else " WHERE name IN (SELECT value FROM json_each(?))"),
            [] if names is None else [json.dumps(list(names))],
        )
        return [Host.from_row(row) for row in rows]

    def host(self, name: str) -> Host:
        """The host of this name, which is added if it is new."""
        for known in self.hosts([name]):
            return known
        [(number,)] = self.database.execute("SELECT coalesce(max(number), 0) + 1 FROM hosts")
        self.save(new := Host(number, name))
        return new

    def save(self, host: Host) -> None:
        self.database.execute(
            "REPLACE INTO hosts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", host.row()
        )

    def next_revision(self) -> int:
        self.database.execute("UPDATE state SET revision = revision + 1")
        [(revision,)] = self.database.execute("SELECT revision FROM state")
        return int(revision)

    def take(self, columns: str, rows: str, *values: object) -> list[Any]:
        """Delete `rows`, which is "TABLE WHERE ...", and return these columns of them.

        EL9 has SQLite 3.34, which lacks DELETE ... RETURNING.
        """
        if found := self.database.execute(f"SELECT {columns} FROM {rows}", values).fetchall():
            self.database.execute(f"DELETE FROM {rows}", values)
        return found


class Tables:
    """The file is opened when it is first used. Readers never wait for the writer."""

    def __init__(self, directory: Path, archive: str) -> None:
        self.directory = directory
        self._file = directory / "rollups.sqlite"
        self._archive = archive
        self._writing = threading.Lock()
        self._writer: Session | None = None
        self._readers: list[sqlite3.Connection] = []
        # Readers have their own copy of the kinds, since the writer's may yet be rolled back.
        self._kinds = Kinds()
        #: That of the file that is open, if one is.
        self._inode: int | None = None
        self._closed = False

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with self._writing, self._translating_errors():
            session = self._open()
            try:
                session.database.execute("BEGIN IMMEDIATE")
                session.kinds.refresh(session.database)
                yield session
                session.database.commit()
            except BaseException:
                self._writer = None
                session.database.close()
                raise

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._translating_errors():
            if not self._is_open():
                with self._writing:
                    self._open()
            # `set_aside` replaces both, so that nothing of the old file is used again.
            idle, kinds = self._readers, self._kinds
            try:
                database = idle.pop()
            except IndexError:
                database = self._connect()
            try:
                database.execute("BEGIN")
                yield Session(database, kinds.refresh(database))
            finally:
                database.rollback()
                if len(idle) < _MAX_IDLE_READERS and idle is self._readers:
                    idle.append(database)
                else:
                    database.close()

    def sync(self) -> None:
        """Put every commit on disk. Unlike a synced commit, this needs no free space."""
        # SQLite syncs the main file itself before it drops anything from the log. It keeps no
        # lock on the log, so closing another descriptor of it releases none.
        with self._translating_errors(), suppress(FileNotFoundError):
            with open(f"{self._file}-wal", "rb") as log:
                os.fsync(log)
            sync_directory(self.directory)

    def set_aside(self) -> Path:
        """Begin a new file. The old one is kept: it may hold the only trace of old records."""
        names = (f"{self.directory.name}.damaged-{second}" for second in count(int(time.time())))
        with self._writing, self._translating_errors():
            self._disconnect()
            aside = next(path for path in map(self.directory.with_name, names) if not path.exists())
            aside.mkdir(mode=0o700)
            for path in self.directory.glob(f"{self._file.name}*"):
                shutil.move(path, aside / path.name)
        return aside

    def close(self) -> None:
        with self._writing:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        connections = [*self._readers, *([self._writer.database] if self._writer else [])]
        self._writer, self._readers, self._kinds, self._inode = None, [], Kinds(), None
        for database in connections:
            database.close()

    def _is_open(self) -> bool:
        """SQLite would go on using a file that was deleted, or that another process replaced."""
        try:
            return self._file.stat().st_ino == self._inode
        except FileNotFoundError:
            return False

    def _open(self) -> Session:
        if self._closed:
            raise RollupsUnavailableError("the roll-ups are closed")
        if not self._is_open():
            self._disconnect()
        if self._writer is None:
            self.directory.mkdir(mode=0o700, exist_ok=True)
            if self._inode is None:
                with closing(self._connect()) as database:
                    self._prepare(database)
            self._writer, self._inode = Session(self._connect(), Kinds()), self._file.stat().st_ino
        return self._writer

    def _prepare(self, database: sqlite3.Connection) -> None:
        # Blocks take a few kilobytes, and would leave much of a larger page empty.
        database.execute("PRAGMA page_size = 512")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("BEGIN IMMEDIATE")
        formats.prepare(database, self._archive)
        database.commit()

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(
            self._file,
            timeout=_LOCK_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        # A damaged name may not be UTF-8. It must fail its checksum, and not the whole statement.
        database.text_factory = lambda text: text.decode(errors="replace")
        # A power cut may undo the last transactions, whole. They are then made again from the
        # archive, so retention calls `sync` before it removes anything there.
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        return database

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = describe(error)
            raise RollupsUnavailableError(f"the roll-ups cannot be used: {cause}") from error
        except (sqlite3.Error, zstd.ZstdError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE_CODES or isinstance(error, zstd.ZstdError):
                raise RollupsDamagedError(f"the roll-ups cannot be read: {error}") from error
            raise RollupsUnavailableError(f"the roll-ups cannot be used: {error}") from error
