"""A timing held against what is usual for it."""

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
    running_total,
    spread,
)
from perfstore.findings.timings import Timing
from perfstore.findings.usual import Usual

#: A step is never taken to be more exact than this, however regular its timing is.
_MIN_NOISE = 0.02
#: This many steps must come before a slowdown, to show what is usual.
MIN_EARLIER = 8


@dataclass(frozen=True)
class Fit:
    """Each array has an element for each step in which the timing has records."""

    timing: Timing
    #: The logarithm of how many times slower than usual each step was.
    excess: Floats
    #: What the host's busyness added to the usual level.
    busyness: Floats
    #: The steps from which the usual level was learnt.
    trusted: Mask

    @classmethod
    def of(cls, timing: Timing, usual: Usual, trusted: Mask, trend: Floats | float = 0) -> Fit:
        values = timing.signal.values - trend
        level, busyness = usual.of(timing.signal.at, values, trusted)
        return cls(timing, values - level - busyness, busyness, trusted)

    @property
    def at(self) -> Ints:
        return self.timing.signal.at

    @property
    def weights(self) -> Floats:
        return self.timing.signal.weights

    @cached_property
    def noise(self) -> float:
        """The usual scatter of one step."""
        return max(spread(self.excess[self.trusted]), _MIN_NOISE)

    @cached_property
    def steady(self) -> Floats:
        """The excess with lone outliers pulled in."""
        return despiked(self.excess, self.noise)

    def shift(self, first: int, end: int) -> float:
        """The mean excess from step `first` up to `end`, or NaN with under three steps of it."""
        within = slice(*np.searchsorted(self.at, (first, end)))
        if len(self.at[within]) < 3:
            return math.nan
        return float(np.average(self.steady[within], weights=self.weights[within]))

    def suspect(self) -> Mask:
        """The long stretch that stands out most. It must not teach what is usual."""
        found = np.zeros(len(self.at), bool)
        # If most steps are slow then slow passes for usual, and the first steps look fast.
        earlier, total = np.arange(MIN_EARLIER, len(self.at) - 2), running_total(self.steady)
        later = len(self.at) - earlier
        rises = (total[-1] - total[earlier]) / later - total[earlier] / earlier
        change = int(np.argmax(rises * np.sqrt(earlier * later)))
        level = median(self.steady[: earlier[change]]) if rises[change] > 0.2 else 0
        start, end, _ = best_stretch(np.minimum(self.steady - level, 1)[MIN_EARLIER:] - 0.15)
        if end - start >= len(self.at) / 100:
            found[MIN_EARLIER:][start:end] = True
        return found
