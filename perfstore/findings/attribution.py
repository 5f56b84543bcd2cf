"""Gives each episode to the parameter value that holds it, or else to the whole timing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.episode import Episode
from perfstore.findings.failing import failed_counts, failures, without_habitual
from perfstore.findings.fit import Fit
from perfstore.findings.slower import joins
from perfstore.findings.timings import Timing


class Scanned(NamedTuple):
    fit: Fit
    episodes: list[Episode]


def attribute_slowdowns(whole: Scanned, splits: Sequence[Sequence[Scanned]]) -> list[Episode]:
    """Each of `splits` is one parameter, with the scan of each of its values."""
    held, shared = [], []
    for split in splits:
        for own, found in split:
            for episode in found:
                others = (_rise(other, episode) for other, _ in split if other is not own)
                if _holds(_rise(own, episode), others) or _spares_most(own, split, episode):
                    held.append(episode)
                elif episode.kind == "slower":
                    shared.append(joins(whole.fit, episode) or episode)
    return _distinct(held, [*whole.episodes, *shared])


def attribute_failures(timing: Timing, first: int) -> list[Episode]:
    """The timing's failures that reach past step `first`."""
    held: list[Episode] = []
    shared: list[Episode] = []
    for split in timing.splits():
        for own in split:
            for episode in failures(own, first):
                others = (_more_failed(other, episode) for other in split if other is not own)
                (held if _holds(_more_failed(own, episode), others) else shared).append(episode)
    found = list(failures(without_habitual(timing), first))
    return _distinct(held, found + [each for each in shared if not any(map(each.overlaps, found))])


def _holds(own: float, others: Iterable[float]) -> bool:
    """Whether one value changed far more than the others. NaN is one with too few records."""
    known = [each for each in others if not math.isnan(each)]
    return not known or float(np.median(known)) < tuning.HOLDING_SHARE * own


def _spares_most(own: Fit, split: Sequence[Scanned], episode: Episode) -> bool:
    """Whether most records are of values that kept their level, so that the whole did not slow."""
    line, span = tuning.HOLDING_SHARE * _rise(own, episode), slice(episode.onset, episode.end)
    records = [(fit.timing.counts[span].sum(), _rise(fit, episode) < line) for fit, _ in split]
    return bool(sum(count if is_spared else -count for count, is_spared in records) > 0)


def _more_failed(timing: Timing, episode: Episode) -> float:
    failed, span = failed_counts(timing), slice(episode.onset, episode.end)
    if timing.counts[span].sum() < 3:
        return math.nan
    usual = failed[: episode.onset].sum() / max(timing.counts[: episode.onset].sum(), 1)
    return float(failed[span].sum() / timing.counts[span].sum() - usual)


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
