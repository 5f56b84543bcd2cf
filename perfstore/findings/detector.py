"""Runs every test on one host's history. docs/internals/findings.md explains the method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.absence import patience, stops
from perfstore.findings.attribution import Scanned, attribute_failures, attribute_slowdowns
from perfstore.findings.busyness import Busyness
from perfstore.findings.coverage import Coverage
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.drift import Days
from perfstore.findings.episode import Episode
from perfstore.findings.failing import attempts, strikes_many_jobs
from perfstore.findings.fit import Fit
from perfstore.findings.history import History
from perfstore.findings.jobs.judge import judge_jobs
from perfstore.findings.model import Finding
from perfstore.findings.onsets import as_findings
from perfstore.findings.seasonality import is_weekend_in_doubt
from perfstore.findings.slower import joins, slowdowns
from perfstore.findings.timings import Timing, timings
from perfstore.findings.verdict import Verdict
from perfstore.findings.vetoes import MORE_WORK, OF_EPISODES, first_veto
from perfstore.findings.vitals import vitals

#: A judge finds what was in force at or after a step. It also gets the findings that are held to
#: last, and returns its own again: ended only if it measured a recovery.
Judge = Callable[[History, int, Sequence[Finding]], Iterable[Finding]]
JUDGES: tuple[Judge, ...] = (vitals, judge_jobs)


class Judgement(NamedTuple):
    """What one history shows by itself, with nothing remembered from before."""

    findings: Sequence[Finding]
    coverage: Coverage

    def verdict(self, host: str, since: datetime, until: datetime) -> Verdict:
        every = self.coverage.silences(host, until.timestamp())
        silences = diagnose(each for each in every if not self.coverage.is_brief(each))
        found = (each for each in (*self.findings, *silences) if (each.ended or until) > since)
        return self.coverage.verdict(host, found, since, until)


def judge(history: History, first: int) -> Judgement:
    """Find all that was in force at or after step `first`. The history must have a record."""
    findings = detect(history, first)
    if history.selected is history.series:  # The other judges go by no filter.
        findings += (finding for each in JUDGES for finding in each(history, first, ()))
    every, coverage = timings(history), Coverage(patience=patience(history))
    coverage.add(history, every, judged_of(every))
    return Judgement(diagnose(findings), coverage)


def detect(history: History, first: int, baseline: History | None = None) -> list[Finding]:
    """The detector's own findings that reach past step `first`.

    `baseline` is the history with known trouble left out. Its gaps are no stops.
    """
    work, judged = Busyness(history), judged_of(timings(history))
    episodes = [each for timing in judged for each in stops(timing, first)]
    if baseline and baseline is not history:
        history, judged = baseline, judged_of(timings(baseline))
    episodes = [*_slowdowns(judged, work, first), *episodes]
    for timing in attempts(history, judged):
        episodes += filter(strikes_many_jobs, attribute_failures(timing, first))
    return as_findings(history, work, episodes, first)


def passed_over(history: History, first: int) -> list[Episode]:
    """The stretches past step `first` that stood out and were no finding, each with its veto."""
    work = Busyness(history)
    vetoed: list[Episode] = []
    for whole in judged_of(timings(history)):
        told: list[Episode] = []
        for timing in filter(_has_enough, chain([whole], *whole.splits())):
            fit = _scan(timing, work, first).fit
            idle = replace(fit, residual=fit.residual + fit.busyness, allowance=0 * fit.allowance)
            own = (
                replace(each, veto=each.veto or first_veto(OF_EPISODES, each))
                for each in slowdowns(fit, first)
            )
            busy = (replace(each, veto=MORE_WORK) for each in slowdowns(idle, first))
            for episode in chain(own, busy):
                if episode.end > first and not any(map(episode.overlaps, told)):
                    told.append(episode)
        vetoed += (each for each in told if each.veto)
    return vetoed


def judged_of(every: Iterable[Timing]) -> list[Timing]:
    """The timings that are judged, those with the most records first."""
    commonest = sorted(every, key=lambda timing: -timing.counts.sum())[: tuning.MAX_TIMINGS]
    return list(filter(_has_enough, commonest))


def _has_enough(timing: Timing) -> bool:
    return len(timing.signal.at) >= tuning.MIN_STEPS


def _matters(episode: Episode) -> bool:
    return not first_veto(OF_EPISODES, episode)


def _slowdowns(judged: Sequence[Timing], work: Busyness, first: int) -> list[Episode]:
    """Scan each timing whole, by each parameter's values, and by its tail."""
    found: list[Scanned] = []
    for timing in judged:
        whole = _scan(timing, work, first)
        splits = [
            [_scan(one, work, first) for one in filter(_has_enough, split)]
            for split in timing.splits()
        ]
        episodes = attribute_slowdowns(whole, splits)
        if (tail := timing.tail()) and _has_enough(tail):
            episodes += (
                each
                for each in _scan(tail, work, first).episodes
                if each.score >= tuning.MIN_TAIL_SCORE and not any(map(each.overlaps, episodes))
            )
        found.append(Scanned(whole.fit, list(filter(_matters, episodes))))
    slower = [each for _, episodes in found for each in episodes if each.kind == "slower"]
    for episode in sorted(slower, key=lambda episode: -episode.score):
        for fit, own in found:
            if not any(map(episode.overlaps, own)) and (joined := joins(fit, episode)):
                own += filter(_matters, [joined])
    return [each for _, episodes in found for each in episodes]


def _scan(timing: Timing, work: Busyness, first: int) -> Scanned:
    """Fit the timing, again without what looks wrong, and look for a drift and for slowdowns."""
    everything = np.ones(len(timing.signal.at), bool)
    fit, trend, episodes = Fit.of(timing, work, everything), np.zeros(len(everything)), []
    days = Days(fit)
    if drifting := days.drift():
        episode, trend = drifting
        fit = Fit.of(timing, work, everything, trend)
        episodes.append(replace(episode, fit=replace(fit, residual=fit.residual + trend)))
    elif (faster := days.speed_up()) is not None:
        fit, trend = Fit.of(timing, work, everything, faster), faster
    suspects = [fit.suspect()]
    if is_weekend_in_doubt(timing.history, fit.at, fit.residual + fit.seasonal):
        # A fault that passes for the weekly seasonality stands out only in a fit that has none.
        other = Fit.of(timing, work, everything, trend, weekly=False).suspect()
        if not np.array_equal(other, suspects[0]):
            suspects.append(other)
    refits = (Fit.of(timing, work, ~each, trend) if each.any() else fit for each in suspects)
    scans = (
        Scanned(each, [one for one in slowdowns(each, first) if not one.veto]) for each in refits
    )
    fit, slower = max(scans, key=_largest)
    return Scanned(fit, [*episodes, *slower])


def _largest(scanned: Scanned) -> float:
    """The size of the largest slowdown: its mean residual times its length."""
    fit, episodes = scanned
    sizes = (fit.shift(each.onset, each.end) * (each.end - each.onset) for each in episodes)
    return max(sizes, default=0)
