"""One host's recent past as arrays: what the detector works on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from perflog.internal.records.metrics import Metric, meaning_of, names_of
from perfstore.findings.arrays import Floats, Ints, Mask
from perfstore.index import Selection
from perfstore.index.columns import Columns
from perfstore.query.jobs import read
from perfstore.query.reader import Reader

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
_DATED_BACK = names_of("job", "stage")


def time_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def is_weekend(dates: Ints) -> Mask:
    """`dates` are days since 1970, which began on a Thursday."""
    return (dates + 3) % 7 >= 5


@dataclass(frozen=True)
class Series:
    """One metric with one set of parameters, in the steps in which it has records."""

    system: str
    metric: str
    unit: str
    params: dict[str, str]
    #: The numbers of those steps, rising.
    at: Ints
    count: Floats
    p50: Floats
    p95: Floats
    #: How many of the records failed, or `None` if none did.
    failed: Floats | None = None

    @property
    def meaning(self) -> Metric:
        return meaning_of(self.system, self.metric, self.unit)

    def only(self, kept: Mask) -> Series:
        steps = self.at[kept], self.count[kept], self.p50[kept], self.p95[kept]
        failed = None if self.failed is None else self.failed[kept]
        return Series(self.system, self.metric, self.unit, self.params, *steps, failed)


class Upgrade(NamedTuple):
    step: int
    old: str
    new: str


@dataclass(frozen=True)
class History:
    host: str
    #: The start of step 0 and the length of a step, in seconds, and the number of steps.
    start: int
    step: int
    size: int
    #: Timings and failures, with the samples that tell how busy the host was.
    series: Sequence[Series]
    #: What is to be judged: all of those, or what a filter leaves of them.
    selected: Sequence[Series]
    #: Reads all the host's samples. They are needed only once something is found.
    samples: Callable[[], Sequence[Series]]
    upgrades: Sequence[Upgrade] = ()
    #: If this is only the last day: reads three weeks of some metrics, or of all.
    longer: Callable[[tuple[str, ...]], History | None] | None = None
    #: The store that has the host's single records, for what the roll-ups do not tell apart.
    raw: Reader | None = None

    def records(self, metric: str, since: float, until: float) -> Columns:
        """The host's records of one metric, between two times in seconds."""
        if not self.raw:
            return Columns.of(())
        selection = Selection(None, time_of(since), time_of(until), [self.host])
        return read(self.raw, selection, metric)[0]

    def named(self, metric: str) -> list[Series]:
        return [series for series in self.series if series.metric == metric]

    def whole(self, *metrics: str) -> History:
        """All that shows what is usual, at least for these metrics.

        After a usual upload it has to be read, which for every metric costs ten times the last day.
        """
        return (self.longer and self.longer(metrics)) or self

    @property
    def end(self) -> int:
        """The end of the last step, in seconds."""
        return self.seconds(self.size)

    def seconds(self, step: float) -> int:
        return self.start + int(step) * self.step

    def time(self, step: float) -> datetime:
        return time_of(self.seconds(step))

    def step_of(self, seconds: float) -> int:
        return int(seconds - self.start) // self.step

    def step_at(self, time: datetime) -> int:
        return self.step_of(time.timestamp())

    def steps(self, seconds: float) -> int:
        """How many steps last about that long, and at least one."""
        return max(1, round(seconds / self.step))

    def counts(self, series: Sequence[Series]) -> Floats:
        """How many records the series have between them, in every step."""
        total = np.zeros(self.size)
        for each in series:
            total[each.at] += each.count
        return total

    @cached_property
    def alive(self) -> Ints:
        """The steps in which the host wrote anything.

        A job's records do not count, if there are others: they are dated back when the job ends.
        """
        at_once = [each for each in self.series if each.metric not in _DATED_BACK]
        return np.flatnonzero(self.counts(at_once or self.series))

    @cached_property
    def timed_steps_a_day(self) -> float:
        """The steps with records of all the host's timings together."""
        steps = sum(len(series.at) for series in self.series if series.unit == "s")
        return steps / max(self.size * self.step / DAY, 1)

    @cached_property
    def time_of_day(self) -> Floats:
        """Each step's time in UTC, from 0 up to 1."""
        return self._seconds % DAY / DAY

    @cached_property
    def date(self) -> Ints:
        """Each step's day in UTC, since 1970."""
        return self._seconds // DAY

    @cached_property
    def weekend(self) -> Ints:
        """1 for each step on a Saturday or Sunday."""
        return is_weekend(self.date).astype(np.int64)

    @cached_property
    def hour_slot(self) -> Ints:
        """Each step's hour in UTC, and 24 more at weekends."""
        return self._seconds % DAY // HOUR + 24 * self.weekend

    @cached_property
    def day(self) -> Ints:
        """Each step's day, from 0. Days are counted back from the end, so the last is whole."""
        days_ago = np.arange(self.size)[::-1] * self.step // DAY
        return np.asarray(days_ago[0] - days_ago)

    @property
    def _seconds(self) -> Ints:
        return self.start + self.step * np.arange(self.size)
