"""Runs every test on one host's history. docs/findings.md explains the method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from perfstore.findings.absence import past_silences, patience, stops
from perfstore.findings.attribution import Scanned, attribute_failures, attribute_slowdowns
from perfstore.findings.busyness import Busyness
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.doubts import matters
from perfstore.findings.drift import Days
from perfstore.findings.episode import Episode
from perfstore.findings.failing import attempts
from perfstore.findings.fit import Fit
from perfstore.findings.history import History
from perfstore.findings.judgement import Judgement
from perfstore.findings.model import Finding
from perfstore.findings.onsets import as_findings
from perfstore.findings.rhythm import is_weekend_in_doubt
from perfstore.findings.slower import joins, slowdowns
from perfstore.findings.timings import MIN_STEPS, Timing, timings

#: The timings with the most records are judged, up to this many.
MAX_TIMINGS = 300
#: A p95 scatters in rarer and larger ways than a median, so it must be this much clearer.
_MIN_SCORE_OF_TAIL = 1.5

#: A judge finds what was in force at or after a step. It also gets the findings that are held to
#: last, and returns its own again: ended only if it measured a recovery.
Judge = Callable[[History, int, Sequence[Finding]], Iterable[Finding]]
JUDGES: tuple[Judge, ...] = ()


def judge(history: History, first: int, lasting: Sequence[Finding] = ()) -> Judgement:
    """Find all that was in force at or after step `first`. The history must have a record."""
    every = sorted(timings(history), key=lambda timing: -timing.counts.sum())
    judged = list(filter(_has_enough, every[:MAX_TIMINGS]))
    work = Busyness(history)
    episodes = _slowdowns(judged, work, first)
    episodes += (each for timing in judged for each in stops(timing, first))
    for timing in attempts(history, judged):
        episodes += attribute_failures(timing, first)
    findings = as_findings(history, work, episodes, first)
    findings += (
        Finding(history.host, "silent", history.time(start), history.time(end))
        for start, end in past_silences(history, first)
    )
    findings += (finding for each in JUDGES for finding in each(history, first, lasting))

    def last_seen(some: Iterable[Timing]) -> dict[tuple[str, str], datetime]:
        return {(each.system, each.metric): history.time(each.end) for each in some}

    seen = last_seen(judged)
    first_timed = min((timing.signal.at[0] for timing in judged), default=history.alive[0])
    return Judgement(
        diagnose(findings),
        judged=seen,
        unjudged={name: time for name, time in last_seen(every).items() if name not in seen},
        first_record=history.time(first_timed),
        last_record=history.time(history.alive[-1] + 1),
        patience=patience(history),
        upgrades=[(history.time(step), new) for step, _, new in history.upgrades],
    )


def _has_enough(timing: Timing) -> bool:
    return len(timing.signal.at) >= MIN_STEPS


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
                if each.score >= _MIN_SCORE_OF_TAIL and not any(map(each.overlaps, episodes))
            )
        found.append(Scanned(whole.fit, list(filter(matters, episodes))))
    slower = [each for _, episodes in found for each in episodes if each.kind == "slower"]
    for episode in sorted(slower, key=lambda episode: -episode.score):
        for fit, own in found:
            if not any(map(episode.overlaps, own)) and (joined := joins(fit, episode)):
                own += filter(matters, [joined])
    return [each for _, episodes in found for each in episodes]


def _scan(timing: Timing, work: Busyness, first: int) -> Scanned:
    """Fit the timing, again without what looks wrong, and look for a drift and for slowdowns."""
    everything = np.ones(len(timing.signal.at), bool)
    fit, trend, episodes = Fit.of(timing, work, everything), np.zeros(len(everything)), []
    days = Days(fit)
    if drifting := days.drift():
        episode, trend = drifting
        fit = Fit.of(timing, work, everything, trend)
        episodes.append(replace(episode, fit=replace(fit, excess=fit.excess + trend)))
    elif (faster := days.speed_up()) is not None:
        fit, trend = Fit.of(timing, work, everything, faster), faster
    suspects = [fit.suspect()]
    if is_weekend_in_doubt(timing.history, fit.at, fit.excess + fit.rhythm):
        # A fault that passes for the weekly rhythm stands out only in a fit that has none.
        other = Fit.of(timing, work, everything, trend, weekly=False).suspect()
        if not np.array_equal(other, suspects[0]):
            suspects.append(other)
    refits = (Fit.of(timing, work, ~each, trend) if each.any() else fit for each in suspects)
    scans = (Scanned(each, list(slowdowns(each, first))) for each in refits)
    fit, slower = max(scans, key=_largest)
    return Scanned(fit, [*episodes, *slower])


def _largest(scanned: Scanned) -> float:
    """The size of the largest slowdown: its mean excess times its length."""
    fit, episodes = scanned
    sizes = (fit.shift(each.onset, each.end) * (each.end - each.onset) for each in episodes)
    return max(sizes, default=0)
