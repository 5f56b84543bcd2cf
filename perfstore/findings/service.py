"""Answers for one host or the fleet, from judgements that are kept until a host's data changes."""

from __future__ import annotations

import logging
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import Filter
from perflog.internal.records.record import parse_time
from perfstore import cancelling
from perfstore.findings.detector import judge
from perfstore.findings.judgement import Judgement
from perfstore.findings.reading import is_new, read_history
from perfstore.findings.verdict import Report, Verdict
from perfstore.index import Selection
from perfstore.query.scope import Scope, of_whole_timings
from perfstore.store import Store

_log = logging.getLogger(__name__)

#: A period that ended this recently, after a host's last record, is answered as the present is.
_RECENT = timedelta(hours=1)
#: One judgement serves every period of up to a week, and another every longer one.
_SPANS = (timedelta(days=7) + _RECENT, timedelta(days=31) + _RECENT)
#: The history before that span, which shows what is usual.
_EARLIER = timedelta(days=14)
#: A record may be this far in the future, since a host's clock can be a little ahead.
_AHEAD = timedelta(minutes=10)
#: In a running store, the fleet's answer may use a judgement this old though data has come since.
_MAX_STALE_SECONDS = 5.0
#: The background thread judges the hosts that uploaded in the round before last, and not since.
_ROUND_SECONDS = 30.0
#: How many judgements are kept for past periods, long periods and filters.
_MAX_OTHERS = 1000


class _Question(NamedTuple):
    """All that a host's judgement depends on, besides its data. `until` is `None` for now."""

    until: datetime | None = None
    span: timedelta = _SPANS[0]
    where: Filter | None = None


class _Host(NamedTuple):
    name: str
    revision: int
    #: The time of its latest record of any kind.
    latest: datetime | None


class _Kept(NamedTuple):
    judgement: Judgement
    revision: int
    #: When its data was read, by the monotonic clock.
    read: float


class Findings:
    """The findings of one store. Any thread may call any method, and all of them block."""

    def __init__(self, store: Store, round_seconds: float = _ROUND_SECONDS) -> None:
        self.store, self._round = store, round_seconds
        self._lock = threading.Lock()
        self._judging: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._present: dict[str, _Kept] = {}
        self._others: OrderedDict[tuple[str, _Question], _Kept] = OrderedDict()
        self._closing = threading.Event()
        self._cancellation = cancelling.Cancellation()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Judge each host in the background after its uploads, so that answers are ready."""
        self._thread = threading.Thread(target=self._follow, name="findings", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._cancellation.cancel()
        if self._thread:
            self._thread.join()

    def report(self, selection: Selection, host: str | None = None) -> Report:
        """The verdict on `host`, or on every host that the selection allows."""
        period = Scope.of(self.store, selection.since, selection.until)
        selection = replace(selection, where=of_whole_timings(selection.where or EVERYTHING))
        hosts = {
            name: each
            for name, each in self._hosts().items()
            if (selection.hosts is None or name in selection.hosts)
            and (host or given(selection.where or EVERYTHING, host=name) != NOTHING)
        }
        is_fleet = not host and selection.hosts is None
        stale = _MAX_STALE_SECONDS if self._thread and is_fleet else 0
        verdicts = [
            self._verdict(hosts[name], period.since, selection, stale)
            if name in hosts
            else Verdict(name, reason="the store has no records of such a host")
            for name in ([host.lower()] if host else hosts)
        ]
        return Report.of(period.since, period.until, verdicts)

    def _hosts(self) -> Mapping[str, _Host]:
        revisions = self.store.revisions()
        latest = {row["host"]: row["last_record"] for row in self.store.hosts()}
        return {
            name: _Host(name, revision, parse_time(latest[name]) if latest.get(name) else None)
            for name, revision in revisions.items()
        }

    def _verdict(self, host: _Host, since: datetime, asked: Selection, stale: float) -> Verdict:
        now = datetime.now(UTC)
        if since >= now:
            return Verdict(host.name, reason="the period has not begun")
        end = min(asked.until or now, now)
        span = next((span for span in _SPANS if end - since <= span), _SPANS[-1])
        is_present = end == now or (now - end < _RECENT and host.latest and host.latest < end)
        rest = given(asked.where or EVERYTHING, host=host.name)
        where = None if rest == EVERYTHING else rest
        question = _Question(None if is_present else end, span, where)
        judgement = self._judgement(host, question, stale)
        verdict = judgement.verdict(host.name, max(since, end - span), end, where is not None)
        if since < end - span and not verdict.reason:
            return replace(verdict, reason=f"only the period's last {span.days} days were judged")
        return verdict

    def _judgement(self, host: _Host, question: _Question, stale: float) -> Judgement:
        with self._lock:
            judging = self._judging[host.name]
        with judging:
            kept = self._recall(host.name, question)
            if not kept or (kept.revision != host.revision and _age(kept) >= stale):
                cancelling.check()
                read = time.monotonic()
                kept = _Kept(self._judge(host, question), host.revision, read)
                self._keep(host.name, question, kept)
        return kept.judgement

    def _recall(self, host: str, question: _Question) -> _Kept | None:
        with self._lock:
            if question == _Question():
                return self._present.get(host)
            return self._others.get((host, question))

    def _keep(self, host: str, question: _Question, kept: _Kept) -> None:
        with self._lock:
            if question == _Question():
                self._present[host] = kept
                return
            self._others[host, question] = kept
            if len(self._others) > _MAX_OTHERS:
                self._others.popitem(last=False)

    def _judge(self, host: _Host, question: _Question) -> Judgement:
        end = question.until or datetime.now(UTC)
        first, until = end - question.span, question.until or end + _AHEAD
        latest = host.latest if host.latest and host.latest < until else None
        # With no later record to keep out, the step in which the period ends is read too.
        until += _AHEAD if latest else timedelta()
        try:
            history = read_history(self.store, host.name, first - _EARLIER, until, question.where)
            if history is None:
                return Judgement(last_record=latest)
            judgement = judge(history, max(0, history.step_at(first)))
        except UsageError as error:
            return Judgement(last_record=latest, fault=f"it has too many series to read: {error}")
        except (ArithmeticError, LookupError, ValueError):
            # One host's strange data must not take away the answer for all the others.
            _log.exception("%s could not be judged", host.name)
            return Judgement(fault="the detector failed on its data; the store's log has the cause")
        return replace(judgement, last_record=latest or judgement.last_record)

    def _follow(self) -> None:
        earlier: Mapping[str, _Host] | None = None
        pause = min(1.0, self._round)
        with self._cancellation.applied():
            while not self._closing.wait(pause):
                try:
                    # Until the roll-ups are built, every judgement would read the raw records.
                    if self.store.condition().building is None:
                        earlier, pause = self._renew(earlier), self._round
                except PerflogError as error:
                    _log.debug("findings will be worked out later: %s", error)

    def _renew(self, earlier: Mapping[str, _Host] | None) -> Mapping[str, _Host]:
        """Judge each host that has changed, and has not since `earlier`. Returns the hosts."""
        hosts = self._hosts()
        for host in hosts.values():
            kept = self._recall(host.name, _Question())
            has_changed = not kept or kept.revision != host.revision
            has_paused = earlier is None or earlier.get(host.name) == host
            # A new host is read from raw records, which is worth doing only when someone asks.
            if has_changed and has_paused and not is_new(self.store, host.name, host.latest):
                self._judgement(host, _Question(), stale=0)
        return hosts


def _age(kept: _Kept) -> float:
    return time.monotonic() - kept.read
