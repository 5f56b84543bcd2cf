"""Cells: the count, sum, maximum and histogram of one series in one stretch of time.

A histogram's buckets are the top bits of a double: its sign, its exponent and five bits of its
fraction. So a bucket is at most 3.1 % wide, and its middle is within 1.6 % of any value in it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfstore.index.statistics import SCALE

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

#: Time is counted in slots of five minutes since 1970. The three resolutions are in slots.
SLOT_SECONDS = 300
SLOT_MICROS = SLOT_SECONDS * 10**6
FINE, HOUR_SLOTS, DAY_SLOTS = 1, 12, 288
#: Enough for the year 9999.
SLOT_BITS = 30

_CLOSE = 1e-14
_DROPPED_BITS = 47
_MAGNITUDE = 2**16 - 1


class Cells(NamedTuple):
    """Many cells, as columns."""

    #: A number for each cell's series.
    series: Ints
    #: The cell's first slot.
    slot: Ints
    records: Ints
    #: The sum of the values, multiplied by `SCALE`.
    total: Floats
    most: Floats
    #: How many buckets each cell has. The last two columns list them, cell after cell, ascending.
    sizes: Ints
    buckets: Ints
    weights: Ints

    @classmethod
    def of(cls, series: Ints, micros: Ints, values: Floats) -> Cells:
        """The five-minute cells of some records."""
        ones = np.ones(len(values), np.int64)
        slots = micros // SLOT_MICROS
        return cls(series, slots, ones, values * SCALE, values, ones, bucket(values), ones).merged()

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        if len(parts) == 1:
            return parts[0]
        return cls._make(np.concatenate(column) for column in zip(EMPTY, *parts, strict=True))

    def where(self, wanted: Mask) -> Cells:
        if wanted.all():
            return self
        cells, buckets = np.flatnonzero(wanted), np.repeat(wanted, self.sizes)
        columns = (column[cells] for column in self[:-2])
        return Cells._make((*columns, self.buckets[buckets], self.weights[buckets]))

    def coarsened(self, resolution: int) -> Cells:
        return self._replace(slot=self.slot // resolution * resolution).merged()

    def merged(self) -> Cells:
        """One cell for each series and slot, in that order."""
        if not len(self.slot):
            return self
        earliest = self.slot.min()
        span = self.slot.max() - earliest + 1
        keys, target = numbered(self.series * span + (self.slot - earliest))
        if len(keys) == len(target):
            return self._moved(target)
        if len(keys) > 0.8 * len(target):  # Most histograms stay as they are, and need no sorting.
            is_shared = np.bincount(target)[target] > 1
            return Cells.joined([self.where(~is_shared), self.where(is_shared).merged()]).merged()
        most = np.full(len(keys), -np.inf)
        np.maximum.at(most, target, self.most)
        return Cells(
            keys // span,
            keys % span + earliest,
            np.bincount(target, self.records).astype(np.int64),
            np.bincount(target, self.total).astype(np.float64, copy=False),
            most,
            *_histograms(np.repeat(target, self.sizes), self.buckets, self.weights),
        )

    def _moved(self, target: Ints) -> Cells:
        """Put each cell in its target place."""
        if (target[1:] > target[:-1]).all():
            return self
        order = np.empty_like(target)
        order[target] = np.arange(len(target))
        buckets = ranges((np.cumsum(self.sizes) - self.sizes)[order], self.sizes[order])
        columns = (column[order] for column in self[:-2])
        return Cells._make((*columns, self.buckets[buckets], self.weights[buckets]))

    def percentiles(self, shares: Sequence[float]) -> list[Floats]:
        """Each cell's percentiles, interpolated between ranks as `summarise` does."""
        ranks = np.cumsum(self.weights)
        before = np.cumsum(self.records) - self.records
        # The highest value is known exactly, and so are the others if all are equal.
        is_constant = abs(self.total - self.most * SCALE * self.records) <= _CLOSE * abs(self.total)
        last = self.records - 1

        def value_at(rank: Ints) -> Floats:
            found = self.most.copy()
            inner = np.flatnonzero((rank < last) & ~is_constant)
            places = np.searchsorted(ranks, before[inner] + rank[inner], "right")
            found[inner] = np.minimum(_middle(self.buckets[places]), found[inner])
            return found

        results = []
        for share in shares:
            place = share * last
            below = place.astype(np.int64)
            low, high, part = value_at(below), value_at(below + 1), place - below
            results.append(np.clip(low * (1 - part) + high * part, low, high))
        return results


_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)
EMPTY = Cells(_NO_INTS, _NO_INTS, _NO_INTS, _NO_FLOATS, _NO_FLOATS, _NO_INTS, _NO_INTS, _NO_INTS)


def bucket(values: Floats) -> Ints:
    """Each value's bucket. Buckets are in the order of their values."""
    top = values.view(np.int64) >> _DROPPED_BITS
    return np.where(top < 0, -(top & _MAGNITUDE), top)


def _middle(buckets: Ints) -> Floats:
    bits = np.abs(buckets) << _DROPPED_BITS | 1 << _DROPPED_BITS - 1
    middles: Floats = bits.view(np.float64) * np.sign(buckets)
    return middles


def starts(keys: NDArray[Any]) -> Ints:
    """Where each run of equal keys begins."""
    changes = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """The numbers in all these ranges, one range after another."""
    ends = np.cumsum(lengths)
    numbers: Ints = np.repeat(firsts - (ends - lengths), lengths) + np.arange(ends[-1])
    return numbers


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and the place of each key among them. No key is negative."""
    if len(keys) and keys.max() < 8 * len(keys) + 4096:  # A table is quicker than a sort.
        places = np.zeros(keys.max() + 1, np.int64)
        places[keys] = 1
        distinct = np.flatnonzero(places)
        places[distinct] = np.arange(len(distinct))
        return distinct, places[keys]
    return np.unique(keys, return_inverse=True)


def _histograms(cell: Ints, buckets: Ints, weights: Ints) -> tuple[Ints, Ints, Ints]:
    """Add the weights of each cell's equal buckets. Returns the last three columns of `Cells`."""
    lowest = buckets.min()
    bucket_bits = int(buckets.max() - lowest).bit_length()
    weight_bits = int(weights.max()).bit_length()
    keys = cell << bucket_bits
    keys += buckets
    keys -= lowest
    if (highest := int(keys.max())) < 4 * len(keys):  # A table is quicker than a sort.
        table = np.bincount(keys, weights)
        keys = np.flatnonzero(table > 0)
        weights = table[keys].astype(np.int64)
    else:
        if highest.bit_length() + weight_bits < 64:
            # Sorting numbers is four times as quick as finding their order, so weights ride along.
            keys <<= weight_bits
            keys |= weights
            keys.sort()
            weights = keys & (1 << weight_bits) - 1
            keys >>= weight_bits
        else:
            order = keys.argsort()
            keys, weights = keys[order], weights[order]
        first = starts(keys)
        keys, weights = keys[first], np.add.reduceat(weights, first)
    return (np.bincount(keys >> bucket_bits), (keys & (1 << bucket_bits) - 1) + lowest, weights)
