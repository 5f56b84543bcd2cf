"""What is usual for a series: its level, its daily and weekly rhythm, and the host's busyness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfstore.findings.arrays import Floats, Ints, Mask, median, medians, smoothed, spread
from perfstore.findings.history import DAY, HOUR, MINUTE, History, Series

#: The samples that tell how much work a host has.
BUSYNESS = ("loadavg", "cpuusage", "arcjobs", "numberofdtr")

#: With fewer days than this, a fault could pass for the rhythm.
_MIN_RHYTHM_DAYS = 3
_MIN_WEEKEND_DAYS = 1.5
_MIN_STEPS_IN_SLOT = 16
_MIN_STEPS_FOR_BUSYNESS = 48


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
    return medians(slot[trusted], values[trusted], slots)[slot]


class Usual:
    """Works out the usual level of any of one host's timings."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._busyness = _busyness(history)
        # Only changes within a day teach how a timing follows the host's busyness. A slowdown
        # that lasts for days would otherwise be put down to whatever else changed in those days.
        self._swings = self._busyness - _daily_means(history.day, self._busyness)

    def of(self, at: Ints, values: Floats, trusted: Mask) -> tuple[Floats, Floats]:
        """The level that the rhythm gives at each step, and what busyness adds to it."""
        level = rhythm(self._history, at, values, trusted)
        if trusted.sum() < _MIN_STEPS_FOR_BUSYNESS or not len(self._busyness):
            return level, np.zeros(len(at))
        known, left = at[trusted], (values - level)[trusted]
        limit = 4 * spread(left)
        left = np.clip(left, -limit, limit)
        left -= _daily_means(self._history.day[known], left[None])[0]
        added = _slopes(self._swings.take(known, axis=1), left) @ self._busyness.take(at, axis=1)
        return level + median((values - level - added)[trusted]), added


def _daily_means(days: Ints, rows: Floats) -> Floats:
    sizes = np.maximum(np.bincount(days), 1)
    return np.array([(np.bincount(days, row) / sizes)[days] for row in rows]).reshape(rows.shape)


def _slopes(signs: Floats, values: Floats) -> Floats:
    """Least squares, held back a little so that signs which say the same share the slope."""
    products = signs @ signs.T
    products += np.diag(0.02 * np.diag(products) + 1e-3)
    return np.asarray(np.linalg.solve(products, signs @ values), np.float64)


def _busyness(history: History) -> Floats:
    """A row for each sign of work: in every step, how far it is from its own rhythm."""
    rows = []
    for at, values in _signs_of_work(history):
        logs = np.log(values + 0.1 * values.mean())
        left = logs - rhythm(history, at, logs, np.ones(len(at), bool))
        rows.append(np.interp(np.arange(history.size), at, left))
    signs = np.array(rows).reshape(len(rows), history.size)
    # Work beyond what the host is used to is no excuse for slowness, but a lead.
    earlier = signs[:, : max(history.size * 3 // 4, history.size - history.steps(DAY))]
    limits = earlier.min(axis=1, keepdims=True), earlier.max(axis=1, keepdims=True)
    return np.clip(_borne_out(history, signs), limits[0] - 0.3, limits[1] + 0.3)


def _borne_out(history: History, signs: Floats) -> Floats:
    """The signs, with one that strays from all the others replaced by what the others suggest.

    More work moves every sign. A fault moves one, as a slow disk raises the load, and that must
    not explain the fault away.
    """
    if len(signs) < 2:
        return signs
    earlier = slice(history.size * 3 // 4)
    suggested, strays = np.empty_like(signs), np.empty_like(signs)
    for number, sign in enumerate(signs):
        others = np.delete(signs, number, axis=0)
        suggested[number] = _slopes(others[:, earlier], sign[earlier]) @ others
        off = smoothed(sign - suggested[number], history.steps(20 * MINUTE))
        strays[number] = np.abs(off) / (spread(off[earlier]) + 0.01)
    return np.where((strays > 3) & (strays == strays.max(axis=0)), suggested, signs)


def _signs_of_work(history: History) -> Iterator[tuple[Ints, Floats]]:
    def having(metric: str, name: str, *unwanted: str) -> list[Series]:
        return [each for each in history.named(metric) if each.params.get(name) not in unwanted]

    signs = [
        _total(history, series)
        for series in (
            having("loadavg", "period", "5m", "15m") or having("loadavg", "period", "15m"),
            [each for each in history.named("cpuusage") if each.params.get("mode") == "user"],
            having("arcjobs", "state", "FINISHED", "DELETED"),
            history.named("numberofdtr"),
        )
    ]
    records = history.counts([each for each in history.series if each.unit == "s"])[history.alive]
    signs.append((history.alive, smoothed(records, history.steps(HOUR / 12))))
    for at, values in signs:
        if len(at) >= _MIN_STEPS_FOR_BUSYNESS and np.ptp(values) > 0:
            yield at, values


def _total(history: History, series: Sequence[Series]) -> tuple[Ints, Floats]:
    total = np.zeros(history.size)
    for each in series:
        total[each.at] += np.maximum(each.p50, 0)
    at = np.flatnonzero(history.counts(series))
    return at, total[at]
