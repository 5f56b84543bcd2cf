"""Which series are timings, and how each becomes one signal that a change of mix leaves alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from perflog.internal.records.metrics import ERROR_PARAMETERS
from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, median, quantile
from perfstore.findings.history import History, Series

#: These parameters say how a call ended, and not what it was.
_OUTCOMES = (*ERROR_PARAMETERS, "status")
#: These parameters name the work itself, so a finding gives them even if they have one value.
_NAMING = ("command", "probe", "stage", "phase")
_MIN_STEPS_OF_PART = 6


def is_timing(series: Series) -> bool:
    """Whether the series says how long the host's own work took."""
    return series.meaning.is_judged(series.params)


@dataclass(frozen=True)
class Signal:
    """The logarithm of a timing over its own level, in the steps in which it has records."""

    at: Ints
    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Timing:
    """One metric, or as much of it as has the parameters `params`."""

    history: History
    system: str
    metric: str
    parts: Sequence[Series]
    params: dict[str, str]
    statistic: str = "p50"

    def splits(self) -> Iterator[list[Timing]]:
        """For each parameter that has several values, the timing of each value."""
        for name in sorted({name for part in self.parts for name in part.params}):
            by_value = defaultdict(list)
            for part in self.parts:
                by_value[part.params.get(name)].append(part)
            if len(by_value) > 1 and name not in _OUTCOMES:
                split = [
                    replace(self, parts=parts, params={**self.params, name: value})
                    for value, parts in by_value.items()
                    if value is not None
                ]
                yield sorted(split, key=lambda timing: -timing.counts.sum())[: tuning.MAX_VALUES]

    def tail(self) -> Timing | None:
        """The same timing judged by its p95, if its steps have enough records for that."""
        parts = [
            part.only(part.count >= tuning.MIN_TAIL_RECORDS)
            for part in self.parts
            if median(part.count) >= tuning.MIN_TAIL_RECORDS
        ]
        return replace(self, parts=parts, statistic="p95") if parts else None

    @property
    def end(self) -> int:
        """The step after its last record."""
        return max(int(part.at[-1]) for part in self.parts) + 1

    @cached_property
    def counts(self) -> Floats:
        return self.history.counts(self.parts)

    @cached_property
    def judged_parts(self) -> Sequence[Series]:
        """What is judged: seconds, or for transfers seconds for each unit of work."""
        if self.metric == "transfertime" and (speeds := self._beside("dtrthroughput")):
            return [replace(each, p50=1 / _positive(each)) for each in speeds]
        if self.metric == "schedulertime" and (transfers := self._beside("transfertime")):
            return list(_quotients(self.parts, transfers))
        return self.parts

    @cached_property
    def signal(self) -> Signal:
        return self.seconds if self.judged_parts is self.parts else self._pooled(self.judged_parts)

    @cached_property
    def seconds(self) -> Signal:
        return self._pooled(self.parts)

    def logs(self, part: Series) -> Floats:
        return np.log(_positive(part, self.statistic))

    def _beside(self, metric: str) -> list[Series]:
        """Another metric's series for the same delivery hosts and steps, if it has most records."""
        if self.statistic != "p50":
            return []
        own = [part.params for part in self.parts]
        named = (series for series in self.history.named(metric) if series.params in own)
        found = [
            series.only(kept) for series in named if (kept := self.counts[series.at] > 0).any()
        ]
        enough = self.history.counts(found).sum() >= self.counts.sum() / 2
        return found if enough else []

    def _pooled(self, parts: Sequence[Series]) -> Signal:
        """Each part is held against its own level, so more of a slow part is no slowdown."""
        sums, weights = np.zeros((2, self.history.size))
        known = with_own_level(parts)
        for part in known or parts:
            logs = self.logs(part)
            level = median(logs[: max(len(logs) // 2, _MIN_STEPS_OF_PART)]) if known else 0
            sums[part.at] += part.count * (logs - level)
            weights[part.at] += part.count
        if not len(at := np.flatnonzero(weights)):
            return Signal(at, sums[at], sums[at])
        # Records of one step are slow together, so many of them count for little more than a few.
        counts = np.minimum(weights[at], quantile(weights[at], 0.9))
        return Signal(at, sums[at] / weights[at], counts / (counts + max(8, 2 * median(counts))))


def with_own_level(parts: Sequence[Series]) -> list[Series]:
    """The parts that have a level of their own. None has, if a parameter hardly ever repeats."""
    known = [part for part in parts if len(part.at) >= _MIN_STEPS_OF_PART]
    is_most = 2 * sum(len(part.at) for part in known) >= sum(len(part.at) for part in parts)
    return known if is_most else []


def timings(history: History) -> list[Timing]:
    by_name = defaultdict(list)
    for series in filter(is_timing, history.selected):
        by_name[series.system, series.metric].append(series)
    return [whole(history, *name, parts) for name, parts in sorted(by_name.items())]


def whole(history: History, system: str, metric: str, parts: Sequence[Series]) -> Timing:
    params = {
        name: value
        for name, value in parts[0].params.items()
        if name in _NAMING and all(part.params.get(name) == value for part in parts)
    }
    return Timing(history, system, metric, parts, params)


def _positive(series: Series, statistic: str = "p50") -> Floats:
    """A value of 0 counts as half of what it was rounded to: a second, or else a millisecond."""
    values: Floats = getattr(series, statistic)
    least = values[values > 0].min(initial=0.5)
    least = least if least == 0.5 else min(least, 0.001) / 2
    return np.clip(values, max(least, 1e-30), 1e30)


def _quotients(parts: Sequence[Series], divisors: Sequence[Series]) -> Iterator[Series]:
    for part in parts:
        for divisor in (each for each in divisors if each.params == part.params):
            at, own, other = np.intersect1d(part.at, divisor.at, True, return_indices=True)
            if len(at):
                p50 = _positive(part)[own] / _positive(divisor)[other]
                yield replace(part, at=at, count=part.count[own], p50=p50, p95=p50)
