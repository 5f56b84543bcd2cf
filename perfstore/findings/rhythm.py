"""A series' daily and weekly rhythm."""

from __future__ import annotations

import math

import numpy as np

from perfstore.findings.arrays import Floats, Ints, Mask, median, medians, spread
from perfstore.findings.history import DAY, History

#: With fewer days than this, a fault could pass for the rhythm.
_MIN_RHYTHM_DAYS = 3
_MIN_WEEKEND_DAYS = 1.5
_MIN_STEPS_IN_SLOT = 16
#: How much quicker than working days a host's first weekend may be, as logarithms. It can seem a
#: little slower, where too much was allowed for its lack of work. A slight lull hides no fault.
_MIN_LULL, _SLIGHT_LULL, _MAX_LULL = math.log(1 / 1.5), math.log(1.2), math.log(3)


def rhythm(history: History, at: Ints, values: Floats, trusted: Mask) -> Floats:
    """The usual value at each of the steps `at`, as learnt from those that are `trusted`."""
    usual = np.full(len(at), median(values[trusted]))
    if not _shows_days(history, at, trusted):
        return usual
    usual += _by_time_of_day(history, at, values - usual, trusted, most=48)
    if _shows_weekends(history, at[trusted], (values - usual)[trusted]):
        weekend = history.weekend[at] == 1
        for kind in (weekend, ~weekend):
            left = (values - usual)[kind]
            usual[kind] += _by_time_of_day(history, at[kind], left, trusted[kind], most=12)
    return usual


def _shows_days(history: History, at: Ints, trusted: Mask) -> bool:
    """Whether the steps show the daily rhythm. One day less will do if a long fault is left out."""
    known = _days_covered(history, at[trusted])
    return known >= _MIN_RHYTHM_DAYS or (
        known >= _MIN_RHYTHM_DAYS - 1 and _days_covered(history, at) >= _MIN_RHYTHM_DAYS + 1
    )


def _shows_weekends(history: History, at: Ints, values: Floats) -> bool:
    """Whether the steps show how weekends differ from working days.

    With one weekend, a fault that covers it or the days after it would pass for that difference.
    So the weekend must then be a lull of an ordinary depth, beside every working day.
    """
    weekend = history.weekend[at] == 1
    covered = [_days_covered(history, at[kind]) for kind in (weekend, ~weekend)]
    if min(covered) < _MIN_WEEKEND_DAYS:
        return False
    if covered[0] >= 2 + _MIN_WEEKEND_DAYS:  # This is a second weekend.
        return True
    working = values[~weekend] - median(values[weekend])
    lull = median(working)
    if _MIN_LULL < lull < _SLIGHT_LULL:
        return True
    days = history.date[at[~weekend]] - history.date[0]
    sizes = np.bincount(days)
    by_day = medians(days, working, len(sizes))[sizes >= sizes.max() / 2]
    return bool(0 < lull < _MAX_LULL and by_day.min() > lull / 2)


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
