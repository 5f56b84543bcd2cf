"""Keeps known trouble out of what the detector takes to be usual."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfstore.findings.history import DAY, HOUR, WEEK, History, Series
from perfstore.findings.model import Finding
from perfstore.incidents.decisions import Decision
from perfstore.incidents.recovery import holds
from perfstore.incidents.track import Track

#: A finding, and the first step and the end of its records that are left out.
_Gap = tuple[Finding, int, int]


def without_trouble(
    history: History, tracks: Sequence[Track], accepted: Iterable[Decision]
) -> History:
    """The history, with only the records that show how things should be in `selected`.

    Left in, a fault that lasts would become the usual level, and one that keeps coming back would
    pass for the worst hour of an ordinary day. Of an accepted fault, it is the records from before
    it that are left out.
    """
    gaps = [*_troubles(history, tracks), *_superseded(history, accepted)]
    if not gaps:
        return history
    left = (_without(series, gaps) for series in history.selected)
    return replace(history, selected=[series for series in left if len(series.at)])


def _troubles(history: History, tracks: Sequence[Track]) -> Iterator[_Gap]:
    own = [
        track
        for track in tracks
        if track.source == "detector" and track.finding.kind != "stopped"
        if not track.is_withdrawn and track.accepted is None
    ]
    for track in own:
        finding = track.finding
        if finding.ended and not any(_is_routine(finding, each.finding) for each in own):
            yield finding, history.step_at(finding.onset), history.step_at(finding.ended)
        elif finding.lasting and not track.is_settling(history.time(history.size)):
            yield finding, history.step_at(finding.onset), history.size


def _is_routine(one: Finding, other: Finding) -> bool:
    """Whether two slowdowns came a day or a week apart, as those of a nightly backup do."""
    if one.subject != other.subject or one.kind != "slower" or other.lasting:
        return False
    apart = abs(one.onset - other.onset).total_seconds()
    return any(abs(apart - period) <= HOUR for period in (DAY, WEEK))


def _superseded(history: History, accepted: Iterable[Decision]) -> Iterator[_Gap]:
    for decision in accepted:
        if decision.through < history.end:
            # Of a fault that grew as it lasted, it is the last level that was accepted.
            last_day = history.step_of(decision.through - DAY)
            for finding in decision.findings:
                if finding.kind in ("slower", "drift", "failing"):
                    yield finding, 0, max(history.step_at(finding.onset), last_day)


def _without(series: Series, gaps: Sequence[_Gap]) -> Series:
    kept = None
    for finding, first, end in gaps:
        # Failed transfers say nothing against the times of those that completed.
        if series.metric == finding.metric and holds(finding, series):
            kept = np.ones(len(series.at), bool) if kept is None else kept
            kept &= (series.at < first) | (series.at >= end)
    return series if kept is None else series.only(kept)
