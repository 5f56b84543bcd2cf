"""The size of an episode, and the series that show it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from perflog.internal.query.summary import Row
from perfstore.findings.arrays import Floats, Ints, median, smoothed
from perfstore.findings.episode import Episode
from perfstore.findings.failing import failed_counts
from perfstore.findings.history import DAY, HOUR
from perfstore.findings.timings import Timing


@dataclass(frozen=True)
class Measures:
    statistic: str | None
    ratio: float | None
    before: Row
    after: Row
    #: The chart: its unit, its steps, and in each the observed, usual, low and high values.
    unit: str
    at: Ints
    lines: tuple[Floats, Floats, Floats, Floats]


def measure(episode: Episode) -> Measures:
    if episode.kind == "failing":
        return _failures(episode)
    return _records(episode) if episode.kind == "stopped" else _slowness(episode)


def _slowness(episode: Episode) -> Measures:
    fit, timing = episode.fit, episode.timing
    assert fit is not None
    within = (fit.at >= episode.onset) & (fit.at < episode.end)
    ratio = math.exp(np.median(fit.residual[within]))
    # A drift may begin with the history, and then its first day shows what was usual.
    first_day = int(fit.at[0]) + timing.history.steps(DAY) if episode.kind == "drift" else 0
    before = figures(timing, 0, max(episode.onset, first_day))
    after = figures(timing, episode.onset, episode.end)
    before = rescaled(before, after, timing.statistic, ratio)
    # The chart holds the mix of parameters and of file sizes still, as the test did.
    signal = timing.signal.values
    observed = np.exp(signal - median(signal[within])) * (after[timing.statistic] or 0)
    usual, width = observed / np.exp(fit.residual), math.exp(2 * fit.noise)
    lines = observed, usual, usual / width, usual * width
    return Measures(timing.statistic, ratio, before, after, "s", fit.at, lines)


def _failures(episode: Episode) -> Measures:
    timing = episode.timing
    calls, failed = timing.counts, failed_counts(timing)
    before, after = (
        {**figures(timing, *span), "failed": float(failed[part].sum() / calls[part].sum())}
        for span in ((0, episode.onset), (episode.onset, episode.end))
        for part in [slice(*span)]
    )
    at, share = np.flatnonzero(calls), before["failed"]
    reach = timing.history.steps(HOUR / 4)
    shares = smoothed(failed[at], reach) / smoothed(calls[at], reach)
    high = float(np.quantile(shares[at < episode.onset], 0.95))
    usual = np.full(len(at), share)
    lines = shares, usual, np.zeros(len(at)), np.maximum(usual, high)
    ratio = after["failed"] / share if share else None
    return Measures(None, ratio, before, after, "ratio", at, lines)


def _records(episode: Episode) -> Measures:
    timing = episode.timing
    at = timing.history.alive
    counts = smoothed(timing.counts[at], timing.history.steps(HOUR / 4))
    low, middle, high = (
        np.full(len(at), level)
        for level in np.quantile(counts[at < episode.onset], (0.05, 0.5, 0.95))
    )
    before, after = figures(timing, 0, episode.onset), figures(timing, episode.onset, episode.end)
    return Measures(None, None, before, after, "count", at, (counts, middle, low, high))


def rescaled(before: Row, after: Row, statistic: str, ratio: float) -> Row:
    """What is usual: what the calls of `after` would have taken at those same hours."""
    if not (after[statistic] and before[statistic]):
        return before
    scale = after[statistic] / ratio / before[statistic]
    return {**before, "p50": before["p50"] * scale, "p95": before["p95"] * scale}


def figures(timing: Timing, first: int, end: int) -> Row:
    """The count, p50 and p95 of a span, estimated from those of its steps."""
    spans = [(part, slice(*np.searchsorted(part.at, (first, end)))) for part in timing.parts]
    count = int(sum(part.count[span].sum() for part, span in spans))
    timed = [(part, span) for part, span in spans if part.unit == "s" and len(part.at[span])]
    if not timed:
        return {"count": count, "p50": None, "p95": None}
    counts, p50, p95 = (
        np.concatenate([getattr(part, name)[span] for part, span in timed])
        for name in ("count", "p50", "p95")
    )
    # A step's p95 stands for its slowest tenth, or for its slowest record if that is more.
    slowest = np.maximum(counts / 10, np.minimum(1, counts / 2))
    tail = _weighted(np.append(p50, p95), np.append(counts - slowest, slowest), 0.95)
    return {"count": count, "p50": _weighted(p50, counts, 0.5), "p95": tail}


def _weighted(values: Floats, weights: Floats, share: float) -> float:
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, share * total[-1])]])
