"""The reasons for which a stretch that stands out may still be no slowdown."""

from __future__ import annotations

import math

import numpy as np

from perfstore.findings.arrays import median, quantile, running_total
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY, HOUR, WEEK, History

#: The chance that slow records which come together by accident give a finding, on a host in a day.
_FALSE_ALARM = 0.003


def is_beyond_doubt(fit: Fit, start: int, end: int, proof: float = 1) -> bool:
    """Whether the steps from index `start` up to `end` are a slowdown. `proof` scales the odds."""
    height = median(fit.excess[start:end])
    # A short slowdown's edges can leave out a step that is slow, but far less so.
    spans = (start, end), (start - 1, min(end + 1, len(fit.at)))
    return (
        height >= math.log(1.25)
        and max(_odds(fit, *span) for span in spans) >= proof * least_odds(fit.timing.history)
        and not _is_missing_lull(fit, slice(start, end))
        and not _is_habit(fit, start, end, height)
    )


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


def _is_missing_lull(fit: Fit, span: slice) -> bool:
    """Whether the timing merely did not fall, at a quiet hour or with little work to do."""
    lulls = fit.busyness[span], fit.rhythm[span] - quantile(fit.rhythm, 0.75)
    return any(np.mean(fit.steady[span] + lull) < math.log(1.12) for lull in lulls)


def _is_habit(fit: Fit, start: int, end: int, height: float) -> bool:
    """Whether the timing was nearly as slow within an hour of this time, on most days or weeks."""
    history, total = fit.timing.history, running_total(fit.steady + fit.rhythm)
    level = (total[end] - total[start]) / (end - start)
    slack = np.arange(-history.steps(HOUR), history.steps(HOUR) + 1)
    for period in map(history.steps, (DAY, WEEK)):
        back = period * np.arange(1, 6)[:, None] + slack
        firsts, ends = (
            np.minimum(np.searchsorted(fit.at, step - back), start)
            for step in (fit.at[start], fit.at[end - 1] + 1)
        )
        known = ends - firsts >= max(2, min(end - start, period) / 3)
        levels = np.where(known, (total[ends] - total[firsts]) / np.maximum(ends - firsts, 1), -99)
        earlier = levels.max(axis=1)[known.any(axis=1)]
        if len(earlier) and np.median(earlier) > level - 0.4 * height:
            return True
    return False
