"""How busy a host was, and how much of any series that explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfstore.findings import tuning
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
from perfstore.findings.seasonality import seasonality

#: The samples that tell how much work a host has.
BUSYNESS = ("loadavg", "cpuusage", "arcjobs", "numberofdtr")
_SPARE = ("idle", "iowait")

#: The kinds of sign, in the order of `_signs_of_work`.
_USE, _JOBS, _TRANSFERS, _RECORDS = range(4)

_Sign = tuple[Ints, Floats]


class Busyness:
    """The signs of work on one host, as logarithms with a row for each sign."""

    def __init__(self, history: History) -> None:
        self._history = history
        is_known = history.size >= history.steps(DAY)
        signs = enumerate(_signs_of_work(history) if is_known else ())
        kinds = [list(_rows(history, each, kind)) for kind, each in signs]
        rows = np.array([row for kind in kinds for row in kind]).reshape(-1, 2, history.size)
        kind_of_row = np.repeat(np.arange(len(kinds)), [len(kind) for kind in kinds])
        self._usual = rows[:, 0]
        self._unusual = _borne_out(history, rows[:, 1], kind_of_row)
        self._crowding = _crowding(history, rows[:, 1], kind_of_row)
        self._demand = self._unusual[kind_of_row != _USE]
        # Only changes within a day teach how a series follows the work. A slowdown that lasts for
        # days would otherwise be put down to whatever else changed in those days.
        self._swings = np.array([_less_daily_mean(history.day, row) for row in self._unusual])

    def explains(self, at: Ints, values: Floats, trusted: Mask) -> tuple[Floats, Floats]:
        """What the usual work adds to the values in the steps `at`, and what other work adds."""
        trusted = trusted & (at < _earlier(self._history).stop)
        if trusted.sum() < tuning.MIN_WORK_STEPS or not len(self._usual):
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

    def allowance(self, at: Ints, explained: Floats) -> Floats:
        """What unusual work may have added, beyond what the regression has `explained`.

        A nearly idle past shows no slope, so the regression expects nothing of a burst of jobs.
        But a timing may well rise as much as the load does, if it is jobs that raise the load.
        """
        return np.asarray(self._crowding[at] - explained.clip(0)).clip(0)


def has_used_up_cpu(history: History, onset: int, end: int) -> bool:
    """Whether the CPUs had time to spare before step `onset`, and from then up to `end` none."""
    usage = history.named("cpuusage")
    # A CPU that waits for a disk is free for other work.
    at, spare = _total(history, [each for each in usage if each.params.get("mode") in _SPARE])
    start, stop = np.searchsorted(at, (onset, end))
    if not (0 < start < stop and any(each.params.get("mode") == "idle" for each in usage)):
        return False
    return median(spare[start:stop]) < tuning.SPARE_CPU_SHARE < median(spare[:start])


def _less_daily_mean(days: Ints, values: Floats) -> Floats:
    means = np.bincount(days, values) / np.maximum(np.bincount(days), 1)
    return np.asarray(values - means[days])


def _slopes(signs: Floats, values: Floats) -> Floats:
    """Least squares, held back so that like signs share a slope and a steady one has none."""
    products = signs @ signs.T
    products += np.diag(0.02 * np.diag(products) + 0.3)
    return np.asarray(np.linalg.solve(products, signs @ values), np.float64)


def _rows(history: History, signs: Sequence[_Sign], kind: int) -> Iterator[tuple[Floats, Floats]]:
    """For each sign that varies: its seasonality and its residual, in every step."""
    # A timing has a fixed cost and one for each job. A bare logarithm of a count would make more of
    # the first job than of the next hundred, so counts are padded by their mean.
    fixed = 0.1 if kind == _USE else 1
    steps = np.arange(history.size)
    for at, values in signs:
        if len(at) >= tuning.MIN_WORK_STEPS and np.ptp(values) > 0:
            logs = despiked(np.log(values + fixed * values.mean()), 0.2)
            usual = seasonality(history, at, logs, np.ones(len(at), bool))
            yield np.interp(steps, at, usual - median(usual)), np.interp(steps, at, logs - usual)


def _earlier(history: History) -> slice:
    """The steps that teach how the signs behave. A fault in the latest ones must not."""
    untaught = history.steps(tuning.UNTAUGHT_DAYS * DAY)
    return slice(max(history.size // 2, history.size - untaught, 1))


def _borne_out(history: History, signs: Floats, kinds: Ints) -> Floats:
    """The signs, with load that strays from the work replaced by what the work suggests.

    A slow disk or a runaway process raises the load too, and that must not explain the fault away.
    """
    earlier, demand, borne = _earlier(history), signs[kinds != _USE], signs.copy()
    if not len(use := signs[kinds == _USE]):
        return signs
    suggested = np.array([_slopes(demand[:, earlier], sign[earlier]) @ demand for sign in use])
    strays = np.max([_straying(history, off) for off in use - suggested], axis=0)
    borne[kinds == _USE] = np.where(strays > 1, suggested, use)
    return borne


def _crowding(history: History, signs: Floats, kinds: Ints) -> Floats:
    """How far the load rose in each step, but no further than the jobs or transfers did."""
    use, demand = signs[kinds == _USE], signs[np.isin(kinds, (_JOBS, _TRANSFERS))]
    if not (len(use) and len(demand)):
        return np.zeros(history.size)
    load, work = (smoothed(each.max(axis=0), history.steps(HOUR / 4)) for each in (use, demand))
    return np.minimum(load, work).clip(0, np.log(tuning.MAX_CROWDING_RATIO))


def _straying(history: History, off: Floats) -> Floats:
    """In each long run of steps that are off, how far that is. 1 is the most that is usual."""
    long, short = (
        np.abs(smoothed(off, history.steps(each / 2)))
        for each in (tuning.MIN_STRAY_SECONDS, HOUR / 2)
    )
    earlier = long[_earlier(history)]
    usual = max(2.5 * spread(earlier), quantile(earlier, 0.98), 0.03)
    strays = np.zeros(history.size)
    edges = np.flatnonzero(np.diff(short > usual / 2, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        if (end - start) * history.step >= tuning.MIN_STRAY_SECONDS / (1 + (end == history.size)):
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
