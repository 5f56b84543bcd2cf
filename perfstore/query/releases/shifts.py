"""How far each timing moved on one host when its version changed.

Each series is laid out as a table of the logarithms of its hourly medians, with a row for each day
before and after the change and a column for each hour of the day. A missing hour is NaN.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.records.metrics import Metric, has_failed, meaning_of
from perfstore.rollups import Curve
from perfstore.rollups.cells import Floats, Mask

#: The days on each side of the change that are compared. An incident that only lies near the
#: change spoils the shortest or the longest of these, and the middle result stands.
_WINDOWS_DAYS = (1, 3, 7)
_DAYS = max(_WINDOWS_DAYS)
REACH_HOURS = 24 * _DAYS
#: A series needs this many like hours, and this many records, on both sides.
MIN_HOURS, _MIN_RECORDS = 6, 12
#: A timing grows at most as this power of the load.
_MAX_LOAD_POWER = 2
#: The true power of the files' size lies between these multiples of the one that shows.
_SIZE_POWER_RANGE = np.array([[0.85], [1.5]])
#: It is added to a sum of squares, so that something that hardly varies gets no power.
_RIDGE = 0.05

#: The signs of load, best first, each with a parameter and the values of it that do not count. A
#: slow release can itself raise the load average, so that serves only where jobs are not counted.
_LOADS = (("arcjobs", "state", ("FINISHED", "DELETED")), ("loadavg", "period", ()))
_FILE_SIZE = "dtrsize"
#: What `shifts` needs beside the timings.
CONTEXT = is_("metric", _FILE_SIZE, *(metric for metric, *_ in _LOADS))

#: A system and a metric.
Timing = tuple[str, str]


class Shift(NamedTuple):
    #: The timing's usual seconds on each side, at like hours and for the same mix of its series.
    before: float
    after: float
    #: The logarithm of after over before, less what the load and the files' sizes explain.
    change: float
    #: The logarithm of what the load explains.
    load: float
    #: How far `change` may be too high or too low, since the files' sizes moved as well.
    below: float = 0
    above: float = 0


def shifts(curves: Sequence[Curve], hour: int) -> dict[Timing, Shift]:
    """`curves` are one host's, by hour and series. The change lies in this hour since 1970.

    Each series is held against itself, so more calls of a slow command are no slowdown.
    """
    timings = [each for each in curves if _is_timing(each)]
    if not timings:
        return {}
    medians, counts = _tables(timings, hour)
    logs, load, sizes = _logarithms(medians), _load(curves, hour), _sizes(timings, curves, hour)
    levels = _median(logs[:, :_DAYS].reshape(len(logs), -1))
    # The side with fewer records says how well a series' step is known.
    weights = counts.reshape(len(logs), 2, -1).sum(axis=2).min(axis=1)

    # A transfer's time follows its size fully or, for small files, hardly at all. Medians of few
    # records understate that power, and sizes that never vary do not show it, so it is a range.
    size_power, unshown = (each.clip(0, 1) for each in _powers(logs, sizes))
    size_range = np.minimum(_SIZE_POWER_RANGE * size_power + unshown * [[0], [1]], 1)
    logs = logs - size_power[:, None, None] * sizes
    load_power = _powers(logs, load)[0].clip(0, _MAX_LOAD_POWER)
    logs = logs - load_power[:, None, None] * load

    context = [np.where(np.isnan(logs), np.nan, each) for each in (load, sizes)]
    steps, by_load, by_size = _steps_of([logs, *context], hour, has_load=bool(load.any()))
    by_load *= load_power
    bounds = np.sort(steps + (size_power - size_range) * by_size, axis=0)
    plain = steps + by_load + size_power * by_size
    figures = np.stack([levels, plain, by_load, *bounds], axis=1)

    parts = defaultdict(list)
    for row in np.flatnonzero((weights >= _MIN_RECORDS) & ~np.isnan(steps)):
        parts[_names(timings[row])].append(row)
    return {
        timing: _shift(*np.average(figures[rows], axis=0, weights=weights[rows]).tolist())
        for timing, rows in parts.items()
    }


def _shift(level: float, step: float, load: float, least: float, most: float) -> Shift:
    """The release is given the smallest change that the files' sizes allow."""
    change = min(max(least, 0), most)
    before, after = math.exp(level), math.exp(level + step)
    return Shift(before, after, change, load, change - least, most - change)


def _names(curve: Curve) -> Timing:
    return curve.labels["system"] or "", curve.labels["metric"] or ""


def is_compared(metric: Metric, params: Mapping[str, str]) -> bool:
    """The sampler's probes are not ARC's work, and a call that failed takes its own time."""
    is_work = metric.is_judged(params) and metric.role != "probe"
    return is_work and not has_failed(metric.name, params)


def _is_timing(curve: Curve) -> bool:
    params = {name: text for name, text in curve.labels.items() if text is not None}
    return is_compared(meaning_of(*_names(curve), curve.unit), params)


def _tables(curves: Sequence[Curve], hour: int) -> tuple[Floats, Floats]:
    """The medians and the counts. The hour of the change belongs to neither side."""
    rows = np.repeat(np.arange(len(curves)), [len(each.time) for each in curves])
    offsets = np.concatenate([each.time for each in curves]) // 3600 - hour
    kept = (offsets != 0) & (offsets > -REACH_HOURS) & (offsets <= REACH_HOURS)
    places = rows[kept], offsets[kept] + REACH_HOURS - 1
    medians = np.full((len(curves), 2 * REACH_HOURS), np.nan)
    counts = np.zeros_like(medians)
    medians[places] = np.concatenate([each.p50 for each in curves])[kept].clip(0, 1e30)
    counts[places] = np.concatenate([each.count for each in curves])[kept]
    return medians.reshape(len(curves), -1, 24), counts


def _logarithms(medians: Floats) -> Floats:
    """A median of 0 was rounded down, and counts as half of its series' smallest other one."""
    least = np.where(medians > 0, medians, 1).min(axis=(1, 2), keepdims=True)
    return np.asarray(np.log(np.maximum(medians, np.maximum(least / 2, 1e-30))))


def _load(curves: Sequence[Curve], hour: int) -> Floats:
    """The best sign of load that varies and is known on both sides, or else zeros."""
    for metric, name, idle in _LOADS:
        own = [x for x in curves if x.labels["metric"] == metric and x.labels.get(name) not in idle]
        if (table := _context(own, hour, floor=0.05)).any():
            return table
    return table


def _sizes(timings: Sequence[Curve], curves: Sequence[Curve], hour: int) -> Floats:
    """For each series that times transfers, the size of its files. Any other gets zeros."""
    sizes = [each for each in curves if each.labels["metric"] == _FILE_SIZE]
    tables = np.zeros((len(timings), 2 * _DAYS, 24))
    for row, timing in enumerate(timings):
        is_transfer = "dtr" in meaning_of(*_names(timing), timing.unit).parameters
        if is_transfer or timing.labels.get("stage") in ("stagein", "stageout"):
            server = timing.labels.get("deliveryhost")
            own = [each for each in sizes if each.labels.get("deliveryhost") == server]
            tables[row] = _context(own or sizes, hour, floor=1e-9)
    return tables


def _context(curves: Sequence[Curve], hour: int, floor: float) -> Floats:
    """The logarithm of some series' total, about 0 and with no gaps. Zeros if a side lacks it.

    `floor` is the share of the mean that is added, since the total may be 0.
    """
    if curves:
        medians = _tables(curves, hour)[0].reshape(len(curves), -1)
        at = np.flatnonzero(~np.isnan(medians).all(axis=0))
        total = np.nansum(medians, axis=0)[at]
        before = np.searchsorted(at, REACH_HOURS)
        if min(before, len(at) - before) >= MIN_HOURS and np.ptp(total) > 0:
            logs = np.log(total + max(floor * total.mean(), 1e-30))
            filled = np.interp(np.arange(2 * REACH_HOURS), at, logs - logs.mean())
            return np.asarray(filled).reshape(-1, 24)
    return np.zeros((2 * _DAYS, 24))


def _powers(logs: Floats, context: Floats) -> tuple[Floats, Floats]:
    """The power of its context that each series follows, and the share of it that cannot show.

    It is learnt within each side and never across the change, which would explain the release away.
    """
    sides = logs.reshape(len(logs), 2, -1)
    is_known = ~np.isnan(sides)
    swings = np.where(is_known, context.reshape(-1, *sides.shape[1:]), 0)
    means = swings.sum(axis=2, keepdims=True) / is_known.sum(axis=2, keepdims=True).clip(1)
    swings = (swings - means) * is_known
    # An incident is cut to a factor of e squared.
    residuals = np.nan_to_num(sides - _median(sides)[..., None]).clip(-2, 2)
    squares = (swings**2).sum(axis=(1, 2)) + _RIDGE
    return (swings * residuals).sum(axis=(1, 2)) / squares, _RIDGE / squares


def _steps_of(stacks: Sequence[Floats], hour: int, has_load: bool) -> Floats:
    """The step of each table in each stack."""
    days = (hour + np.arange(1 - REACH_HOURS, REACH_HOURS + 1)).reshape(-1, 24) // 24
    is_weekend = (days + 3) % 7 >= 5  # 1970 began on a Thursday.
    tables = np.concatenate(stacks)
    steps = np.zeros(len(tables))
    # Most of the later stacks' tables are zeros, which need no work.
    moves = np.nan_to_num(tables).any(axis=(1, 2)) | (np.arange(len(tables)) < len(stacks[0]))
    steps[moves] = _steps(tables[moves], is_weekend)
    # Where one side has only a weekend, the load has to stand in for the kind of day.
    if has_load and (is_unmatched := np.isnan(steps)).any():
        steps[is_unmatched] = _steps(tables[is_unmatched], np.zeros_like(is_weekend))
    return steps.reshape(len(stacks), -1)


def _steps(tables: Floats, is_weekend: Mask) -> Floats:
    """After less before, between the same hours of the same kind of day. NaN for too few hours."""
    by_kind = np.concatenate(
        [np.where(is_kind, tables, np.nan) for is_kind in (is_weekend, ~is_weekend)], axis=2
    ).swapaxes(1, 2)
    found = []
    for days in _WINDOWS_DAYS:
        before, after = by_kind[..., _DAYS - days : _DAYS], by_kind[..., _DAYS : _DAYS + days]
        steps = _median(after) - _median(before)
        found.append(np.where((~np.isnan(steps)).sum(axis=1) >= MIN_HOURS, _median(steps), np.nan))
    return _median(np.stack(found, axis=1))


def _median(values: Floats) -> Floats:
    """Along the last axis, without the NaNs. `np.nanmedian` is ten times slower on short rows."""
    ordered = np.sort(values)  # NaNs sort last.
    known = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((known - 1) // 2, known // 2))
    return np.asarray((low + high)[..., 0] / 2)
