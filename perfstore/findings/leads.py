"""Ranks the host's samples by how well their own change matches a finding's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.arrays import (
    Floats,
    Ints,
    despiked,
    median,
    medians,
    rank_correlation,
    running_total,
    spread,
)
from perfstore.findings.busyness import Busyness
from perfstore.findings.changes import KINDS, Change, changes
from perfstore.findings.episode import Episode
from perfstore.findings.history import HOUR, MINUTE, History, Series
from perfstore.findings.model import MAX_LEADS, Lead
from perfstore.findings.seasonality import seasonality


@dataclass(frozen=True)
class Suspect:
    """A sample's claim to be a lead."""

    sample: Sample
    #: The step at which it changed, how clearly, and the rank that this earns it.
    step: int
    score: float
    rank: float


class Sample:
    """One sampled series, filled in for every step."""

    def __init__(self, history: History, work: Busyness, series: Series) -> None:
        self._history, self._work, self.series = history, work, series
        self.meaning = series.meaning

    @cached_property
    def logs(self) -> Floats:
        """Logarithms, padded so that a change from nothing to almost nothing is small."""
        values = np.abs(self.series.p50)
        whole = self.series.unit == "count" and bool((values == np.round(values)).all())
        least = 2 if whole else 0.005 if self.series.unit == "ratio" else 1e-9
        # The last of a resource that runs out matters the most.
        share = 0.005 if self.meaning.role == "resource" else 0.05
        return np.log(values + max(share * values.mean(), least))

    @cached_property
    def unusual(self) -> Floats:
        """In every step, the residual of the sample: less its seasonality and the work."""
        at, logs = self.series.at, self.logs
        left = logs - seasonality(self._history, at, logs, np.ones(len(at), bool))
        filled = np.interp(np.arange(self._history.size), at, despiked(left, 0))
        return filled if self.meaning.role == "work" else self._work.less_demand(filled)

    def jump(self, onset: int, odds: Floats, width: int, least: float) -> Suspect | None:
        """The change between the `width` steps before and after a step near the onset."""
        size = self._history.size
        steps = np.arange(1, size)
        jumps, scatter = self._jumps(onset, width)
        # A whole width after the onset, a short spell has ended and the sample jumps back.
        is_near = (steps >= onset - width) & (steps <= onset + width // 2)
        near = np.flatnonzero(is_near | (odds[1:] > -4))
        sizes = np.abs(jumps[near]) * np.sqrt(np.minimum((size - steps[near]) / width, 1))
        best = near[np.argmax(sizes)]
        if (height := abs(jumps[best])) < tuning.LEAD_SHARE:
            return None
        if (score := height / scatter) < least:
            return None
        # A sample that rose slowly fits many onsets, and one that jumped fits only its own.
        fitting = steps[near[sizes >= sizes.max() - max(scatter, 0.08 * sizes.max())]]
        slack = self._history.steps(5 * MINUTE)
        mismatch = -odds[max(0, fitting.min() - slack) : fitting.max() + slack + 1].max()
        rank = math.log(min(score, 30)) + 0.3 * math.log(min(height, 3))
        rank -= min(mismatch / 4, 3)
        return Suspect(self, int(steps[best]), score, rank)

    def _jumps(self, onset: int, width: int) -> tuple[Floats, float]:
        """The change at each step from step 1, and the usual size of those before the onset."""
        total, size = running_total(self.unusual), self._history.size
        steps = np.arange(1, size)
        after, before = np.minimum(size - steps, width), np.minimum(steps, width)
        jumps = (total[steps + after] - total[steps]) / after
        jumps -= (total[steps] - total[steps - before]) / before
        earlier = slice(max(onset - width, onset // 2, 1))
        jumps -= median(jumps[earlier])  # A sample that always grows has not jumped.
        return jumps, spread(jumps[earlier]) + 0.015

    def ran_out(self, episode: Episode, width: int) -> Suspect | None:
        """A disk fills slowly and hurts at once, so a resource need not jump to be a lead."""
        at, values = self.series.at, self.series.p50
        start, end = np.searchsorted(at, (episode.onset, episode.onset + width))
        if self.meaning.role != "resource" or not 0 < start < end:
            return None
        left, usual = median(values[start:end]), median(values[:start])
        return (
            Suspect(self, episode.onset, 0, math.log(tuning.RUNNING_OUT_SIGMAS))
            if left < usual / 10
            else None
        )

    def trend(self, episode: Episode) -> Suspect | None:
        """How closely the sample's days follow those of a drifting timing."""
        signal, day = episode.timing.signal, self._history.day
        days = np.intersect1d(day[signal.at], day[self.series.at])
        if len(days) < 5:
            return None
        own = medians(day[self.series.at], self.logs, day[-1] + 1)[days]
        timing = medians(day[signal.at], signal.values, day[-1] + 1)[days]
        change = median(own[-3:]) - median(own[:3])
        if abs(change) < tuning.LEAD_SHARE or not np.ptp(timing):
            return None
        closeness = abs(float(np.corrcoef(own, timing)[0, 1]))
        rank = math.log(min(abs(change), 1) / (1.02 - closeness)) / 2
        return Suspect(self, episode.onset, 0, rank) if closeness > 0.5 else None


class Leads:
    """Finds the leads for one host's findings."""

    def __init__(self, history: History, work: Busyness) -> None:
        self._history, self._work = history, work

    @cached_property
    def _samples(self) -> list[Sample]:
        return [
            Sample(self._history, self._work, series)
            for series in self._history.samples()
            if _may_lead(series)
        ]

    def change_near(self, episode: Episode, odds: Floats) -> Change | None:
        """The change at the onset that says the most.

        The sampler may see an upgrade late, and A-REX may restart late. A drift's onset is so
        vague that some restart is always near it, so only an upgrade counts there.
        """
        is_drift = episode.kind == "drift"
        slack = self._history.steps(12 * HOUR if is_drift else 30 * MINUTE)

        def is_near(step: int) -> bool:
            is_likely = not is_drift and odds[max(0, step - 2) : step + 3].max() > -4
            return is_likely or abs(step - episode.onset) <= slack

        near = [each for each in changes(self._history) if is_near(each.step)]
        kinds = KINDS[:1] if is_drift else KINDS
        return next((each for kind in kinds for each in reversed(near) if each.kind == kind), None)

    def suspects(self, episode: Episode, odds: Floats) -> list[Suspect]:
        """The samples that changed at the episode's onset. `odds` says when that may have been."""
        history, lasted = self._history, episode.end - episode.onset
        samples = [sample for sample in self._samples if sample.series.at[-1] >= episode.onset]
        if episode.kind == "drift":
            return list(filter(None, (sample.trend(episode) for sample in samples)))
        width = max(min(lasted, history.steps(2 * HOUR), episode.onset // 4), 1)
        # The more samples there are, the larger a jump one of them makes by chance. Samples
        # also seldom show why something stops or fails.
        least = 0.8 + math.sqrt(2 * math.log(len(samples) + 10))
        least += 1.5 * (episode.kind != "slower")
        jumps = (sample.jump(episode.onset, odds, width, least) for sample in samples)
        return list(filter(None, (*jumps, *(sample.ran_out(episode, width) for sample in samples))))


def ranked(suspects: Sequence[Suspect], episode: Episode) -> list[Suspect]:
    """The few likeliest for this timing, with one series at most of each metric and CPU mode."""
    ranks = [(each.rank + _prior(each, episode), each) for each in suspects]
    ranks.sort(key=lambda pair: -pair[0])
    best: dict[tuple[str, str | None], Suspect] = {}
    for rank, suspect in ranks:
        series = suspect.sample.series
        if rank > max(ranks[0][0] - 2.5, -0.5) and _matters(suspect.sample, episode):
            best.setdefault((series.metric, series.params.get("mode")), suspect)
    return list(best.values())[:MAX_LEADS]


def _matters(sample: Sample, episode: Episode) -> bool:
    """Whether the sample moved for the worse, and far enough to slow anything."""
    _, before, after = _levels(sample.series, episode)
    worsening = after - before if sample.meaning.bad == "up" else before - after
    # What little was left of a resource may be less than its `least`, and losing it matters.
    has_run_out = sample.meaning.role == "resource" and after < before / 10
    return has_run_out or worsening > max(sample.meaning.least, abs(before) * tuning.LEAD_SHARE / 2)


def _prior(suspect: Suspect, episode: Episode) -> float:
    series, timing = suspect.sample.series, episode.timing
    if any(series.params.get(name, value) != value for name, value in timing.params.items()):
        return -math.inf  # It is the load on another delivery host, for instance.
    meaning = suspect.sample.meaning
    return 0.6 * any(word in timing.metric.lower() for word in meaning.slows) - 1.2 * meaning.echo


def _may_lead(series: Series) -> bool:
    has_moved = len(series.at) >= 6 and bool(np.ptp(series.p50))
    return has_moved and series.meaning.may_lead(series.params)


def as_lead(series: Series, episode: Episode, at: Ints, values: Floats) -> Lead:
    """The figures of a lead. `values` is what went wrong, in the steps `at`."""
    onset, end = episode.onset, episode.end
    first, before, after = _levels(series, episode)
    shown = (at >= first) & (at < end)
    at, values = at[shown], values[shown]
    levels = np.interp(at, series.at, series.p50)
    overall = rank_correlation(values, levels)
    sides = [side for side in (at < onset, at >= onset) if side.any()]
    within = sum(rank_correlation(values[side], levels[side]) * side.mean() for side in sides)
    in_step = bool(within * math.copysign(1, overall) * math.sqrt(len(at)) > 3)
    params = {name: value for name, value in series.params.items() if name != "lrms"}
    return Lead(
        series.metric, params, series.unit, before, after, round(overall, 3), in_step, len(at)
    )


def _levels(series: Series, episode: Episode) -> tuple[int, float, float]:
    """The step from which "before" counts, and the sample's median before and in the episode."""
    onset, end = episode.onset, episode.end
    first = onset - max(end - onset, episode.timing.history.steps(4 * HOUR))
    split = max(1, int(np.searchsorted(series.at, onset)))
    earliest, last = np.searchsorted(series.at, (first, end))
    before = series.p50[min(earliest, split - 1) : split]
    after = series.p50[min(split, len(series.at) - 1) : max(last, split + 1)]
    return first, float(np.median(before)), float(np.median(after))
