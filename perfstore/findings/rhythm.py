"""A series' daily and weekly rhythm."""

from __future__ import annotations

import numpy as np

from perfstore.findings.arrays import Floats, Ints, Mask, median, medians, spread
from perfstore.findings.history import DAY, History

#: With fewer days than this, a fault could pass for the rhythm.
_MIN_RHYTHM_DAYS = 3
_MIN_WEEKEND_DAYS = 1.5
_MIN_STEPS_IN_SLOT = 16


def rhythm(history: History, at: Ints, values: Floats, trusted: Mask) -> Floats:
    """The usual value at each of the steps `at`, as learnt from those that are `trusted`."""
    usual = np.full(len(at), median(values[trusted]))
    if _days_covered(history, at[trusted]) < _MIN_RHYTHM_DAYS:
        return usual
    usual += _by_time_of_day(history, at, values - usual, trusted, most=48)
    weekend = history.weekend[at] == 1
    kinds = weekend, ~weekend
    if min(_days_covered(history, at[trusted & kind]) for kind in kinds) >= _MIN_WEEKEND_DAYS:
        for kind in kinds:
            left = (values - usual)[kind]
            usual[kind] += _by_time_of_day(history, at[kind], left, trusted[kind], most=12)
    return usual


def _days_covered(history: History, at: Ints) -> float:
    """The time from each step to the next, leaving out any pause of over half a day."""
    pauses = np.diff(at) * history.step
    return float(pauses[pauses <= DAY / 2].sum() / DAY)


def _by_time_of_day(history: History, at: Ints, values: Floats, trusted: Mask, most: int) -> Floats:
    slots = int(np.clip(trusted.sum() // _MIN_STEPS_IN_SLOT, 1, most))
    slot = (history.time_of_day[at] * slots).astype(np.int64)
    known, values = slot[trusted], values[trusted]
    levels = medians(known, values, slots)
    # A level that chance could give is no rhythm, and would only add noise.
    variances = (
        2 * spread(values - levels[known]) ** 2 / np.bincount(known, minlength=slots).clip(1)
    )
    return np.asarray(levels * (1 - variances / (levels**2 + 1e-12)).clip(0))[slot]
