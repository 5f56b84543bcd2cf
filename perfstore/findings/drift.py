"""Finds a timing that has grown slower day by day."""

from __future__ import annotations

import math

import numpy as np

from perfstore.findings.arrays import Floats, medians
from perfstore.findings.episode import Episode
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY

_MIN_DAYS = 7
_MIN_RISING_DAYS = 5
_MIN_STEPS_IN_DAY = 4
_MIN_RATIO = 1.3
#: How many standard errors the slope must have.
_MIN_SCORE = 7.0


def drift(fit: Fit) -> tuple[Episode, Floats] | None:
    """The drift, and how much it has added to each of the fit's steps.

    The days' medians must follow a line that rises from some day on, and follow it better than
    they follow one step up.
    """
    history = fit.timing.history
    day = history.day[fit.at]
    sizes = np.bincount(day)
    days = np.flatnonzero(sizes >= max(_MIN_STEPS_IN_DAY, sizes.max() / 8))
    if len(days) < _MIN_DAYS:
        return None
    levels = medians(day, fit.excess, len(sizes))[days]
    if np.median(levels[-3:]) - np.median(levels[:3]) < math.log(_MIN_RATIO) / 2:
        return None
    # A sudden slowdown on the last day must neither make a drift nor hide one.
    days, levels = days[:-1], levels[:-1]
    starts = days[: len(days) - _MIN_RISING_DAYS + 1]
    ramps = np.maximum(days - starts[:, None], 0).astype(float)
    best, slope, error = _best_shape(ramps, levels)
    _, _, error_of_step = _best_shape((days >= days[1:, None]).astype(float), levels)
    scatter = max(math.sqrt(error / (len(days) - 3)), 0.01)
    score = slope * ramps[best].std() * math.sqrt(len(days)) / scatter / _MIN_SCORE
    if score < 1 or error > 0.7 * error_of_step:
        return None
    if slope * (ramps[best, -1] + 1) < math.log(_MIN_RATIO):
        return None
    start = int(np.searchsorted(day, starts[best]) + sizes[starts[best]] // 2)
    trend = slope * np.maximum(fit.at - fit.at[start], 0) * history.step / DAY
    if np.median((fit.excess - trend)[day == day[-1]]) - np.mean(levels - slope * ramps[best]) < (
        -trend[-1] / 2
    ):
        return None  # The timing is back to what it was.
    unknown = np.zeros(history.size)
    return Episode("drift", fit.timing, int(fit.at[start]), history.size, score, unknown), trend


def _best_shape(shapes: Floats, levels: Floats) -> tuple[int, float, float]:
    """Which row the levels follow best by least squares, its slope, and the squared error."""
    shapes, levels = shapes - shapes.mean(axis=1, keepdims=True), levels - levels.mean()
    slopes = shapes @ levels / (shapes**2).sum(axis=1)
    errors = ((levels - slopes[:, None] * shapes) ** 2).sum(axis=1)
    best = int(np.argmin(errors))
    return best, float(slopes[best]), float(errors[best])
