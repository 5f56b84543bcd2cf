"""What a test found, in steps, before its onset is settled and its leads are sought."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from perfstore.findings.arrays import Floats, Ints, running_total
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY
from perfstore.findings.model import Kind
from perfstore.findings.timings import Timing


@dataclass(frozen=True)
class Episode:
    kind: Kind
    timing: Timing
    #: Its first step, and the step after its last. `end` is the history's size while it lasts.
    onset: int
    end: int
    #: How clear it is. 1 is just enough for a finding.
    score: float
    #: For every step, the log odds that the episode began there and not at `onset`.
    odds: Floats
    fit: Fit | None = None
    #: Why it is no finding, if it only stood out.
    veto: str | None = None

    @classmethod
    def of(
        cls,
        kind: Kind,
        timing: Timing,
        at: Ints,
        gains: Floats,
        start: int,
        end: int,
        score: float,
        fit: Fit | None = None,
    ) -> Episode:
        """`gains` has the log odds that each of the steps `at` belongs to the episode.

        `start` and `end` are indexes into both.
        """
        size = timing.history.size
        total = running_total(gains)
        odds = np.minimum(total[start] - total, 0)[np.searchsorted(at, np.arange(size))]
        odds[at[end - 1] + 1 :] = -np.inf
        last = int(at[end - 1]) + 1
        if end == len(at) and size - last < timing.history.steps(DAY):
            last = size
        return cls(kind, timing, int(at[start]), last, score, odds, fit)

    @property
    def shift(self) -> float:
        """The mean residual of a slowdown or a drift."""
        assert self.fit is not None
        return self.fit.shift(self.onset, self.end)

    def overlaps(self, other: Episode) -> bool:
        return self.onset < other.end and other.onset < self.end
