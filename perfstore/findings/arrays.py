"""Robust statistics on arrays. Timings have long tails, which would let one record decide."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def quantile(values: Floats, share: float) -> float:
    """The nearest value of that rank. It is many times quicker than `np.quantile`."""
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def median(values: Floats) -> float:
    return quantile(values, 0.5)


def spread(values: Floats) -> float:
    """The standard deviation about 0, if the values are normal but for a fifth of outliers."""
    return quantile(np.abs(values), 0.8) / 1.28


def upper_spread(values: Floats) -> float:
    """The same as `spread`, as the values above 0 alone suggest it."""
    return quantile(values, 0.9) / 1.28


def medians(groups: Ints, values: Floats, size: int) -> Floats:
    """The median of each group from 0 up to `size`, and 0 for a group with no values."""
    # One sort orders the values within their groups, as each group is moved to a range of its own.
    width = 2 * float(np.abs(values).max()) + 1
    ordered = np.sort(values + groups * width)
    counts = np.bincount(groups, minlength=size)
    filled = np.flatnonzero(counts)
    first, counts = (np.cumsum(counts) - counts)[filled], counts[filled]
    middle = (ordered[first + (counts - 1) // 2] + ordered[first + counts // 2]) / 2
    found = np.zeros(size)
    found[filled] = middle - filled * width
    return found


def running_total(values: Floats | Mask) -> Floats:
    """Element `n` is the sum of the first `n` values."""
    return np.concatenate(([0.0], np.cumsum(values)))


def run_means(values: Floats | Mask, length: int) -> Floats:
    """The mean of every run of that many values."""
    total = running_total(values)
    return (total[length:] - total[:-length]) / length


def smoothed(values: Floats, reach: int) -> Floats:
    """The mean of each value with up to `reach` neighbours on each side."""
    total, places = running_total(values), np.arange(len(values))
    first, end = np.maximum(places - reach, 0), np.minimum(places + reach + 1, len(values))
    return np.asarray((total[end] - total[first]) / (end - first))


def despiked(values: Floats, margin: float) -> Floats:
    """The values, with each brought within `margin` of the median of it and its two neighbours."""
    padded = np.concatenate((values[1:2], values, values[-2:-1]))
    low, high = np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:])
    return np.clip(values, low - margin, high + margin)


def best_stretch(gains: Floats) -> tuple[int, int, float]:
    """The start, end and sum of the run of values with the largest sum (a CUSUM)."""
    total = running_total(gains)
    end = int(np.argmax(total - np.minimum.accumulate(total)))
    start = end - int(np.argmin(total[end::-1]))
    return start, end, float(total[end] - total[start])


def rises(values: Floats, least_before: int, least_after: int) -> tuple[Ints, Floats]:
    """Each place to cut the values in two, and how far the mean after it is above that before."""
    before, total = np.arange(least_before, len(values) - least_after + 1), running_total(values)
    return before, (total[-1] - total[before]) / (len(values) - before) - total[before] / before


def rank_correlation(one: Floats, other: Floats) -> float:
    """Spearman's. It is 0 if either side never varies."""
    if len(one) < 3 or not np.ptp(one) or not np.ptp(other):
        return 0.0
    return float(np.corrcoef(_ranks(one), _ranks(other))[0, 1])


def _ranks(values: Floats) -> Floats:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[places]
    return ranks
