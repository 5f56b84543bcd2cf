"""A series' seasonality: its usual level by the time of day, and by the kind of day."""

from __future__ import annotations

import math

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, Mask, median, medians, spread
from perfstore.findings.history import DAY, History, is_weekend

_MIN_STEPS_IN_SLOT = 16


def seasonality(
    history: History, at: Ints, values: Floats, trusted: Mask, *, weekly: bool = True
) -> Floats:
    """The usual value at each of the steps `at`, as learnt from those that are `trusted`."""
    usual = np.full(len(at), median(values[trusted]))
    if not _shows_days(history, at, trusted):
        return usual
    usual += _by_time_of_day(history, at, values - usual, trusted, most=48)
    if weekly and _shows_weekend(history, at[trusted]):
        weekend = history.weekend[at] == 1
        for kind in (weekend, ~weekend):
            left = (values - usual)[kind]
            usual[kind] += _by_time_of_day(history, at[kind], left, trusted[kind], most=12)
    return usual


def is_weekend_in_doubt(history: History, at: Ints, values: Floats) -> bool:
    """Whether what looks like weekly seasonality may be a fault, on either kind of day."""
    if not _shows_weekend(history, at):
        return False
    dates, date_of_step, sizes = np.unique(
        history.date[at], return_inverse=True, return_counts=True
    )
    is_whole = sizes >= sizes.max() / 2
    levels = medians(date_of_step, values, len(dates))[is_whole]
    weekend = is_weekend(dates[is_whole])
    if weekend.all() or not weekend.any():
        return False
    lull = levels[~weekend].mean() - levels[weekend].mean()
    if abs(lull) < math.log(tuning.SLIGHT_LULL_RATIO):
        return False
    # With seasonality, each day is nearer to the level of its own kind than to that of the other.
    way = (levels - levels[weekend].mean()) / lull
    if ((way < 0.5) != weekend).any():
        return True
    # A single change of level between the two kinds is just what a fault would also give.
    low, high = np.log(tuning.LULL_RATIOS)
    return bool(np.count_nonzero(np.diff(weekend)) == 1 and not low < lull < high)


def _shows_days(history: History, at: Ints, trusted: Mask) -> bool:
    """Whether the trusted steps cover three days, or two of at least four."""
    known = _days_covered(history, at[trusted])
    return known >= tuning.MIN_SEASONAL_DAYS or (
        known >= tuning.MIN_SEASONAL_DAYS - 1
        and _days_covered(history, at) >= tuning.MIN_SEASONAL_DAYS + 1
    )


def _shows_weekend(history: History, at: Ints) -> bool:
    """Whether the steps cover enough of both kinds of day, or lie on four dates of each kind."""
    weekend = history.weekend[at] == 1
    return all(
        _days_covered(history, some) >= tuning.MIN_WEEKEND_DAYS or len(set(history.date[some])) >= 4
        for some in (at[weekend], at[~weekend])
    )


def _days_covered(history: History, at: Ints) -> float:
    """The time from each step to the next, leaving out any pause of over half a day."""
    pauses = np.diff(at) * history.step
    return float(pauses[pauses <= DAY / 2].sum() / DAY)


def _by_time_of_day(history: History, at: Ints, values: Floats, trusted: Mask, most: int) -> Floats:
    slots = int(np.clip(trusted.sum() // _MIN_STEPS_IN_SLOT, 1, most))
    slot = (history.time_of_day[at] * slots).astype(np.int64)
    known, values = slot[trusted], values[trusted]
    levels = medians(known, values, slots)
    # A level that chance could give is no seasonality, and would only add noise.
    variances = (
        2 * spread(values - levels[known]) ** 2 / np.bincount(known, minlength=slots).clip(1)
    )
    return np.asarray(levels * (1 - variances / (levels**2 + 1e-12)).clip(0))[slot]
