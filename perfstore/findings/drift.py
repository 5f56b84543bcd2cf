"""Changes of level over days: a timing that has grown slower day by day, or has become faster."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, medians
from perfstore.findings.episode import Episode
from perfstore.findings.fit import Fit

_MIN_STEPS_IN_DAY = 4
#: A drift can add a steady share each day (a bend near 0), or a steady amount.
_BENDS = (0.01, 1.0, 4.0)


class _Shape(NamedTuple):
    """The shape that the days follow best, by least squares."""

    number: int
    height: float
    error: float
    score: float


class Days:
    """The level of each day of a fit that has enough records."""

    def __init__(self, fit: Fit) -> None:
        self._fit, history = fit, fit.timing.history
        self._day = day = history.day[fit.at]
        sizes = np.bincount(day)
        days = np.flatnonzero(sizes >= max(_MIN_STEPS_IN_DAY, sizes.max() / 8))
        # A sudden slowdown on the last day must neither make a drift nor hide one.
        self._days = days = days[:-1]
        self._levels = medians(day, fit.residual, len(sizes))[days]
        self._middles = np.bincount(day, fit.at)[days] / sizes[days]
        # A trend spoils the fit's level for weekends, so that is fitted again with each shape.
        self._weekends = np.bincount(day, history.weekend[fit.at])[days] / sizes[days]

    def drift(self) -> tuple[Episode, Floats] | None:
        """The drift, and how much it has added to each of the fit's steps.

        The days must follow a rise from some day on, and far better than they follow one step up.
        """
        fit, history, middles = self._fit, self._fit.timing.history, self._middles
        if (
            len(middles) < tuning.DRIFT_DAYS
            or np.ptp(self._levels) < math.log(tuning.DRIFT_RATIO) / 2
        ):
            return None
        starts = np.append(fit.at[0], middles[: 1 - tuning.RISING_DAYS])
        forms = [(start, bend) for start in starts for bend in _BENDS]
        best = self._best(_rises(middles, history.size, *np.array(forms).T[:, :, None]))
        if best.score < 1 or best.height < math.log(tuning.DRIFT_RATIO):
            return None
        # A step in the course of a day leaves that day at some level in between.
        steps = self._steps(1)
        partial = [share * steps[:-1] + (1 - share) * steps[1:] for share in (0.25, 0.5, 0.75)]
        if best.error > tuning.DRIFT_ERROR_SHARE * self._best(np.vstack((steps, *partial))).error:
            return None
        start, bend = forms[best.number]
        trend = best.height * _rises(fit.at, history.size, start, bend)
        left, last = fit.residual - trend, self._day == self._day[-1]
        if np.median(left[last]) < np.median(left) - best.height / 2:
            return None  # The timing is back to what it was.
        onset = int(fit.at[max(1, np.searchsorted(fit.at, start))])
        unknown = np.zeros(history.size)
        return Episode("drift", fit.timing, onset, history.size, best.score, unknown), trend

    def speed_up(self) -> Floats | None:
        """How much slower each step was before a lasting speed-up, whose level is now usual."""
        fit = self._fit
        if len(self._levels) < tuning.DRIFT_DAYS or np.ptp(self._levels) < math.log(
            tuning.DRIFT_RATIO
        ):
            return None
        best = self._best(self._steps(tuning.FASTER_DAYS))
        if best.score > -1 or best.height > -math.log(tuning.DRIFT_RATIO):
            return None
        # The speed-up lies between the middles of two days, where the running sum turns.
        middle = np.mean(self._levels[: best.number + 1]) + best.height / 2
        first, end = np.searchsorted(fit.at, self._middles[best.number : best.number + 2])
        change = first + np.argmax(np.cumsum(fit.steady[first : end + 1] - middle))
        return np.where(np.arange(len(fit.at)) <= change, -best.height, 0)

    def _steps(self, least_after: int) -> Floats:
        """A row for each day but the first, which steps from 0 to 1 on that day."""
        firsts = self._days[1 : len(self._days) - least_after + 1]
        return np.asarray(self._days >= firsts[:, None], np.float64)

    def _best(self, shapes: Floats) -> _Shape:
        known = np.stack((np.ones(len(self._days)), self._weekends), axis=1)
        rows = np.vstack((self._levels, shapes))
        rows -= rows @ known @ np.linalg.pinv(known)
        levels, shapes = rows[0], rows[1:]
        sizes = (shapes**2).sum(axis=1) + 1e-9
        heights = shapes @ levels / sizes
        errors = ((levels - heights[:, None] * shapes) ** 2).sum(axis=1)
        best = int(np.argmin(errors))
        scatter = max(math.sqrt(errors[best] / (len(levels) - 4)), 0.01)
        score = heights[best] * math.sqrt(sizes[best]) / scatter / tuning.DRIFT_SIGMAS
        return _Shape(best, float(heights[best]), float(errors[best]), float(score))


def _rises(steps: Floats | Ints, end: int, start: Floats | float, bend: Floats | float) -> Floats:
    """0 up to step `start`, and from there rising to 1 at step `end`."""
    way = np.maximum(steps - start, 0) / (end - start)
    return np.asarray(np.log1p(bend * way) / np.log1p(bend))
