"""How busy a host was, and how much of any series that explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfstore.findings.arrays import (
    Floats,
    Ints,
    Mask,
    despiked,
    median,
    quantile,
    smoothed,
    spread,
)
from perfstore.findings.history import DAY, HOUR, MINUTE, History, Series
from perfstore.findings.rhythm import rhythm

#: The samples that tell how much work a host has.
BUSYNESS = ("loadavg", "cpuusage", "arcjobs", "numberofdtr")

_MIN_STEPS = 48
#: A burst of work can show in one sign before the others, so a sign must stray for this long.
#: Half of it is enough if the sign still strays.
_MIN_STRAY = 3 * HOUR

#: The kinds of sign, in the order of `_signs_of_work`.
_USE, _JOBS, _TRANSFERS, _RECORDS = range(4)

_Sign = tuple[Ints, Floats]


class Busyness:
    """The signs of work on one host, as logarithms with a row for each sign."""

    def __init__(self, history: History) -> None:
        self._history = history
        is_known = history.size >= history.steps(DAY)
        kinds = [list(_rows(history, signs)) for signs in _signs_of_work(history) if is_known]
        rows = np.array([row for kind in kinds for row in kind]).reshape(-1, 2, history.size)
        kind_of_row = np.repeat(np.arange(len(kinds)), [len(kind) for kind in kinds])
        self._usual = rows[:, 0]
        unusual = _borne_out(history, rows[:, 1], kind_of_row)
        self._unusual = _within_range(history, unusual)
        self._demand = self._unusual[kind_of_row != _USE]
        self._surplus = (unusual.sum(axis=0) / max(len(unusual), 1)).clip(0)
        # Only changes within a day teach how a series follows the work. A slowdown that lasts for
        # days would otherwise be put down to whatever else changed in those days.
        self._swings = np.array([_less_daily_mean(history.day, row) for row in self._unusual])

    def explains(self, at: Ints, values: Floats, trusted: Mask) -> tuple[Floats, Floats]:
        """What the usual work adds to the values in the steps `at`, and what other work adds."""
        trusted = trusted & (at < _earlier(self._history).stop)
        if trusted.sum() < _MIN_STEPS or not len(self._usual):
            return np.zeros(len(at)), np.zeros(len(at))
        known, left = at[trusted], values[trusted] - median(values[trusted])
        limit = 4 * spread(left)
        left = _less_daily_mean(self._history.day[known], np.clip(left, -limit, limit))
        swings = self._swings.take(known, axis=1)
        # More work makes nothing quicker. Fewer records when a timing is slow are a symptom.
        slopes = _slopes(swings * (_slopes(swings, left) > 0)[:, None], left).clip(0)
        return (slopes @ self._usual)[at], (slopes @ self._unusual)[at]

    def less_demand(self, values: Floats) -> Floats:
        """A value for every step, less what more or fewer jobs and transfers than usual explain."""
        earlier = _earlier(self._history)
        slopes = _slopes(self._demand[:, earlier], values[earlier] - values[earlier].mean())
        return np.asarray(values - slopes @ self._demand)

    def allowance(self, at: Ints) -> Floats:
        """What unusual work may have added besides. A timing follows it in no straight line.

        The fewer days a timing has, the less is known of how it follows the work.
        """
        days = (at[-1] - at[0]) * self._history.step / DAY
        return np.asarray(self._surplus[at] * np.interp(days, (2, 14), (0.6, 0.2)))


def _less_daily_mean(days: Ints, values: Floats) -> Floats:
    means = np.bincount(days, values) / np.maximum(np.bincount(days), 1)
    return np.asarray(values - means[days])


def _slopes(signs: Floats, values: Floats) -> Floats:
    """Least squares, held back so that like signs share a slope and a steady one has none."""
    products = signs @ signs.T
    products += np.diag(0.02 * np.diag(products) + 0.3)
    return np.asarray(np.linalg.solve(products, signs @ values), np.float64)


def _rows(history: History, signs: Sequence[_Sign]) -> Iterator[tuple[Floats, Floats]]:
    """For each sign that varies: in every step, its rhythm and how far it is from that."""
    steps = np.arange(history.size)
    for at, values in signs:
        if len(at) >= _MIN_STEPS and np.ptp(values) > 0:
            logs = despiked(np.log(values + 0.1 * values.mean()), 0.2)
            usual = rhythm(history, at, logs, np.ones(len(at), bool))
            yield np.interp(steps, at, usual - median(usual)), np.interp(steps, at, logs - usual)


def _earlier(history: History) -> slice:
    """The steps that teach how the signs behave. A fault in the latest ones must not."""
    return slice(max(history.size // 2, history.size - history.steps(4 * DAY), 1))


def _within_range(history: History, signs: Floats) -> Floats:
    """Work far beyond what the host is used to is no excuse for slowness, but a lead."""
    earlier = signs[:, _earlier(history)]
    low, high = earlier.min(axis=1, keepdims=True), earlier.max(axis=1, keepdims=True)
    return np.clip(signs, low - 0.5, high + 0.5)


def _borne_out(history: History, signs: Floats, kinds: Ints) -> Floats:
    """The signs, with a kind that strays from the others replaced by what the others suggest.

    More work moves every kind. A fault moves one, as a slow disk or a runaway process raises the
    load, and that must not explain the fault away.
    """
    if not len(signs):
        return signs
    earlier = _earlier(history)
    suggested, strays = np.empty_like(signs), np.empty_like(signs)
    for number, sign in enumerate(signs):
        others = signs[kinds != kinds[number]]
        suggested[number] = _slopes(others[:, earlier], sign[earlier]) @ others
        strays[number] = _straying(history, sign - suggested[number])
    if not np.isin(kinds, (_JOBS, _TRANSFERS)).any():
        strays /= 1.5  # With no count of the work to hold it against, the load is trusted further.
    is_worst = kinds[:, None] == kinds[strays.argmax(axis=0)]
    return np.where(is_worst & (strays.max(axis=0) > 1), suggested, signs)


def _straying(history: History, off: Floats) -> Floats:
    """In each long run of steps that are off, how far that is. 1 is the most that is usual."""
    long, short = (
        np.abs(smoothed(off, history.steps(each / 2))) for each in (_MIN_STRAY, HOUR / 2)
    )
    earlier = long[_earlier(history)]
    usual = max(2.5 * spread(earlier), quantile(earlier, 0.98), 0.03)
    strays = np.zeros(history.size)
    edges = np.flatnonzero(np.diff(short > usual / 2, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        if (end - start) * history.step >= _MIN_STRAY / (1 + (end == history.size)):
            strays[start:end] = np.mean(short[start:end]) / usual
    return strays


def _signs_of_work(history: History) -> list[list[_Sign]]:
    """Four kinds: what the host uses, its jobs, its transfers, and how many timings it writes."""

    def total(metric: str, name: str = "", *unwanted: str) -> _Sign:
        named = history.named(metric)
        return _total(history, [each for each in named if each.params.get(name) not in unwanted])

    load = total("loadavg", "period", "5m", "15m")
    user = [each for each in history.named("cpuusage") if each.params.get("mode") == "user"]
    records = history.counts([each for each in history.series if each.unit == "s"])[history.alive]
    return [
        [load if len(load[0]) else total("loadavg", "period", "15m"), _total(history, user)],
        [total("arcjobs", "state", "FINISHED", "DELETED")],
        [total("numberofdtr")],
        [(history.alive, smoothed(records, history.steps(5 * MINUTE)))],
    ]


def _total(history: History, series: Sequence[Series]) -> _Sign:
    total = np.zeros(history.size)
    for each in series:
        total[each.at] += np.maximum(each.p50, 0)
    at = np.flatnonzero(history.counts(series))
    return at, total[at]
