"""Makes findings of episodes. Those that began together settle their onset and leads together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfstore.findings.arrays import Floats
from perfstore.findings.busyness import Busyness
from perfstore.findings.changes import Change
from perfstore.findings.episode import Episode
from perfstore.findings.evidence import Evidence
from perfstore.findings.history import DAY, HOUR, History, Series
from perfstore.findings.leads import Leads, Suspect, as_lead, ranked
from perfstore.findings.measures import measure
from perfstore.findings.model import MAX_LEADS, Finding

#: Log odds against the likeliest onset. A step above the first is as good a choice. A step above
#: the second is possible, and so is taken if the rest of a group began there.
_LIKELY, _POSSIBLE = -3, -10
#: A lead that jumps by this many standard deviations dates a finding better than its timing does.
_SHARP = 8


def as_findings(
    history: History, work: Busyness, episodes: Sequence[Episode], first: int
) -> list[Finding]:
    """Their charts reach back to step `first`, or to a day before their onset."""
    leads, groups = Leads(history, work), _by_onset(history, episodes)
    return [each for group in groups for each in _findings(group, leads, first)]


def _by_onset(history: History, episodes: Sequence[Episode]) -> list[list[Episode]]:
    """Group the episodes that may well have begun at the same moment, the clearest first."""
    groups: list[list[Episode]] = []
    near = history.steps(HOUR / 4)

    def fits(episode: Episode, leader: Episode) -> bool:
        if "drift" in (episode.kind, leader.kind) or not episode.overlaps(leader):
            return False
        together = (episode.odds + leader.odds).max() > _POSSIBLE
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
    suspects, change = leads.suspects(leader, odds), leads.change_near(leader, odds)
    sharp = [each.step for each in ranked(suspects, leader)[:1] if each.score > _SHARP]
    onset = next(
        (step for step in ([change.step] if change else sharp) if odds[step] > _LIKELY),
        leader.onset,
    )
    for episode in group:
        if _can_start(episode, onset):
            episode = replace(episode, onset=onset)
        yield _finding(episode, ranked(suspects, episode), change, first)


def _can_start(episode: Episode, onset: int) -> bool:
    counts = episode.timing.counts
    if episode.kind == "drift" or episode.odds[onset] <= 1.5 * _POSSIBLE:
        return False
    if episode.kind == "stopped":
        return onset < episode.end and not counts[onset : episode.end].any()
    at = episode.fit.at if episode.fit else np.flatnonzero(counts)
    return bool(at[0] < onset and ((at >= onset) & (at < episode.end)).any())


def _joint_odds(group: Sequence[Episode]) -> Floats:
    """The log odds of each onset. Steps and timings are not independent, so they count for less."""
    odds: Floats = np.sum([episode.odds for episode in group], axis=0) / (1 + len(group) / 2)
    return odds - odds.max() if np.isfinite(odds.max()) else group[0].odds


def _finding(
    episode: Episode, suspects: Sequence[Suspect], change: Change | None, first: int
) -> Finding:
    timing, history = episode.timing, episode.timing.history
    size = measure(episode)
    samples = [suspect.sample.series for suspect in suspects]
    leads = [as_lead(series, episode, size.at, size.lines[0]) for series in samples]
    lines = [(series.at, series.p50) for series in samples]
    if change:
        ran = (size.at >= change.step).astype(float)
        metric, params = "hostchange", {"kind": change.kind, "options": ", ".join(change.names)}
        if change.kind == "upgrade":
            metric, params = "arcversion", {"version": change.names[1], "previous": change.names[0]}
        switch = Series("sysinfo", metric, "count", params, size.at, ran, ran, ran)
        leads.insert(
            0, replace(as_lead(switch, episode, size.at, size.lines[0]), before=0, after=1)
        )
        lines.insert(0, (size.at[:0], ran[:0]))
    charted = [*((size.at, line) for line in size.lines), *lines[:MAX_LEADS]]
    day_before = episode.onset - history.steps(DAY)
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
        Evidence.of(history, size.unit, charted, max(0, min(first, day_before))),
        figures={"lrms": lrms} if (lrms := timing.parts[-1].params.get("lrms")) else {},
        rate=size.after["count"] / ((episode.end - episode.onset) * history.step),
    )
