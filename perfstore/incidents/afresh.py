"""Judges a period on the spot, for a filter that the record cannot answer."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache

from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import Filter, comparisons
from perfstore import cancelling
from perfstore.findings.coverage import NO_TIMINGS, ONLY_PROBES, Coverage
from perfstore.findings.detector import Judgement, judge
from perfstore.findings.model import Finding, worst_first
from perfstore.findings.near_misses import near_misses
from perfstore.findings.reading import read_history
from perfstore.findings.verdict import Verdict
from perfstore.incidents.clock import AHEAD_SECONDS
from perfstore.incidents.judging import fault_of
from perfstore.incidents.track import covers
from perfstore.store import Store

#: One judgement serves every period of up to a week, and another every longer one.
_SPANS = (timedelta(days=7, hours=1), timedelta(days=31, hours=1))
#: The history before that span, which shows what is usual.
_EARLIER = timedelta(days=14)
_MAX_JUDGEMENTS = 1000


def narrows_timings(where: Filter) -> bool:
    """Whether a filter keeps a part of a timing's records, and does not just choose timings."""
    return any(
        each.is_param or each.name not in ("system", "metric") for each in comparisons(where)
    )


class Afresh:
    """Judges one host at a time, so that such questions leave time for all the others."""

    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, threading.Lock()
        self._judgement = lru_cache(_MAX_JUDGEMENTS)(self._judge)

    def verdict(
        self,
        host: str,
        revision: int,
        where: Filter,
        period: tuple[datetime, datetime],
        now: datetime,
    ) -> Verdict:
        """As if the store had only the records of `where`, and nothing after the period."""
        since, until = period[0], min(period[1], now)
        span = next((span for span in _SPANS if until - since <= span), _SPANS[-1])
        if until < now and (days := self._store.days(host)):
            # Records of later days change nothing in a past period.
            last_day = until.timestamp() // 86400
            revision = max((last for day, last in days.items() if day <= last_day), default=0)
        judgement = self._judgement(host, revision, where, span, until if until < now else None)
        verdict = judgement.verdict(host, max(since, until - span), until)
        if since < until - span and not verdict.reason:
            return replace(verdict, reason=f"only the period's last {span.days} days were judged")
        return verdict

    def near_misses(
        self, verdict: Verdict, period: tuple[datetime, datetime], metric: str | None
    ) -> list[str]:
        """Why the stretches that stood out in the period's last week are no findings."""
        since, until = max(period[0], period[1] - _SPANS[0]), period[1]
        start = until - _SPANS[0] - _EARLIER
        with cancelling.holding(self._turn):
            try:
                history = read_history(self._store, verdict.host, start, until, None)
                return near_misses(history, since, metric, verdict.findings) if history else []
            except Exception as error:
                return [fault_of(verdict.host, error)]

    def _judge(
        self, host: str, _revision: int, where: Filter, span: timedelta, until: datetime | None
    ) -> Judgement:
        end = until or self._store.archive.clock() + timedelta(seconds=AHEAD_SECONDS)
        narrowed = None if where == EVERYTHING else where
        with cancelling.holding(self._turn):
            try:
                history = read_history(self._store, host, end - span - _EARLIER, end, narrowed)
                if history is None:
                    return Judgement((), Coverage())
                return judge(history, max(0, history.step_at(end - span)))
            except Exception as error:
                return Judgement((), Coverage(fault=fault_of(host, error)))


def chosen(coverage: Coverage, where: Filter) -> Coverage:
    """The coverage of the timings that a filter of systems and metrics chooses."""

    def is_chosen(name: str) -> bool:
        system, _, metric = name.partition(" ")
        return given(where, system=system, metric=metric) != NOTHING

    seen, judged = (
        {name: span for name, span in spans.items() if is_chosen(name)}
        for spans in (coverage.seen, coverage.judged)
    )
    return replace(coverage, seen=seen, judged=judged)


def filtered(verdict: Verdict, kept: Sequence[Finding], where: Filter) -> Verdict:
    """A verdict on the records of `where`, joined with the host's kept findings.

    A kept finding stands in for what was found of it afresh. One that the filter leaves out still
    keeps the host from being called well.
    """

    def is_same(one: Finding, other: Finding) -> bool:
        return one.overlaps(other) and (covers(one, other) or covers(other, one))

    def is_shown(finding: Finding) -> bool:
        left = given(where, system=finding.system, metric=finding.metric)
        is_refound = any(is_same(finding, each) for each in verdict.findings)
        return finding.kind == "silent" or left == EVERYTHING or is_refound

    shown = list(filter(is_shown, kept))
    new = [each for each in verdict.findings if not any(is_same(each, old) for old in kept)]
    if where != EVERYTHING:  # The record knows better whether the host is silent, or retired.
        new = [each for each in new if each.kind != "silent"]
    found = sorted([*shown, *new], key=worst_first)
    reason = verdict.reason
    if reason == ONLY_PROBES and where != EVERYTHING:
        reason = None
    elif reason == NO_TIMINGS and where != EVERYTHING:
        reason = "no timing in the period matches the filter"
    if any(finding.alerts for finding in found):
        reason = None
    elif any(finding.alerts for finding in kept):
        reason = "it has a finding that the filter leaves out"
    return replace(verdict, findings=tuple(found), reason=reason)
