"""The state of a simulated compute element, minute by minute. A scenario changes it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from perfstore.simulator.jobs import Floats, JobLog, Jobs

HOUR_MINUTES, DAY_MINUTES = 60, 1440


class Element:
    """Every array has a value for each minute. Hosts differ widely, as the seed decides."""

    def __init__(
        self,
        seed: Sequence[int],
        end: datetime,
        days: float,
        size: float | None,
        hours_ago: float | None,
        version: str,
    ) -> None:
        self.chance = np.random.default_rng(seed)
        self.minutes = np.arange(round(days * DAY_MINUTES))
        #: The first minute, in Unix seconds.
        self.start = end.timestamp() - 60 * len(self.minutes)
        self._size, self._hours_ago = size, hours_ago
        local = self.start / 60 + self.minutes + HOUR_MINUTES * int(self.chance.integers(-6, 10))
        self.hour = local % DAY_MINUTES / HOUR_MINUTES
        self.weekend = (local // DAY_MINUTES + 3) % 7 >= 5

        #: How much work there is, about 1. Timings follow it, and the samples show it.
        self.work = np.exp(self.wander(self.between(0.08, 0.35), self.between(0.5, 6)))
        self.add_rhythm(self.between(0.05, 0.4))
        self.add_bursts(self.between(0.1, 1), tallest=2.5)
        #: Whether the host is up and writing.
        self.up = np.ones(len(self.minutes), bool)
        self.add_gaps(int(self.chance.integers(0, 3)), longest=2 * HOUR_MINUTES)
        #: The ARC version from each minute on.
        self.versions = {0: version}
        #: Factors on the series that have a tag: on their values, on their number of records.
        self.scale: dict[str, Floats] = defaultdict(self._ones)
        self.rate: dict[str, Floats] = defaultdict(self._ones)
        #: The share of a tag's calls that fail, beyond the few that always do.
        self.failing: dict[str, Floats] = defaultdict(lambda: 0 * self._ones())
        #: How many seconds the host's clock is ahead, and when its certificate expires, if soon.
        self.clock_offset = 0 * self._ones()
        self.expiry: float | None = None
        #: The minute and the parameters of each `hostchange` record.
        self.changes: list[tuple[int, dict[str, str]]] = []
        #: Without jobs, the timings that come with each one follow `work`.
        self.jobs: Jobs | None = None

    def run(self, log: JobLog) -> None:
        """Give the host these jobs. How much work it has then follows from them."""
        self.jobs = jobs = Jobs.of(log, self.chance)
        times = self.start + 60.0 * self.minutes
        began, ended = (np.sort(each) for each in (jobs.accepted, jobs.end_of("stageout")))
        alive = np.searchsorted(began, times) - np.searchsorted(ended, times)
        self.work = np.sqrt(0.5 + 0.5 * alive / max(alive.mean(), 1))

    def _ones(self) -> Floats:
        return np.ones(len(self.minutes))

    def between(self, low: float, high: float) -> float:
        """A number that is as likely to be in any octave of the range."""
        return math.exp(self.chance.uniform(math.log(low), math.log(high)))

    def pick(self, *choices: str) -> str:
        return choices[self.chance.integers(len(choices))]

    def size(self, low: float = 1.5, high: float = 4) -> float:
        drawn = self.between(low, high)
        return self._size or drawn

    def onset(self, latest: float = 2, earliest: float = 20) -> int:
        """The minute at which a fault begins, between so many hours ago."""
        drawn = self.chance.uniform(latest, earliest)
        return max(0, len(self.minutes) - round((self._hours_ago or drawn) * HOUR_MINUTES))

    def time(self, minute: int) -> datetime:
        return datetime.fromtimestamp(self.start + 60 * minute, UTC)

    def step(self, onset: int, factor: float) -> Floats:
        """1 until the onset, and then `factor`."""
        return np.where(self.minutes >= onset, factor, 1.0)

    def wander(self, spread: float, hours: float) -> Floats:
        """Noise about 0 that remembers its past for about `hours`."""
        size = len(self.minutes)
        damping = 1 - math.exp(-1 / (hours * HOUR_MINUTES)) * np.exp(
            -2j * np.pi * np.fft.rfftfreq(size)
        )
        noise = np.fft.irfft(np.fft.rfft(self.chance.normal(size=size)) / damping, size)
        return np.asarray((noise - noise.mean()) * spread / noise.std())

    def add_rhythm(self, depth: float) -> None:
        peak = self.chance.uniform(10, 17)
        if self.chance.random() < 0.5:
            daily = np.cos((self.hour - peak) * math.tau / 24)
        else:  # Office hours.
            daily = np.tanh(2 * (4.5 - np.abs(self.hour - peak))) * np.where(self.weekend, 0.3, 1)
        self.work *= np.exp(depth * (daily - self.chance.uniform(0.3, 1.5) * self.weekend))

    def add_bursts(self, a_day: float, tallest: float) -> None:
        for _ in range(self.chance.poisson(a_day * len(self.minutes) / DAY_MINUTES)):
            start, length = self.chance.integers(len(self.minutes)), self.between(15, 150)
            self.work[start : start + round(length)] *= self.between(1.5, tallest)

    def add_gaps(self, number: int, longest: int) -> None:
        for _ in range(number):
            start, length = self.chance.integers(len(self.minutes)), self.between(15, longest)
            self.up[start : start + round(length)] = False
        # A gap that reached the end would be a silent host.
        self.up[-20:] = True
