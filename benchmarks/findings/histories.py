"""Histories in memory, so that thousands of questions need no store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perflog.internal.records.metrics import has_failed
from perfstore.findings.history import WEEK, History, Series, Upgrade
from perfstore.findings.reading import STEP
from perfstore.rollups import HOLDING
from perfstore.simulator.stream import Stream


def history_of(host: str, streams: Sequence[Stream]) -> History:
    """What the roll-ups would hold of these records, but with exact percentiles."""
    by_series, versions = defaultdict(list), {}
    for stream in (each for each in (*streams, *_speeds(streams)) if len(each.times)):
        params = tuple((key, text) for key, text in stream.params.items() if key in HOLDING)
        by_series[stream.system, stream.metric, stream.unit, params].append(stream)
        if stream.metric == "arcversion":
            versions[stream.params["version"]] = stream.times[0]
    times = np.concatenate([each.times for each in streams if each.system != "arex"])
    start = int(times.min()) // STEP * STEP
    size = int(times.max() - start) // STEP + 1
    series = [_series(*key, parts, start, size) for key, parts in by_series.items()]
    names = sorted(versions, key=versions.get)
    upgrades = [
        Upgrade(int(versions[new] - start) // STEP, old, new) for old, new in zip(names, names[1:])
    ]
    series = [each for each in series if len(each.at)]
    return History(host, start, STEP, size, series, series, _Samples(series), upgrades)


def until(history: History, end: int) -> History:
    """The three weeks before step `end`, as the store would have read them then."""
    first = max(0, end - history.steps(3 * WEEK))
    parts = (each.only((each.at >= first) & (each.at < end)) for each in history.series)
    series = [replace(each, at=each.at - first) for each in parts if len(each.at)]
    size = max((int(each.at[-1]) + 1 for each in series), default=0)
    grid = history.host, history.seconds(first), history.step, size
    return History(*grid, series, series, _Samples(series))


def slowed(history: History, metric: str, onset: int, ratio: float) -> History:
    """The history with one timing so many times slower from step `onset`. No other is judged."""
    own = [
        replace(each, p50=each.p50 * factor, p95=each.p95 * factor)
        for each in history.named(metric)
        for factor in [np.where(each.at >= onset, ratio, 1)]
    ]
    return replace(history, selected=own)


class _Samples:
    def __init__(self, series: Sequence[Series]) -> None:
        self._series = [each for each in series if each.unit != "s" or each.system == "sysinfo"]

    def __call__(self) -> Sequence[Series]:
        return self._series


def _speeds(streams: Sequence[Stream]) -> Iterator[Stream]:
    """The store derives each transfer's speed from its size and its time."""
    for timed in (each for each in streams if each.metric == "transfertime"):
        sizes = [
            each for each in streams if (each.metric, each.params) == ("dtrsize", timed.params)
        ]
        ids = np.concatenate([each.ids["dtr"] for each in sizes])
        size = np.concatenate([each.values for each in sizes])[np.isin(ids, timed.ids["dtr"])]
        yield replace(timed, metric="dtrthroughput", unit="B/s", values=size / timed.values)


def _series(system, metric, unit, params, parts: Sequence[Stream], start: int, size: int) -> Series:
    steps = (np.concatenate([each.times for each in parts]) - start).astype(np.int64) // STEP
    values = np.concatenate([each.values for each in parts]).astype(float)
    failed = np.concatenate([np.full(len(p.times), has_failed(metric, p.params)) for p in parts])
    order = np.lexsort((values, steps))
    order = order[(steps[order] >= 0) & (steps[order] < size)]
    at, first, count = np.unique(steps[order], return_index=True, return_counts=True)
    p50, p95 = (values[order][first + np.ceil(q * count).astype(int) - 1] for q in (0.5, 0.95))
    failures = np.bincount(steps[order], failed[order])[at] if failed.any() else None
    return Series(system, metric, unit, dict(params), at, count.astype(float), p50, p95, failures)
