"""A quick look at a usual upload, which says whether the detector needs to run.

The detector reads three weeks. A glance reads a day, and holds its newest steps against ceilings
that were noted when the detector last ran. A ceiling lies below what makes a finding, and what a
glance misses all the same is found when the detector next runs by the clock.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfstore.findings.arrays import Floats, Ints, quantile, run_means
from perfstore.findings.coverage import name_of
from perfstore.findings.detector import judged_of
from perfstore.findings.failing import attempts, failed_counts
from perfstore.findings.history import History
from perfstore.findings.timings import Timing
from perfstore.findings.tuning import MIN_STEPS
from perfstore.incidents.usual import Usual

#: The lengths of the stretches that are looked at, in steps with records.
_LENGTHS = (3, 12, 36)
#: A ceiling is this many times what the worst stretch of many a day reaches.
_PEAK_MARGIN = 1.4
#: The detector has just passed the latest stretch, and need see it again only if it grows so much.
_LATEST_MARGIN = 1.15
#: The lowest ceilings: for slowness, for the share of failures, and for that of empty steps.
_FLOORS = {"slow": math.log(1.25), "failed": 0.1, "absent": 0.99}


@dataclass(frozen=True)
class Ceilings:
    """For one host. The keys name a timing, or the part of one that has some parameter."""

    usual: dict[str, Usual]
    #: For each key and measure, the highest ordinary mean of a stretch of each length.
    heights: dict[str, list[float]]

    @classmethod
    def of(cls, judged: Sequence[Timing], stoppable: Sequence[Timing]) -> Ceilings:
        """`judged` has known trouble left out, and `stoppable` is the same timings with it."""
        found = ((key, Usual.of(each, each.history.size)) for key, each in _watched(judged))
        ceilings = cls({key: usual for key, usual in found if usual}, {})
        for key, measure, history, at, values in ceilings._courses(judged, stoppable):
            heights = (_ceiling(history, at, values, length) for length in _LENGTHS)
            ceilings.heights[f"{measure} {key}"] = [round(each, 3) for each in heights]
        return ceilings

    def are_passed(self, every: Sequence[Timing], stoppable: Sequence[Timing], first: int) -> bool:
        """Whether a stretch that reaches step `first` is too high, or a timing is new."""
        if judged_of(timing for timing in every if _key(timing) not in self.usual):
            return True
        known = [timing for timing in every if _key(timing) in self.usual]
        for key, measure, _, at, values in self._courses(known, stoppable):
            if not (new := len(at) - int(np.searchsorted(at, first))):
                continue
            floor = _FLOORS[measure]
            heights = self.heights.get(f"{measure} {key}") or [floor] * len(_LENGTHS)
            for length, height in zip(_LENGTHS, heights, strict=True):
                latest, ceiling = values[-new - length + 1 :], max(height, floor)
                if measure == "absent" and length < MIN_STEPS:
                    continue  # A host's files come one by one.
                if latest.max() > ceiling and run_means(latest, length).max(initial=0) > ceiling:
                    return True
        return False

    def _courses(
        self, judged: Sequence[Timing], stoppable: Sequence[Timing]
    ) -> Iterator[tuple[str, str, History, Ints, Floats]]:
        for key, timing in _watched(judged):
            if usual := self.usual.get(key):
                at, excess = usual.excess(timing)
                # One slow step is no slowdown, however slow it is.
                yield key, "slow", timing.history, at, excess.clip(max=1 + 3 * usual.noise)
        for whole in attempts(judged[0].history, list(judged)) if judged else ():
            for timing in (whole, *(one for split in whole.splits() for one in split)):
                at = np.flatnonzero(timing.counts)
                shares = failed_counts(timing)[at] / timing.counts[at]
                yield _key(timing, whole), "failed", timing.history, at, shares
        for timing in stoppable:
            at = timing.history.alive
            at = at[at >= min(part.at[0] for part in timing.parts)]
            yield _key(timing), "absent", timing.history, at, (timing.counts[at] == 0) * 1.0


def _watched(judged: Sequence[Timing]) -> Iterator[tuple[str, Timing]]:
    """Each timing whole, by each parameter's values, and by its tail, as the detector scans it."""
    for whole in judged:
        yield _key(whole), whole
        for timing in (*(one for split in whole.splits() for one in split), whole.tail()):
            if timing and sum(len(part.at) for part in timing.parts) >= MIN_STEPS:
                yield _key(timing, whole), timing


def _key(timing: Timing, whole: Timing | None = None) -> str:
    """A whole timing's own parameters depend on which of its parts have records, so it has none."""
    params = timing.params.items() - whole.params.items() if whole else ()
    return " ".join([name_of(timing), timing.statistic, *map("=".join, sorted(params))])


def _ceiling(history: History, at: Ints, values: Floats, length: int) -> float:
    if len(at) < length:
        return 0
    days, heights = history.day[at[length - 1 :]], run_means(values, length)
    peaks = np.maximum.reduceat(heights, np.flatnonzero(np.diff(days, prepend=-1)))
    return max(quantile(peaks, 0.7) * _PEAK_MARGIN, float(heights[-1]) * _LATEST_MARGIN)
