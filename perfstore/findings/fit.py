"""A timing's residual: what is left of it when the work and the seasonality are taken out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfstore.findings.arrays import (
    Floats,
    Ints,
    Mask,
    best_stretch,
    despiked,
    median,
    rises,
    spread,
)
from perfstore.findings.busyness import Busyness
from perfstore.findings.seasonality import seasonality
from perfstore.findings.timings import Timing
from perfstore.findings.tuning import MIN_EARLIER_STEPS, MIN_NOISE


@dataclass(frozen=True)
class Fit:
    """Each array has an element for each step in which the timing has records."""

    timing: Timing
    #: The logarithm of how many times slower than usual each step was.
    residual: Floats
    #: What the seasonality added to the usual level, and what more or less work than usual added.
    seasonal: Floats
    busyness: Floats
    #: How much of the residual may yet be due to more work than usual.
    allowance: Floats
    #: The steps from which the usual level was learnt.
    trusted: Mask

    @classmethod
    def of(
        cls,
        timing: Timing,
        work: Busyness,
        trusted: Mask,
        trend: Floats | float = 0,
        *,
        weekly: bool = True,
    ) -> Fit:
        at, values = timing.signal.at, timing.signal.values - trend
        usual_work, other_work = work.explains(at, values, trusted)
        values = values - usual_work - other_work
        level = seasonality(timing.history, at, values, trusted, weekly=weekly)
        return cls(
            timing,
            values - level,
            level - median(level),
            other_work,
            work.allowance(at, other_work),
            trusted,
        )

    @property
    def at(self) -> Ints:
        return self.timing.signal.at

    @property
    def weights(self) -> Floats:
        return self.timing.signal.weights

    @cached_property
    def noise(self) -> float:
        """The usual scatter of one step."""
        return max(spread(self.residual[self.trusted]), MIN_NOISE)

    @cached_property
    def jitter(self) -> float:
        """The scatter from one step to the next, which no lull or fault adds to."""
        return spread(np.diff(self.residual)) / math.sqrt(2)

    @cached_property
    def steady(self) -> Floats:
        """The residual with lone outliers pulled in."""
        return despiked(self.residual, self.noise)

    def shift(self, first: int, end: int) -> float:
        """The mean residual from step `first` up to `end`, or NaN with under three steps of it."""
        within = slice(*np.searchsorted(self.at, (first, end)))
        if len(self.at[within]) < 3:
            return math.nan
        return float(np.average(self.steady[within], weights=self.weights[within]))

    def suspect(self) -> Mask:
        """The long stretch that stands out most. It must not teach what is usual."""
        size, found, jitter = len(self.at), np.zeros(len(self.at), bool), self.jitter
        # If most steps are slow then slow passes for usual, and the first steps look fast. They
        # may also be a quiet night, so only a large rise counts against a small share of them.
        before, rise = rises(self.steady, MIN_EARLIER_STEPS, 3)
        rise[rise < np.where(before < size / 4, math.log(4), 0.2)] = 0
        scores = rise * np.sqrt(before * (size - before) / size)
        change = int(np.argmax(scores))
        level = median(self.steady[: before[change]]) if scores[change] > 3 * jitter else 0
        above, line = np.minimum(self.steady - level, 1 + 2 * jitter)[MIN_EARLIER_STEPS:], 0.15
        for _ in range(2):
            start, end, total = best_stretch(above - line)
            if end - start < size / 100 or total <= 2 * jitter * math.sqrt(end - start):
                return found
            line = max(line, float(above[start:end].mean()) / 3)
        found[MIN_EARLIER_STEPS:][start:end] = True
        return found
