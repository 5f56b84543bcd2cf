"""A timing's usual level, in a form that can be stored and held against later records."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perfstore.findings.arrays import Floats, Ints, median, medians, run_means, spread
from perfstore.findings.history import History, Series
from perfstore.findings.seasonality import seasonality
from perfstore.findings.timings import Timing, with_own_level
from perfstore.findings.tuning import MIN_NOISE

#: An hour's steps.
HOUR_STEPS = 12
_SLOTS = 48


@dataclass(frozen=True)
class Usual:
    """Every figure is a logarithm. Unlike the detector's fit, it takes no account of the work."""

    #: The level of each part of the timing. The empty key stands for every part.
    levels: dict[str, float]
    #: What each hour of a working day adds, and then each hour of a weekend.
    by_hour: list[float]
    #: The scatter of one step, and of the mean of an hour's steps.
    noise: float
    wander: float

    @classmethod
    def of(cls, timing: Timing, end: int) -> Usual | None:
        """As the steps before `end` show it, or `None` if they have no record."""
        parts = [part.only(part.at < end) for part in timing.judged_parts if part.at[0] < end]
        if not parts:
            return None
        known = with_own_level(parts)
        levels = {_key(part): median(timing.logs(part)) for part in known} or {
            "": median(np.concatenate([timing.logs(part) for part in parts]))
        }
        at, values = _over_levels(timing, parts, levels)
        history, slots = timing.history, timing.history.hour_slot[at]
        swing = seasonality(history, at, values, np.ones(len(at), bool))
        # An hour with no records on one kind of day is taken to be as it is on the other.
        either = np.tile(medians(slots % 24, swing, 24), 2)
        is_known = np.bincount(slots, minlength=_SLOTS) > 0
        by_hour = np.where(is_known, medians(slots, swing, _SLOTS), either)
        excess = values - by_hour[slots]
        noise = max(spread(excess), MIN_NOISE)
        wander = noise / math.sqrt(HOUR_STEPS)
        if len(at) >= 4 * HOUR_STEPS:
            wander = max(wander, spread(run_means(excess.clip(-3 * noise, 3 * noise), HOUR_STEPS)))
        return cls(levels, by_hour.round(3).tolist(), noise, wander)

    def excess(self, timing: Timing) -> tuple[Ints, Floats]:
        """The steps with records of a known part, and how much slower than usual each is."""
        at, values = _over_levels(timing, timing.judged_parts, self.levels)
        return at, values - self.swing(timing.history, at)

    def swing(self, history: History, at: Ints) -> Floats:
        """What the time of day and of the week adds in each of these steps."""
        return np.array(self.by_hour)[history.hour_slot[at]]


def _over_levels(
    timing: Timing, parts: Sequence[Series], levels: dict[str, float]
) -> tuple[Ints, Floats]:
    sums, counts = np.zeros((2, timing.history.size))
    for part in parts:
        if (level := levels.get(_key(part), levels.get(""))) is not None:
            sums[part.at] += part.count * (timing.logs(part) - level)
            counts[part.at] += part.count
    at = np.flatnonzero(counts)
    return at, sums[at] / counts[at]


def _key(part: Series) -> str:
    return ";".join([part.metric, *map("=".join, sorted(part.params.items()))])
