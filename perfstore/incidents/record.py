"""The record: each host's findings and incidents, and the events that tell of them, in SQLite.

All of it could be worked out again from the roll-ups, but ids might differ, and what was told
would be told again. So `reindex` leaves it alone, and a backup should have it.
"""

from __future__ import annotations

import json
import logging
import sqlite3
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from perflog.internal.diagnoses.table import Severity
from perflog.internal.errors import PerflogError, newer_format
from perfstore.findings.causes import Incident
from perfstore.findings.coverage import Coverage
from perfstore.findings.evidence import Evidence
from perfstore.findings.history import DAY, time_of
from perfstore.findings.model import Finding, is_worse
from perfstore.findings.tuning import MIN_PAUSE_SECONDS
from perfstore.incidents.glance import Ceilings
from perfstore.incidents.track import Track
from perfstore.incidents.usual import Usual

_log = logging.getLogger(__name__)

FORMAT = 1
#: The `ended` of what lasts. Times are seconds since 1970.
_NEVER = 1 << 62
_KEEP_EVIDENCE_SECONDS = 366 * DAY
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_SCHEMA = """
CREATE TABLE hosts (host TEXT PRIMARY KEY, version INTEGER, progress TEXT, coverage TEXT);
CREATE TABLE ceilings (host TEXT PRIMARY KEY, ceilings TEXT);
CREATE TABLE findings (
    number INTEGER PRIMARY KEY, host TEXT, incident TEXT, onset INTEGER, ended INTEGER,
    followed_until INTEGER, is_withdrawn INTEGER, track TEXT, evidence BLOB);
CREATE INDEX findings_by_end ON findings (ended, onset, is_withdrawn, host, incident);
CREATE INDEX findings_of_host ON findings (host, followed_until);
CREATE INDEX findings_of_incident ON findings (incident);
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, host TEXT, incident TEXT, what TEXT,
    severity TEXT, how TEXT, is_history INTEGER);
CREATE INDEX events_of_incident ON events (incident)
"""


class RecordUnavailableError(PerflogError):
    """The record cannot be read or written just now, as on a full disk."""


class OvertakenError(Exception):
    """Another process has judged the host meanwhile."""


class Event(NamedTuple):
    """A change in an incident that someone may want to be told of. Each is written once."""

    #: It rises with each event, and is never used again.
    number: int
    #: When the store noticed.
    time: datetime
    host: str
    incident: str
    #: An incident that comes back is opened again. It is worse if it was never yet so bad.
    what: Literal["opened", "worse", "ended"]
    #: The worst that it has been since it opened.
    severity: Severity
    #: Why it ended. A silence is withdrawn when a backlog shows that the host was at work.
    how: Literal["recovered", "accepted", "withdrawn", "removed"] | None
    #: Whether the incident was over before the store noticed it, as in an import of old files.
    is_history: bool


@dataclass
class Progress:
    """How far a host has been judged. Times are seconds since 1970."""

    #: The roll-ups' revision of the host, and the last segment of its own that they had.
    revision: int | None = None
    segment: int = 0
    #: How many of its accepts have been applied.
    accepts: int = 0
    #: The end of its records when the detector last ran.
    detected: int = 0
    #: The start of the first of the last day's steps, and how many timings each step has.
    counted_from: int = 0
    counts: list[int] = field(default_factory=list)
    #: When it last uploaded, by the store's clock, and how far its own clock is ahead of that.
    uploaded: float = 0
    clock_offset: float = 0
    is_silent: bool = False
    is_retired: bool = False


@dataclass
class Dossier:
    """What the record holds on a host, besides its findings."""

    host: str
    #: It rises each time that the host is saved.
    version: int = 0
    progress: Progress = field(default_factory=Progress)
    coverage: Coverage = field(default_factory=Coverage)


class Record:
    """Threads and processes may share it."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "incidents.sqlite"
        self._lock = threading.RLock()
        self._database: sqlite3.Connection | None = None

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
                self._database = None

    def dossiers(self, hosts: Collection[str]) -> dict[str, Dossier]:
        """One for each of the hosts, which is empty if the host has never been judged."""
        query = "SELECT * FROM hosts WHERE host IN (SELECT value FROM json_each(?))"
        known = {
            host: Dossier(host, version, Progress(**json.loads(one)), Coverage(**json.loads(other)))
            for host, version, one, other in self._rows(query, json.dumps(list(hosts)))
        }
        return {host: known.get(host) or Dossier(host) for host in hosts}

    def ceilings(self, host: str) -> Ceilings | None:
        for (text,) in self._rows("SELECT ceilings FROM ceilings WHERE host = ?", host):
            fields = json.loads(text)
            usual = {key: Usual(**each) for key, each in fields["usual"].items()}
            return Ceilings(usual, fields["heights"])
        return None

    def tracks(self, host: str, since: float) -> list[Track]:
        """The host's tracks that are still followed, or were at `since` or later."""
        query = """SELECT number, track, iif(followed_until = ?, evidence, NULL) FROM findings
                   WHERE host = ? AND followed_until >= ? AND NOT is_withdrawn ORDER BY number"""
        return [_track(*row) for row in self._rows(query, _NEVER, host, since)]

    def findings(
        self, hosts: Collection[str], since: float, until: float, *, evidence: bool
    ) -> dict[str, list[Finding]]:
        """By host, all the findings of the incidents that were in force between two times."""
        query = """SELECT number, track, iif(?, evidence, NULL) FROM findings
                   WHERE NOT is_withdrawn AND incident IN (
                       SELECT incident FROM findings
                       WHERE ended > ? AND onset < ? AND NOT is_withdrawn
                       AND +host IN (SELECT value FROM json_each(?)))"""
        found = defaultdict(list)
        for row in self._rows(query, evidence, since, until, json.dumps(list(hosts))):
            finding = _track(*row).shown
            found[finding.host].append(finding)
        return found

    def incident(self, id: str) -> list[Track]:
        """An incident's tracks, with their evidence. Withdrawn ones count if it has no others."""
        query = "SELECT number, track, evidence FROM findings WHERE incident = ? ORDER BY number"
        tracks = [_track(*row) for row in self._rows(query, id)]
        return [track for track in tracks if not track.is_withdrawn] or tracks

    def host_of(self, id: str) -> str | None:
        rows = self._rows("SELECT host FROM events WHERE incident = ? LIMIT 1", id)
        return rows[0][0] if rows else None

    def events_of(self, id: str) -> list[Event]:
        rows = self._rows("SELECT * FROM events WHERE incident = ? ORDER BY number", id)
        return [Event._make((row[0], time_of(row[1]), *row[2:-1], bool(row[-1]))) for row in rows]

    def save(
        self, dossier: Dossier, tracks: Sequence[Track], ceilings: Ceilings | None, now: datetime
    ) -> None:
        """Write a host's changed tracks, and the events that follow, in one transaction."""
        host = dossier.host
        with self._transaction(is_durable=any(not (t.number and t.lasts) for t in tracks)):
            stored = self._rows("SELECT version FROM hosts WHERE host = ?", host)
            if (stored[0][0] if stored else 0) != dossier.version:
                raise OvertakenError
            state = (json.dumps(vars(each)) for each in (dossier.progress, dossier.coverage))
            self._rows("REPLACE INTO hosts VALUES (?, ?, ?, ?)", host, dossier.version + 1, *state)
            if ceilings:
                self._rows(
                    "REPLACE INTO ceilings VALUES (?, ?)", host, json.dumps(asdict(ceilings))
                )
                self._rows(
                    """UPDATE findings SET evidence = NULL
                       WHERE host = ? AND followed_until < ? AND evidence IS NOT NULL""",
                    *(host, dossier.progress.detected - _KEEP_EVIDENCE_SECONDS),
                )
            for track in tracks:
                self._write(track)
            in_order = sorted((track.finding for track in tracks), key=lambda each: each.onset)
            for id in dict.fromkeys(finding.incident or "" for finding in in_order):
                self._note_changes(id, now)
        dossier.version += 1

    def _write(self, track: Track) -> None:
        finding = track.finding
        ends = (each.ended.timestamp() if each.ended else _NEVER for each in (track.shown, finding))
        # A period that ended just after a host's last record does not hold its silence.
        onset = finding.onset.timestamp() + MIN_PAUSE_SECONDS * (track.source == "silence")
        self._rows(
            """REPLACE INTO findings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
                   coalesce(?9, (SELECT evidence FROM findings WHERE number = ?1)))""",
            *(track.number, finding.host, finding.incident, onset, *ends),
            *(track.is_withdrawn, json.dumps(track.as_json())),
            finding.evidence and finding.evidence.packed(),
        )

    def _note_changes(self, id: str, now: datetime) -> None:
        """Add the events that lead from the incident's last one to how it stands now."""
        query = "SELECT number, track, NULL FROM findings WHERE incident = ?"
        tracks = [_track(*row) for row in self._rows(query, id)]
        incident = Incident.of(track.shown for track in tracks)
        last = next(reversed(self.events_of(id)), None)
        was_open, lasts = bool(last and last.what != "ended"), incident.ended is None
        severity = incident.severity

        def note(what: str, how: str | None = None) -> None:
            row = now.timestamp(), incident.host, id, what, severity, how, not (lasts or last)
            self._rows("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *row)

        if not was_open and (lasts or not last):
            note("opened")
        elif last and was_open and lasts and is_worse(severity, last.severity):
            note("worse")
        if not lasts and (was_open or not last):
            severity = last.severity if last else severity
            note("ended", _how_ended(tracks))

    @contextmanager
    def _transaction(self, *, is_durable: bool) -> Iterator[None]:
        with self._lock:
            # An id that someone has seen must outlast a power cut. Progress is simply made again.
            self._rows(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            self._rows("BEGIN IMMEDIATE")
            try:
                yield
                self._rows("COMMIT")
            finally:
                if self._database and self._database.in_transaction:
                    self._database.rollback()

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                if not self._database:
                    self._database = self._open()
                    weakref.finalize(self, self._database.close)
                return self._database.execute(statement, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES:
                    self._set_aside()
                raise RecordUnavailableError(f"{self.path} cannot be used: {error}") from error

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        database = sqlite3.connect(
            self.path, timeout=60, isolation_level=None, check_same_thread=False
        )
        try:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute(f"PRAGMA journal_size_limit = {4 << 20}")
            database.execute("BEGIN IMMEDIATE")
            [(version,)] = database.execute("PRAGMA user_version")
            if not version:
                for statement in (*_SCHEMA.split(";"), f"PRAGMA user_version = {FORMAT}"):
                    database.execute(statement)
            elif version != FORMAT:
                raise newer_format(self.path, version)
            database.commit()
        except BaseException:
            database.close()
            raise
        return database

    def _set_aside(self) -> None:
        self.close()
        suffix = f".damaged-{int(time.time())}"
        for path in self.path.parent.glob(f"{self.path.name}*"):
            if ".damaged-" not in path.name:
                path.rename(path.with_name(path.name + suffix))
        _log.error("%s was damaged, and is being made again from the roll-ups", self.path)


def _how_ended(tracks: Iterable[Track]) -> str:
    tracks = [track for track in tracks if not track.is_withdrawn]
    if any(track.accepted is not None for track in tracks):
        return "accepted"
    if any(track.finding.figures.get("end") == "removed" for track in tracks):
        return "removed"
    return "recovered" if tracks else "withdrawn"


def _track(number: int, text: str, evidence: bytes | None) -> Track:
    track = Track.from_json(json.loads(text), number)
    if evidence:
        track.finding = replace(track.finding, evidence=Evidence.unpacked(evidence))
    return track
