"""Runs every test on one host's history, and makes findings of what they find."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfstore.findings.absence import past_silences, patience, stops
from perfstore.findings.arrays import Floats
from perfstore.findings.busyness import Busyness
from perfstore.findings.drift import Days
from perfstore.findings.episode import Episode
from perfstore.findings.evidence import Evidence
from perfstore.findings.failing import attempts, failed_counts, failures, without_habitual
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY, HOUR, History, Series, Upgrade
from perfstore.findings.judgement import Judgement
from perfstore.findings.leads import Leads, Suspect, as_lead, ranked
from perfstore.findings.measures import measure
from perfstore.findings.model import MAX_LEADS, Finding
from perfstore.findings.slower import joins, slowdowns
from perfstore.findings.timings import MIN_STEPS, Timing, timings

#: The timings with the most records are judged, up to this many.
MAX_TIMINGS = 300
#: A parameter's value holds an episode if the other values moved by less than this share of it.
_HOLDS = 0.4


def judge(history: History, first: int) -> Judgement:
    """Find all that was in force at or after step `first`. The history must have a record."""
    every = sorted(timings(history), key=lambda timing: -timing.counts.sum())
    judged = [timing for timing in every[:MAX_TIMINGS] if len(timing.signal.at) >= MIN_STEPS]
    episodes = _slowdowns(history, judged, first)
    episodes += (each for timing in judged for each in stops(timing, first))
    for timing in attempts(history, judged):
        episodes += _failures(without_habitual(timing), first)

    leads, groups = Leads(history), _by_onset(history, episodes)
    findings = [each for group in groups for each in _findings(group, leads, first)]
    findings += (
        Finding(history.host, "silent", history.time(start), history.time(end))
        for start, end in past_silences(history, first)
    )

    def last_seen(some: Iterable[Timing]) -> dict[str, float]:
        return {
            f"{timing.system} {timing.metric}": history.start
            + history.step * (max(int(part.at[-1]) for part in timing.parts) + 1)
            for timing in some
        }

    seen = last_seen(judged)
    first_timed = min((timing.signal.at[0] for timing in judged), default=history.alive[0])
    return Judgement(
        findings,
        judged=seen,
        unjudged={name: time for name, time in last_seen(every).items() if name not in seen},
        first_record=history.time(first_timed),
        last_record=history.time(history.alive[-1] + 1),
        patience=patience(history),
        upgrades=[(history.time(step), new) for step, _, new in history.upgrades],
    )


def _slowdowns(history: History, judged: Sequence[Timing], first: int) -> list[Episode]:
    work = Busyness(history)
    found: list[Episode] = []
    quiet: list[Fit] = []
    for timing in judged:
        fit, episodes = _scan(timing, work, first)
        splits = [
            [_scan(one, work, first) for one in split if len(one.signal.at) >= MIN_STEPS]
            for split in timing.splits()
        ]
        episodes = _attributed(fit, episodes, splits)
        if (tail := timing.tail()) and len(tail.signal.at) >= MIN_STEPS:
            episodes += (
                each
                for each in _scan(tail, work, first)[1]
                if each.score >= 1.5 and not any(map(each.overlaps, episodes))
            )
        found += filter(_took_longer, episodes)
        quiet.append(fit)
    for episode in sorted(found, key=lambda episode: -episode.score):
        for fit in quiet if episode.kind == "slower" else ():
            own = (each for each in found if _same_metric(each.timing, fit.timing))
            if not any(map(episode.overlaps, own)):
                found += filter(_took_longer, filter(None, [joins(fit, episode)]))
    return found


def _same_metric(one: Timing, other: Timing) -> bool:
    return (one.system, one.metric) == (other.system, other.metric)


def _scan(timing: Timing, work: Busyness, first: int) -> tuple[Fit, list[Episode]]:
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
    if (suspect := fit.suspect()).any():
        fit = Fit.of(timing, work, ~suspect, trend)
    return fit, [*episodes, *slowdowns(fit, first)]


def _attributed(
    fit: Fit, episodes: list[Episode], splits: Sequence[Sequence[tuple[Fit, list[Episode]]]]
) -> list[Episode]:
    """Give each episode to the parameter values that hold it, or else to the whole timing."""
    held, shared = [], []
    for split in splits:
        for own, found in split:
            for episode in found:
                others = [_rise(other, episode) for other, _ in split if other is not own]
                known = [rise for rise in others if not math.isnan(rise)]
                if not known or np.median(known) < _HOLDS * _rise(own, episode):
                    held.append(episode)
                elif episode.kind == "slower":
                    shared.append(joins(fit, episode) or episode)
    return _distinct(held, [*episodes, *shared])


def _rise(fit: Fit, episode: Episode) -> float:
    if episode.kind == "slower":
        return fit.shift(episode.onset, episode.end)
    values = fit.timing.signal.values
    third = len(values) // 3
    return float(np.median(values[-third:]) - np.median(values[:third]))


def _distinct(held: list[Episode], whole: list[Episode]) -> list[Episode]:
    """One episode for each fault. Two values of one parameter can each hold one at a time."""

    def repeats(one: Episode, other: Episode) -> bool:
        mine, theirs = one.timing.params, other.timing.params
        siblings = mine.keys() == theirs.keys() and mine != theirs
        return one.kind == other.kind and one.overlaps(other) and not siblings

    def hides(one: Episode, other: Episode) -> bool:
        """Whether a value's episode accounts for most of the whole timing's."""
        shared = min(one.end, other.end) - max(one.onset, other.onset)
        return repeats(one, other) and shared >= (other.end - other.onset) / 3

    kept: list[Episode] = []
    for episode in sorted(held, key=lambda episode: -episode.score):
        if not any(repeats(each, episode) for each in kept):
            kept.append(episode)
    for episode in whole:
        if not any(hides(each, episode) for each in kept):
            kept.append(episode)
    return kept


def _took_longer(episode: Episode) -> bool:
    """False if only the time for each byte rose, as it does when files get smaller."""
    timing, fit = episode.timing, episode.fit
    if fit is None or timing.signal is timing.seconds:
        return True
    seconds = timing.seconds
    within = (seconds.at >= episode.onset) & (seconds.at < episode.end)
    earlier = seconds.values[seconds.at <= episode.onset]
    if not within.any() or not len(earlier):
        return True
    rise = float(seconds.values[within].mean() - earlier.mean())
    doubt = 2 * float(earlier.std()) / math.sqrt(within.sum())
    return rise + doubt > fit.shift(episode.onset, episode.end) / 3


def _failures(timing: Timing, first: int) -> list[Episode]:
    def rise(one: Timing, episode: Episode) -> float:
        failed, span = failed_counts(one), slice(episode.onset, episode.end)
        if one.counts[span].sum() < 3:
            return math.nan
        usual = failed[: episode.onset].sum() / max(one.counts[: episode.onset].sum(), 1)
        return float(failed[span].sum() / one.counts[span].sum() - usual)

    held: list[Episode] = []
    shared: list[Episode] = []
    for split in timing.splits():
        for own in split:
            for episode in failures(own, first):
                others = [rise(other, episode) for other in split if other is not own]
                known = [each for each in others if not math.isnan(each)]
                holds = not known or np.median(known) < _HOLDS * rise(own, episode)
                (held if holds else shared).append(episode)
    found = list(failures(timing, first))
    return _distinct(held, found + [each for each in shared if not any(map(each.overlaps, found))])


def _by_onset(history: History, episodes: list[Episode]) -> list[list[Episode]]:
    """Group the episodes that may well have begun at the same moment, the clearest first."""
    groups: list[list[Episode]] = []
    near = history.steps(HOUR / 4)

    def fits(episode: Episode, leader: Episode) -> bool:
        if "drift" in (episode.kind, leader.kind) or not episode.overlaps(leader):
            return False
        together = (episode.odds + leader.odds).max() > -10
        return bool(together) or abs(episode.onset - leader.onset) <= near

    for episode in sorted(episodes, key=lambda episode: -episode.score):
        if group := next((group for group in groups if fits(episode, group[0])), None):
            group.append(episode)
        else:
            groups.append([episode])
    return groups


def _findings(group: list[Episode], leads: Leads, first: int) -> Iterator[Finding]:
    """Settle the onset of a group from all its timings and its likeliest lead."""
    leader = group[0]
    odds = _joint_odds(group)
    if leader.kind != "drift":
        chances = np.cumsum(np.exp(odds))
        leader = replace(leader, onset=int(np.searchsorted(chances, chances[-1] / 2)))
    suspects, upgrade = leads.suspects(leader, odds), leads.upgrade_near(leader, odds)
    sharp = [each.step for each in ranked(suspects, leader)[:1] if each.score > 8]
    onset = next(
        (step for step in ([upgrade.step] if upgrade else sharp) if odds[step] > -3), leader.onset
    )
    for episode in group:
        if episode.kind != "drift" and episode.odds[onset] > -15 and _can_start(episode, onset):
            episode = replace(episode, onset=onset)
        yield _finding(episode, ranked(suspects, episode), upgrade, first)


def _can_start(episode: Episode, onset: int) -> bool:
    counts = episode.timing.counts
    if episode.kind == "stopped":
        return onset < episode.end and not counts[onset : episode.end].any()
    at = episode.fit.at if episode.fit else np.flatnonzero(counts)
    return bool(at[0] < onset and ((at >= onset) & (at < episode.end)).any())


def _joint_odds(group: Sequence[Episode]) -> Floats:
    """The log odds of each onset. Steps and timings are not independent, so they count for less."""
    odds: Floats = np.sum([episode.odds for episode in group], axis=0) / (1 + len(group) / 2)
    return odds - odds.max() if np.isfinite(odds.max()) else group[0].odds


def _finding(
    episode: Episode, suspects: Sequence[Suspect], upgrade: Upgrade | None, first: int
) -> Finding:
    timing, history = episode.timing, episode.timing.history
    size = measure(episode)
    samples = [suspect.sample.series for suspect in suspects]
    leads = [as_lead(series, episode, size.at, size.lines[0]) for series in samples]
    lines = [(series.at, series.p50) for series in samples]
    if upgrade:
        step, old, new = upgrade
        ran = (size.at >= step).astype(float)
        version = Series("sysinfo", "arcversion", "count", {}, size.at, ran, ran, ran)
        lead = as_lead(version, episode, size.at, size.lines[0])
        leads.insert(0, replace(lead, params={"version": new, "previous": old}, before=0, after=1))
        lines.insert(0, (size.at[:0], ran[:0]))
    return Finding(
        history.host,
        episode.kind,
        history.time(episode.onset),
        history.time(episode.end) if episode.end < history.size else None,
        timing.system,
        timing.metric,
        timing.params,
        size.statistic,
        size.ratio,
        size.before,
        size.after,
        tuple(leads[:MAX_LEADS]),
        Evidence.of(
            history,
            size.unit,
            [*((size.at, line) for line in size.lines), *lines[:MAX_LEADS]],
            max(0, min(first, episode.onset - history.steps(DAY))),
        ),
    )
