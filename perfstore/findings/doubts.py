"""The reasons for which a stretch that stands out may still be no slowdown."""

from __future__ import annotations

import math

import numpy as np

from perflog.internal.records.metrics import meaning_of
from perfstore.findings.arrays import Floats, Ints, median, quantile, running_total
from perfstore.findings.episode import Episode
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY, HOUR, WEEK, History
from perfstore.findings.measures import figures

#: The chance that slow records which come together by accident give a finding, on a host in a day.
_FALSE_ALARM = 0.003
_NO_RISE = math.log(1.12)
#: The stages that take longer when jobs have more data, with that data's `kind`.
_STAGED = {"stagein": "download", "stageout": "upload"}
_SIZES = ("stagedbytes", "stagedfiles")


def is_beyond_doubt(fit: Fit, start: int, end: int, proof: float = 1) -> bool:
    """Whether the steps from index `start` up to `end` are a slowdown. `proof` scales the odds."""
    height = median(fit.excess[start:end])
    # A short slowdown's edges can leave out a step that is slow, but far less so.
    spans = (start, end), (start - 1, min(end + 1, len(fit.at)))
    return (
        height >= math.log(1.25)
        and median(fit.excess[:start]) < height / 2  # Or else it only became faster later.
        and max(_odds(fit, *span) for span in spans) >= proof * least_odds(fit.timing.history)
        and not _is_missing_lull(fit, start, end, height)
        and not _is_habit(fit, start, end, height)
    )


def matters(episode: Episode) -> bool:
    """False if the work only changed its size, or if too little time was added to be felt."""
    timing, fit = episode.timing, episode.fit
    assert fit is not None
    shift = fit.shift(episode.onset, episode.end)
    if timing.signal is not timing.seconds:
        # The time for each byte also rises when files get smaller, so the time itself must too.
        return not _rise(timing.seconds.at, timing.seconds.values, episode, doubt=2) <= shift / 3
    if kind := _STAGED.get(timing.params.get("stage", "")):
        return _adds_enough(episode, shift) and not _has_more_to_stage(episode, kind, shift)
    return _adds_enough(episode, shift)


def _adds_enough(episode: Episode, shift: float) -> bool:
    if not (least := meaning_of(episode.timing.system, episode.timing.metric, "s").least):
        return True
    seconds = figures(episode.timing, episode.onset, episode.end)[episode.timing.statistic] or 0
    return not seconds * -math.expm1(-shift) < least


def _has_more_to_stage(episode: Episode, kind: str, shift: float) -> bool:
    return any(
        _rise(each.at, np.log1p(np.abs(each.p50)), episode) > shift / 2
        for each in episode.timing.history.samples()
        if each.metric == "dtrsize" or (each.metric in _SIZES and each.params.get("kind") == kind)
    )


def _rise(at: Ints, values: Floats, episode: Episode, doubt: float = 0) -> float:
    """The mean in the episode over that before it, plus `doubt` standard errors. NaN if unknown."""
    start, end = np.searchsorted(at, (episode.onset, episode.end))
    if not 0 < start < end:
        return math.nan
    # A drift may begin with the history, and then its first third is what came before.
    earlier = values[: max(start, end // 3) if episode.kind == "drift" else start]
    error = earlier.std() / math.sqrt(end - start)
    return float(values[start:end].mean() - earlier.mean() + doubt * error)


def least_odds(history: History) -> float:
    """The log odds that a stretch needs. The more steps a day there are to try, the more it is."""
    return math.log(max(history.timed_steps_a_day, 1) / _FALSE_ALARM)


def _odds(fit: Fit, start: int, end: int) -> float:
    """The log odds against so many of the steps being so slow by accident (Berk and Jones's test).

    Timings have long tails, so the chance of a slow step is taken from its rank among earlier ones.
    """
    size, slow = end - start, np.arange(1, end - start + 1)
    scaled = fit.excess * np.sqrt(fit.weights)  # A step with fewer records scatters more.
    ranks = np.searchsorted(np.sort(scaled[:start]), np.sort(scaled[start:end])[::-1])
    chances = (start - ranks + 1) / (start + 2)
    log_ways = np.cumsum(np.log((size + 1 - slow) / slow))
    odds = -(log_ways + slow * np.log(chances) + (size - slow) * np.log1p(-chances))
    # One hiccup can touch two steps, unless they are far apart.
    is_sparse = (fit.at[end - 1] - fit.at[start]) * fit.timing.history.step >= (size - 1) * HOUR / 2
    return float(odds[(slow >= (2 if is_sparse else 3)) & (chances < slow / size)].max(initial=0))


def _is_missing_lull(fit: Fit, start: int, end: int, height: float) -> bool:
    """Whether the timing merely did not fall, with little work to do or at a quiet hour."""
    span, level = slice(start, end), fit.steady + fit.rhythm
    if np.mean(fit.steady[span] + fit.busyness[span]) < _NO_RISE:
        return True
    soon = np.searchsorted(fit.at[span], fit.at[start] + fit.timing.history.steps(2 * HOUR))
    near = min(start, end - start, max(3, int(soon)))
    jump = level[start : start + near].mean() - level[start - near : start].mean()
    lull = quantile(fit.rhythm, 0.75) - quantile(fit.rhythm[span], 0.75)
    return bool(jump < height / 3 and fit.steady[span].mean() < lull + _NO_RISE)


def _is_habit(fit: Fit, start: int, end: int, height: float) -> bool:
    """Whether the timing was nearly as slow within an hour of this time, on most days or weeks."""
    history, total = fit.timing.history, running_total(fit.steady + fit.rhythm)
    level = (total[end] - total[start]) / (end - start)
    slack = np.arange(-history.steps(HOUR), history.steps(HOUR) + 1)
    for period in map(history.steps, (DAY, WEEK)):
        lags = period * np.arange(1, 8)
        back = lags[:, None] + slack
        firsts, ends = (
            np.minimum(np.searchsorted(fit.at, step - back), start)
            for step in (fit.at[start], fit.at[end - 1] + 1)
        )
        known = ends - firsts >= max(2, min(end - start, period) / 3)
        levels = np.where(known, (total[ends] - total[firsts]) / np.maximum(ends - firsts, 1), -99)
        # A stretch is held against those with a like share of weekend, if there have been any.
        steps = np.maximum(fit.at[start:end] - np.append(0, lags)[:, None], 0)
        own, *shares = history.weekend[steps].mean(axis=1)
        seen = known.any(axis=1)
        alike = seen & (np.abs(shares - own) < 0.25)
        earlier = levels.max(axis=1)[alike if alike.any() else seen]
        if len(earlier) and np.median(earlier) > level - 0.4 * height:
            return True
    return False
