"""A store's incidents: answers from the record, which is first brought up to date."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import Filter
from perflog.internal.records.record import parse_time
from perfstore import cancelling
from perfstore.findings import Incident, Report, Verdict
from perfstore.incidents.afresh import Afresh, chosen, filtered, narrows_timings
from perfstore.incidents.decisions import Decision, Decisions, with_mutes
from perfstore.incidents.judging import Judging, fault_of
from perfstore.incidents.record import (
    Dossier,
    Event,
    OvertakenError,
    Record,
    RecordUnavailableError,
)
from perfstore.index import Selection
from perfstore.query.scope import Scope, of_whole_timings
from perfstore.store import Store

_log = logging.getLogger(__name__)

_ROUND_SECONDS = 30.0
#: A host's files come one by one, and some without the others can look like a fault. So the
#: background waits for a pause of a third of a round in its uploads, but for no more rounds.
_MAX_ROUNDS_WAITED = 4
#: A running store's answer for many hosts waits this long for those that are behind.
_MAX_WAIT_SECONDS = 60.0
#: A period that ended no longer ago than this is the present, whatever a host's clock says.
_JUST_NOW = timedelta(minutes=1)


class Story(NamedTuple):
    """All that is known of one incident."""

    #: Its findings have their evidence, and are muted if it is.
    incident: Incident
    #: Oldest first. The first event is when the store noticed it.
    events: Sequence[Event]
    #: Those on the incident itself, and the mutes of its host while it lasted.
    decisions: Sequence[Decision]


class _Standing(NamedTuple):
    """A host, as up to date as it could be made."""

    dossier: Dossier
    revision: int
    #: Why the record lacks its latest data, and whether that can be judged afresh meanwhile.
    doubt: str | None = None
    is_unkept: bool = False


class Incidents:
    """The incidents of one store. Any thread may call any method, and all of them block."""

    def __init__(self, store: Store, round_seconds: float = _ROUND_SECONDS) -> None:
        self.store, self._round_seconds = store, round_seconds
        self.decisions = Decisions(store.decisions)
        #: Others may read what is kept from it, without judging any host first.
        self.record = Record(store.data / "incidents")
        self._afresh = Afresh(store)
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        #: The hosts that could not be judged, each with its revision then, and why.
        self._faults: dict[str, tuple[int, str]] = {}
        self._closing = threading.Event()
        self._cancellation = cancelling.Cancellation()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Judge each host in the background after its uploads, and notice silent ones."""
        self._thread = threading.Thread(target=self._follow, name="incidents", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._cancellation.cancel()
        if self._thread:
            self._thread.join()
        self.record.close()

    def catch_up(self) -> None:
        """Bring every host's incidents up to date now, however long that takes."""
        self._standings(self.store.revisions())

    def report(self, selection: Selection, host: str | None = None) -> Report:
        """The verdict on `host`, with its evidence, or on every host that the selection allows."""
        now, host = self.store.archive.clock(), host and host.lower()
        period = Scope.of(self.store, selection.since, selection.until or now)
        where = of_whole_timings(selection.where or EVERYTHING)
        revisions = {
            name: revision
            for name, revision in self.store.revisions().items()
            if selection.hosts is None or name in selection.hosts
            if (name == host if host else given(where, host=name) != NOTHING)
        }
        if host and not revisions:
            verdicts = [Verdict(host, reason="the store has no records of such a host")]
        elif period.since >= now:
            verdicts = [Verdict(name, reason="the period has not begun") for name in revisions]
        else:
            asked = revisions, where, (period.since, period.until), now
            is_fleet = not host and selection.hosts is None
            verdicts = self._verdicts(*asked, is_named=bool(host), is_fleet=is_fleet)
        return Report.of(period.since, period.until, verdicts)

    def near_misses(self, report: Report, metric: str | None) -> list[str]:
        """Why the stretches that stood out on the report's hosts are no findings."""
        period = report.since, min(report.until, self.store.archive.clock())
        judged = (each for each in report.verdicts if each.judged)
        return [text for each in judged for text in self._afresh.near_misses(each, period, metric)]

    def story(self, id: str, hosts: Collection[str] | None = None) -> Story | None:
        """The incident with this id, if it is on one of `hosts`."""
        revisions, host = self.store.revisions(), self.record.host_of(id)
        if not host:  # It may be in a record that is being made again.
            names = revisions.keys() & (revisions if hosts is None else hosts)
            self._standings({name: revisions[name] for name in names})
            host = self.record.host_of(id)
        if not host or (hosts is not None and host not in hosts):
            return None
        self._standings({host: revisions[host]} if host in revisions else {})
        if not (findings := [track.shown for track in self.record.incident(id)]):
            return None
        now, decisions = self.store.archive.clock(), self.decisions.by_host().get(host, ())
        incident = Incident.of(with_mutes(findings, decisions, now))
        own = [each for each in decisions if each.bears_on(incident)]
        return Story(incident, self.record.events_of(id), own)

    def end_of_records(self, host: str) -> int:
        """Up to when the host has been judged, in seconds since 1970 on its own clock."""
        return self.record.dossiers([host])[host].coverage.end or 0

    def _verdicts(
        self,
        revisions: Mapping[str, int],
        where: Filter,
        period: tuple[datetime, datetime],
        now: datetime,
        *,
        is_named: bool,
        is_fleet: bool,
    ) -> list[Verdict]:
        is_present = now - period[1] < _JUST_NOW
        since, until = period[0], min(period[1], now)
        latest = math.inf if is_present else until.timestamp()
        # A record that is found to be damaged is begun anew, so a second try may well succeed.
        for _ in range(2):
            try:
                hosts = self._standings(revisions, is_hurried=bool(self._thread and is_fleet))
                kept = self.record.findings(hosts, since.timestamp(), latest, evidence=is_named)
                break
            except RecordUnavailableError as error:
                _log.error("%s", error)
        else:
            why, kept = "the store cannot read its incidents, and its log says why", {}
            hosts = {
                name: _Standing(Dossier(name), revision, why, is_unkept=True)
                for name, revision in revisions.items()
            }
        decisions, verdicts = self.decisions.by_host(), []
        for name, (dossier, revision, doubt, is_unkept) in hosts.items():
            findings = with_mutes(kept.get(name, ()), decisions.get(name, ()), now)
            coverage, own = replace(dossier.coverage), given(where, host=name)
            coverage.fault = doubt or coverage.fault
            if dossier.progress.is_retired and (coverage.end or 0) < until.timestamp():
                if is_named or len(hosts) == 1:
                    coverage.fault = "it is silent, and has been accepted as retired"
                elif not findings and (coverage.end or 0) < since.timestamp():
                    continue
            if is_unkept or narrows_timings(own):
                asked = since, now if is_present else until
                afresh = self._afresh.verdict(name, revision, own, asked, now)
                found = with_mutes(afresh.findings, decisions.get(name, ()), now)
                afresh = replace(afresh, findings=tuple(found), reason=doubt or afresh.reason)
                verdicts.append(filtered(afresh, findings, own))
            elif own != EVERYTHING:
                verdict = chosen(coverage, own).verdict(name, (), since, until)
                verdicts.append(filtered(verdict, findings, own))
            else:
                verdicts.append(coverage.verdict(name, findings, since, until))
        return verdicts

    def _standings(
        self, revisions: Mapping[str, int], *, is_hurried: bool = False
    ) -> dict[str, _Standing]:
        """Bring these hosts up to date. Whatever goes wrong with one leaves the others alone."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        decisions, standings = self.decisions.by_host(), {}
        for name, dossier in self.record.dossiers(revisions).items():
            revision = revisions[name]
            if not self._is_behind(dossier, revision, decisions.get(name, ())):
                standings[name] = _Standing(dossier, revision)
            elif is_hurried and time.monotonic() > deadline:
                standings[name] = _Standing(dossier, revision, "the store is still judging it")
            else:
                with cancelling.holding(self._turns[name]):
                    standings[name] = self._advance(name, revision)
        return standings

    def _is_behind(self, dossier: Dossier, revision: int, decisions: Sequence[Decision]) -> bool:
        progress, now = dossier.progress, self.store.archive.clock().timestamp()
        return (
            progress.revision != revision
            or progress.accepts != sum(each.action == "accept" for each in decisions)
            or progress.is_silent != dossier.coverage.is_silent(now + progress.clock_offset)
        )

    def _advance(self, host: str, revision: int) -> _Standing:
        while True:
            # Another thread or process may have done the work meanwhile.
            dossier = self.record.dossiers([host])[host]
            decisions = self.decisions.by_host().get(host, ())
            failed_at, fault = self._faults.get(host, (None, None))
            if failed_at == revision or not self._is_behind(dossier, revision, decisions):
                return _Standing(dossier, revision, fault if failed_at == revision else None)
            try:
                judging = Judging(self.store, self.record, dossier, decisions)
                if dossier.progress.revision != revision:
                    if (days := self.store.days(host)) is None:
                        return _Standing(dossier, revision, is_unkept=True)
                    judging.take_in(revision, days, self._last_upload(host))
                judging.save()
                return _Standing(dossier, revision)
            except OvertakenError:
                continue
            except RecordUnavailableError as error:
                _log.error("the incidents of %s are not being kept: %s", host, error)
                return _Standing(Dossier(host), revision, is_unkept=True)
            except Exception as error:
                self._faults[host] = revision, fault_of(host, error)

    def _last_upload(self, host: str) -> tuple[float, float] | None:
        """When the host last uploaded, and the time of its latest record."""
        row = next(iter(self.store.archive.hosts(host)), None)
        if not row or not row["last_record"]:
            return None
        uploaded, latest = (parse_time(row[name]) for name in ("last_upload", "last_record"))
        return uploaded.timestamp(), latest.timestamp()

    def _follow(self) -> None:
        waited: Counter[str] = Counter()
        pause = min(1.0, self._round_seconds)
        with self._cancellation.applied():
            while not self._closing.wait(pause):
                try:
                    if self.store.condition().building is None:
                        waited, pause = self._round(waited), self._round_seconds
                except Exception as error:
                    # If this thread ended, no one would ever be told of an incident again.
                    is_passing = isinstance(error, TryLaterError)
                    _log.log(
                        logging.DEBUG if is_passing else logging.ERROR,
                        "incidents will be brought up to date later: %s",
                        error,
                        exc_info=not isinstance(error, PerflogError),
                    )
                    pause = pause if is_passing else self._round_seconds

    def _round(self, waited: Counter[str]) -> Counter[str]:
        """Judge the hosts that are not in the midst of uploading. Returns the rounds waited."""
        lately = self.store.archive.clock() - timedelta(seconds=self._round_seconds / 3)
        busy = Counter(
            {
                row["host"]: waited[row["host"]] + 1
                for row in self.store.hosts()
                if parse_time(row["last_upload"]) > lately
                and waited[row["host"]] < _MAX_ROUNDS_WAITED
            }
        )
        revisions = self.store.revisions()
        self._standings({name: each for name, each in revisions.items() if name not in busy})
        return busy
