"""Makes findings of episodes. Those that began together settle their onset and leads together.

One noisy timing dates a fault poorly, so an episode carries a curve and not just a step: for every
step, the log odds that the fault began there and not at the likeliest one. That is the CUSUM of
its residual, with its peak at 0. A sharp fault gives a narrow peak, and a faint one a plateau.

1. Episodes whose curves allow a common step are one group.
2. Their curves are added, as evidence of one event is, and the median of the sum is the onset.
3. Leads are sought where the sum allows. An upgrade or a sharp jump of a sample is dated more
   exactly than any timing, so it moves the onset to itself if that step is nearly as likely.
4. Each episode takes the group's onset, unless its own records rule that out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.arrays import Floats
from perfstore.findings.busyness import Busyness, has_used_up_cpu
from perfstore.findings.changes import Change
from perfstore.findings.episode import Episode
from perfstore.findings.evidence import Evidence
from perfstore.findings.history import DAY, HOUR, History, Series
from perfstore.findings.leads import Leads, Suspect, as_lead, ranked
from perfstore.findings.measures import measure
from perfstore.findings.model import MAX_LEADS, Finding


def as_findings(
    history: History, work: Busyness, episodes: Sequence[Episode], first: int
) -> list[Finding]:
    """Their charts reach back to step `first`, or to a day before their onset."""
    leads, groups = Leads(history, work), _by_onset(history, episodes)
    return [each for group in groups for each in _findings(group, leads, first)]


def _by_onset(history: History, episodes: Sequence[Episode]) -> list[list[Episode]]:
    """Group the episodes that may well have begun at the same moment, the clearest first.

    An episode is held against a group's first one only, so that a chain of vague episodes cannot
    join two faults. A drift has no moment, and stays alone.
    """
    groups: list[list[Episode]] = []
    near = history.steps(HOUR / 4)

    def fits(episode: Episode, leader: Episode) -> bool:
        if "drift" in (episode.kind, leader.kind) or not episode.overlaps(leader):
            return False
        # The sum peaks at the step that suits both best, and says how much that costs them.
        # Two sharp episodes a step apart fail that test, and are one event all the same.
        together = (episode.odds + leader.odds).max() > tuning.POSSIBLE_ODDS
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
        # The median lies in the middle of a plateau, where the peak would lie at a chance end.
        chances = np.cumsum(np.exp(odds))
        leader = replace(leader, onset=int(np.searchsorted(chances, chances[-1] / 2)))
    suspects, change = leads.suspects(leader, odds), leads.change_near(leader, odds)
    sharp = [each.step for each in ranked(suspects, leader)[:1] if each.score > tuning.SHARP_SIGMAS]
    onset = next(
        (step for step in ([change.step] if change else sharp) if odds[step] > tuning.LIKELY_ODDS),
        leader.onset,
    )
    for episode in group:
        if _can_start(episode, onset):
            episode = replace(episode, onset=onset)
        yield _finding(episode, ranked(suspects, episode), change, first)


def _can_start(episode: Episode, onset: int) -> bool:
    """Whether the episode's own records allow the group's onset.

    Its odds may be somewhat worse there than those that let it join, since a lead may have moved
    the onset since. A stop cannot begin before its last record. Any other finding needs records
    on both sides of its onset, from which its figures are taken.
    """
    counts = episode.timing.counts
    if episode.kind == "drift" or episode.odds[onset] <= 1.5 * tuning.POSSIBLE_ODDS:
        return False
    if episode.kind == "stopped":
        return onset < episode.end and not counts[onset : episode.end].any()
    at = episode.fit.at if episode.fit else np.flatnonzero(counts)
    return bool(at[0] < onset and ((at >= onset) & (at < episode.end)).any())


def _joint_odds(group: Sequence[Episode]) -> Floats:
    """The log odds of each onset, by all of a group's timings.

    A plain sum would be far too sure: neighbouring steps share their noise, and so do the timings
    of one host. So it is divided, and many timings count for little more than two. If each step is
    ruled out by some episode, having come after its end, the clearest episode decides alone.
    """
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
        # An event has no samples. As a series that steps from 0 to 1, it gets a correlation too.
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
    figures = {"lrms": lrms} if (lrms := timing.parts[-1].params.get("lrms")) else {}
    if episode.kind == "slower" and has_used_up_cpu(history, episode.onset, episode.end):
        figures["cpu"] = "exhausted"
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
        figures=figures,
        rate=size.after["count"] / ((episode.end - episode.onset) * history.step),
    )
