"""The roll-ups of one data directory: what they hold, adding to them, and asking them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from perfstore import cancelling
from perfstore.decoding.rows import to_micros
from perfstore.index.extract import Extract
from perfstore.rollups import adding, blocks, jobs, reading, retention, transfers, writing
from perfstore.rollups.answer import Aggregates
from perfstore.rollups.cells import DAY_SLOTS
from perfstore.rollups.damage import RollupsDamagedError
from perfstore.rollups.question import Aggregation
from perfstore.rollups.series import Crowding, crowding
from perfstore.rollups.tables import ALL_HOSTS, Host, Session, Tables
from perfstore.rollups.transfers import DAY_MICROS, HOUR_MICROS, Derived

#: Five-minute cells are kept for at least this many days, even if the records are not.
FINE_DAYS = 35

# A host's fresh cells are merged into its blocks once there are this many of them, or of rows.
MAX_FRESH_CELLS, _MAX_FRESH_ROWS = 4000, 48
# While more is waiting, merging is put off: each merge writes whole blocks again.
_BACKLOG_FACTOR = 16
_MAX_WAITING_CELLS = 1_000_000
# One step merges or derives at most this much, so a host with wrong dates holds no one up for long.
_BLOCKS_IN_STEP, _DAYS_IN_STEP = 10_000, 256

#: One short transaction, which is left for the writer to run.
Step = Callable[[], None]


class Position(NamedTuple):
    """The segments in the roll-ups: all up to `through`, but for the `missing` ones."""

    through: int
    missing: frozenset[int]
    #: The days that were kept through a rebuild already hold the segments up to this one.
    kept_through: int
    #: How many segments the archive had up to `through`, while its horizon was this one.
    horizon: int
    segments: int


class Rollups:
    """Any thread may call any method. Each change is one transaction, so a kill loses nothing."""

    def __init__(self, directory: Path, archive: str) -> None:
        self._tables = Tables(directory, archive)
        self._stopping = cancelling.Cancellation()
        #: The horizon when the ids of expired jobs were last removed, which reads them all.
        self._jobs_expired = 0
        self.interrupt = self._stopping.cancel
        self.set_aside = self._tables.set_aside
        self.sync = self._tables.sync
        self.close = self._tables.close

    def position(self) -> Position:
        with self._tables.reading() as session:
            return _position(session)

    def add(self, start: Position, end: Position, extract: Extract | None) -> None:
        """Add the segments between two positions, unless another process has moved on already."""
        with self._tables.writing() as session:
            if _position(session) != start:
                return
            database = session.database
            if extract is not None:
                query = "SELECT name, day FROM days JOIN hosts ON host = number WHERE is_kept"
                is_again = max(extract.segments, default=0) <= start.kept_through
                adding.add(session, extract, set(database.execute(query) if is_again else ()))
            update = "UPDATE state SET through = ?, horizon = ?, segments = ?"
            database.execute(update, [end.through, end.horizon, end.segments])
            for statement, sequences in (
                ("DELETE FROM missing WHERE sequence = ?", start.missing - end.missing),
                ("INSERT INTO missing VALUES (?)", end.missing - start.missing),
            ):
                database.executemany(statement, [(sequence,) for sequence in sequences])

    def tidying(self, *, in_backlog: bool = False) -> Iterator[Step]:
        """The steps that merge the fresh cells of the hosts that have many.

        `in_backlog` means that a query may be waiting. A host then gets one step, and more only
        while its fresh cells would slow down the readers. Take each step as it comes.
        """
        factor = _BACKLOG_FACTOR if in_backlog else 1
        names = self._untidy(MAX_FRESH_CELLS * factor, _MAX_FRESH_ROWS * factor)
        while names:
            yield from (partial(self._tidy, name) for name in names)
            most = _MAX_WAITING_CELLS if in_backlog else MAX_FRESH_CELLS
            names = self._untidy(most, sys.maxsize)

    def _untidy(self, cells: int, rows: int) -> list[str]:
        with self._tables.reading() as session:
            query = """SELECT name FROM hosts WHERE number IN (
                SELECT host FROM fresh GROUP BY host HAVING sum(length) > ? OR count(*) > ?)"""
            return [name for (name,) in session.database.execute(query, [cells, rows])]

    def _tidy(self, name: str) -> None:
        with self._writer(name) as writer:
            writer.merge_fresh(_BLOCKS_IN_STEP)
            # The newest day will change again. It waits until someone asks, as very old ones do.
            newest = writer.host.newest // DAY_SLOTS
            writer.derive(newest - _DAYS_IN_STEP, newest)

    def last_expired(self) -> int:
        """The last segment that the roll-ups know to have expired."""
        with self._tables.reading() as session:
            query = "SELECT coalesce(max(first_segment), 0) FROM days WHERE is_kept"
            [(kept,)] = session.database.execute(query)
            return max(int(kept), _position(session).horizon)

    def reset(self, horizon: int) -> None:
        """Begin again, keeping only the days that have records from expired segments."""
        with self._tables.writing() as session:
            retention.reset(session, horizon)

    def expiring(self, horizon: int, now: datetime, keep_days: float | None) -> Iterator[Step]:
        """The steps of retention. Nothing goes while its segment is past `horizon`."""
        today = to_micros(now) // DAY_MICROS

        def expire_host(name: str) -> None:
            with self._tables.writing() as session:
                host = session.host(name)
                retention.thin(session, host, horizon, today - FINE_DAYS)
                if keep_days is not None and keep_days < today:
                    retention.expire(session, host, horizon, int(today - keep_days))

        def expire_jobs(keys: range) -> None:
            with self._tables.writing() as session:
                jobs.expire(session.database, keys, horizon)

        yield from (partial(expire_host, name) for name in [ALL_HOSTS, *self.revisions()])
        if horizon != self._jobs_expired:
            yield from (partial(expire_jobs, keys) for keys in jobs.KEY_RANGES)
            self._jobs_expired = horizon

    def verify(self) -> None:
        """Read the whole file, and check every checksum. Raises `RollupsDamagedError`."""
        with self._tables.reading() as session:
            # This holds each index against its table, and so finds a damaged key of a block too.
            [(fault,)] = session.database.execute("PRAGMA integrity_check(1)")
            if fault != "ok":
                raise RollupsDamagedError(f"the roll-ups cannot be read: {fault.splitlines()[-1]}")
            for host in session.hosts():
                if list(map(tuple, host.versions)) != writing.read_versions(session, host):
                    raise RollupsDamagedError(f"the roll-ups' versions of {host.name} are damaged")
            for source in (
                "cells, buckets FROM fresh",
                "cells, buckets FROM blocks",
                "events FROM transfers",
            ):
                for block in chain.from_iterable(session.database.execute(f"SELECT {source}")):
                    blocks.decompress(block)

    def hosts(self, names: Collection[str] | None = None) -> list[Host]:
        with self._tables.reading() as session:
            return [host for host in session.hosts(names) if host.name != ALL_HOSTS]

    def revisions(self) -> dict[str, int]:
        with self._tables.reading() as session:
            query = "SELECT name, revision FROM hosts WHERE name != ?"
            return dict(session.database.execute(query, [ALL_HOSTS]))

    def days(self, host: str) -> dict[int, int]:
        with self._tables.reading() as session:
            query = "SELECT day, last_segment FROM days JOIN hosts ON host = number WHERE name = ?"
            return dict(session.database.execute(query, [host]))

    def crowded(self) -> dict[str, Crowding]:
        with self._tables.reading() as session:
            return crowding(session)

    def finest_step(self, question: Aggregation, horizon: int) -> timedelta | None:
        """The question's step, made longer if retention has left no finer figures of its period."""
        with self._tables.reading() as session:
            return retention.finest_step(session, question, horizon)

    def segments_of(self, job_keys: Collection[int]) -> list[int] | None:
        """The segments that may name one of these jobs, or `None` if there are very many."""
        with self._tables.reading() as session:
            return jobs.segments(session.database, job_keys)

    def answer(self, question: Aggregation) -> Aggregates:
        """Derived metrics are as of the last `deriving`."""
        with self._tables.reading() as session:
            return reading.answer(session, question, self._check)

    def transfer_days(self, hosts: Sequence[Host], since: int, until: int) -> list[int]:
        """The days between two times, in microseconds, on which these hosts have transfers."""
        query = "SELECT DISTINCT hour / 24 FROM transfers WHERE host = ? AND hour BETWEEN ? AND ?"
        hours = since // HOUR_MICROS, until // HOUR_MICROS
        with self._tables.reading() as session:
            found = (session.database.execute(query, [host.number, *hours]) for host in hosts)
            return sorted({day for days in found for (day,) in days})

    def derived(
        self, hosts: Sequence[Host], since: int, until: int, metrics: Collection[str], horizon: int
    ) -> Iterator[tuple[str, Derived]]:
        """Each host's derived records within one day, from the segments past `horizon`."""
        for host in hosts:
            self._check()
            with self._tables.reading() as session:
                encoded = writing.read_events(session, host, *transfers.window(since, until))
            if not encoded:
                continue
            events = transfers.Events.decoded(encoded)
            if horizon:
                events = events.take(events.segment > horizon)
            for derived in transfers.derive(events, session.kinds.kinds, since, until, metrics):
                yield host.name, derived

    def deriving(self, question: Aggregation) -> list[Step]:
        """The steps that bring derived metrics up to date, for the hosts and days asked about."""
        with self._tables.reading() as session:
            rows = session.database.execute(
                f"""SELECT name, min(day), max(day) + 1 FROM underived JOIN hosts ON host = number
                    WHERE day BETWEEN ? AND ? GROUP BY name, day / {_DAYS_IN_STEP}""",
                [slot // DAY_SLOTS for slot in question.slots],
            ).fetchall()
        return [partial(self._derive, *row) for row in rows if question.may_select(row[0])]

    def _derive(self, name: str, since: int, before: int) -> None:
        with self._writer(name) as writer:
            writer.derive(since, before)

    @contextmanager
    def _writer(self, name: str) -> Iterator[writing.HostWriter]:
        """Each host has a transaction of its own, so that other writers get their turn."""
        self._check()
        with self._tables.writing() as session:
            yield (writer := writing.HostWriter(session, session.host(name)))
            writer.save()

    def _check(self) -> None:
        self._stopping.check()
        cancelling.check()


def _position(session: Session) -> Position:
    query = "SELECT through, kept_through, horizon, segments FROM state"
    [(through, *rest)] = session.database.execute(query)
    missing = frozenset(each for (each,) in session.database.execute("SELECT * FROM missing"))
    return Position(through, missing, *rest)
