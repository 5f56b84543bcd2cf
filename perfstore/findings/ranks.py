"""Tests on ranks. Timings have long tails, which would let one outlier decide a test on means."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from statistics import NormalDist, StatisticsError, correlation


def ranks(values: Sequence[float]) -> list[float]:
    """Each value's place from 1, with equal values sharing the mean of their places."""
    place_of, below = {}, 0
    for value, count in sorted(Counter(values).items()):
        place_of[value] = below + (count + 1) / 2
        below += count
    return [place_of[value] for value in values]


def chance_of_rise(before: Sequence[float], after: Sequence[float]) -> float:
    """A bound on the chance that `after` would look this much higher if nothing had changed.

    The rank sum (Mann-Whitney) sees a small rise that lasts. The number of values above all
    earlier ones sees a large one in a part of the period. The longest run of values far above
    them sees a short spell, for which `after` must be in order of time.
    """
    m, n = len(before), len(after)
    excess = sum(ranks([*before, *after])[m:]) - n * (m + n + 1) / 2
    lasting = NormalDist(0, math.sqrt(m * n * (m + n + 1) / 12)).cdf(0.5 - excess)
    highest = max(before)
    above = sum(value > highest for value in after)
    partial = math.comb(n, above) / math.comb(m + n, above)
    # The margin is for a speed that wanders, which has runs of its own.
    runs = groupby(value > highest + abs(highest) / 2 for value in after)
    longest = max((len(list(run)) for is_far, run in runs if is_far), default=0)
    return min(1, 3 * min(lasting, partial, n / math.comb(m + longest, longest)))


def chance_of_larger_share(before: tuple[int, int], after: tuple[int, int]) -> float:
    """A bound on Fisher's exact test that `after` has more hits. Each is (hits, trials)."""
    (a, m), (b, n) = before, after
    # Each term of the tail is at most this part of the one before it.
    decay = a * (n - b) / ((m - a + 1) * (b + 1))
    if decay >= 1:
        return 1
    first = math.exp(_log_comb(m, a) + _log_comb(n, b) - _log_comb(m + n, a + b))
    return min(1, first / (1 - decay))


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def rank_correlation(*groups: Sequence[tuple[float, float]]) -> float:
    """Spearman's, of pairs ranked within each group. It is 0 if either side never varies."""
    sides: tuple[list[float], list[float]] = ([], [])
    for group in groups:
        for side, values in zip(sides, zip(*group, strict=True), strict=False):
            side += ((rank - 0.5) / len(group) - 0.5 for rank in ranks(values))
    try:
        return correlation(*sides)
    except StatisticsError:
        return 0.0


def chance_of_correlation(coefficient: float, pairs: int) -> float:
    """The chance of a rank correlation this far from 0 between unrelated series."""
    return 2 * NormalDist().cdf(-abs(coefficient) * math.sqrt(max(0, pairs - 1)))
