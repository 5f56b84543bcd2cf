"""Finds the stretches in which a timing was slower than in equally long stretches of its past."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perfstore.findings import tuning
from perfstore.findings.arrays import (
    Floats,
    Ints,
    Mask,
    quantile,
    rises,
    run_means,
    running_total,
    spread,
    upper_spread,
)
from perfstore.findings.episode import Episode
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY
from perfstore.findings.tuning import MIN_EARLIER_STEPS
from perfstore.findings.vetoes import OF_STRETCHES, Stretch, first_veto, least_odds

_MAX_TRIES = 12


@dataclass(frozen=True)
class _Scan:
    """Every stretch of one length, by the index at which it starts."""

    length: int
    #: The mean residual, scaled down where a stretch has few records.
    heights: Floats
    #: The height over the least that makes a finding, or 0 if the stretch is ruled out.
    scores: Floats


def slowdowns(fit: Fit, first: int) -> Iterator[Episode]:
    """The stretches that stand out and reach past step `first`, with or without a veto."""
    scans = list(_scans(fit, first))
    free, history = np.ones(len(fit.at), bool), fit.timing.history
    for _ in range(_MAX_TRIES):
        scan = max(scans, key=lambda scan: scan.scores.max(), default=None)
        if scan is None or scan.scores.max() < 1:
            return
        peak = int(np.argmax(scan.scores))
        start, end = _edges(fit, peak, peak + scan.length, free)
        stretch = Stretch(fit, start, end, _against_peaks(fit, scan, peak, start))
        score = min(scan.scores[peak], stretch.over_peaks)
        if veto := first_veto(OF_STRETCHES, stretch):
            yield replace(_episode(fit, start, end, end, score), veto=veto)
        else:
            limit = end + int(np.argmin(np.append(free[end:], False)))
            if worse := _worsening(fit, start, end):
                yield _episode(fit, start, worse, worse, score)
            found = _episode(fit, worse or start, end, limit, score, floor=start if worse else None)
            least = history.steps(tuning.MIN_SPELL_SECONDS)
            if found.end == history.size or found.end - found.onset >= least:
                yield found
            free[start:end] = False
        for each in scans:
            overlap = max(0, min(start, peak) - each.length + 1), max(end, peak + scan.length)
            each.scores[slice(*overlap)] = 0


def joins(fit: Fit, other: Episode) -> Episode | None:
    """This timing's part in another's slowdown. With the time known, less proof is needed."""
    start, end = map(int, np.searchsorted(fit.at, (other.onset, other.end)))
    left = replace(fit, residual=fit.residual - fit.allowance)
    length, shift = end - start, left.shift(other.onset, other.end)
    if start < MIN_EARLIER_STEPS or not shift >= math.log(tuning.JOINING_RATIO):
        return None
    earlier = run_means(fit.steady[:start], min(length, start // 4))
    trust = math.sqrt(min(fit.weights[start:end].mean() / fit.weights[:start].mean(), 1))
    if shift * trust < tuning.JOINING_SIGMAS * spread(earlier):
        return None
    own = _edges(fit, start, end, np.ones(len(fit.at), bool))
    is_apart = abs(own[0] - start) > max(3, length / 4)
    if is_apart or first_veto(OF_STRETCHES, Stretch(fit, start, end, proof=0.5)):
        return None
    return _episode(fit, *own, len(fit.at), score=0)


def _scans(fit: Fit, first: int) -> Iterator[_Scan]:
    history, size = fit.timing.history, len(fit.at)
    sums, allowed, weights = (
        running_total(each * fit.weights) for each in (fit.steady, fit.allowance, 1)
    )
    doubted = running_total(~fit.trusted)
    earliest = int(np.searchsorted(fit.at, first))
    caution = math.sqrt(least_odds(history) / 10)
    scatter = fit.noise
    sigmas = np.linspace(*tuning.MIN_SIGMAS, len(tuning.LENGTHS_IN_STEPS))
    for length, least_score in zip(tuning.LENGTHS_IN_STEPS, sigmas, strict=True):
        if length > size - MIN_EARLIER_STEPS:
            return
        weight = weights[length:] - weights[:-length]
        means = (sums[length:] - sums[:-length]) / weight
        tried = np.flatnonzero(means > math.log(min(tuning.MIN_RATIOS.values())))
        tried = tried[tried >= max(MIN_EARLIER_STEPS, earliest - length + 1)]
        if not len(tried):
            return  # A longer stretch is made of such stretches, and so is no slower.
        trust = np.sqrt(np.minimum(weight / (weights[-1] / size * length), 1))
        heights = means * trust
        if fit.trusted.sum() >= 8 * length:
            some = slice(None, None, length // 3)
            usual = heights[some][doubted[length:][some] - doubted[:-length][some] <= length / 2]
            scatter = max(_upward_scatter(usual), 0.01) if len(usual) else scatter
        means -= (allowed[length:] - allowed[:-length]) / weight
        heights = means * trust
        # A timing that jumps between two values seems steady, as most steps lie at one of them.
        needed = max(scatter, 0.8 * fit.jitter / math.sqrt(length)) * caution * least_score
        if not len(tried := tried[heights[tried] >= needed]):
            continue
        lasted = (fit.at[tried + length - 1] - fit.at[tried] + 1) * history.step
        earlier = (fit.at[tried] - fit.at[0]) * history.step
        least = np.maximum(
            _least(tuning.MIN_RATIOS, lasted), _least(tuning.MIN_RATIOS_WHEN_NEW, earlier)
        )
        tried = tried[
            (means[tried] >= least) & (lasted >= np.minimum(tuning.MIN_SPELL_SECONDS, earlier / 10))
        ]
        scores = np.zeros(len(means))
        scores[tried] = heights[tried] / needed
        yield _Scan(length, heights, scores)


def _upward_scatter(heights: Floats) -> float:
    """The scatter of the heights, but at most 1.5 times what those above the usual level show.

    A lull that is not yet learnt, such as a first weekend, must not raise the bar for a slowdown.
    """
    return min(spread(heights), 1.5 * upper_spread(heights))


def _least(table: dict[int, float], keys: Ints) -> Floats:
    """The logarithm of a table's value for each key, with a smooth change between its rows."""
    return np.interp(np.log(keys), np.log(list(table)), np.log(list(table.values())))


def _against_peaks(fit: Fit, scan: _Scan, peak: int, start: int) -> float:
    """The stretch's height over what the worst stretch of many an earlier day reaches."""
    earlier = scan.heights[: max(0, start - scan.length + 1)]
    if len(earlier) < 2 * scan.length:
        return math.inf
    days = fit.timing.history.day[fit.at[: len(earlier)]]
    peaks = np.maximum.reduceat(earlier, np.flatnonzero(np.diff(days, prepend=-1)))
    bar = max(tuning.PEAK_MARGIN * quantile(peaks, 0.8), 0.01)
    if scan.length * fit.timing.history.step >= tuning.NEVER_ORDINARY_SECONDS:
        bar = min(bar, math.log(tuning.NEVER_ORDINARY_RATIO))
    return float(scan.heights[peak] / bar)


def _edges(fit: Fit, start: int, end: int, free: Mask) -> tuple[int, int]:
    """Move a stretch's edges to where the residual crosses half of its height (a CUSUM)."""
    middle = (start + end) // 2
    for _ in range(3):
        total = running_total(np.where(free, _gains(fit, start, end), -1e6))
        start = middle - int(np.argmin(total[MIN_EARLIER_STEPS : middle + 1][::-1]))
        end = middle + 1 + int(np.argmax(total[middle + 1 :]))
    return start, end


def _gains(fit: Fit, start: int, end: int, base: float = 0) -> Floats:
    """For each step, the log odds that it is as slow as the stretch, and not at level `base`."""
    left = fit.steady - fit.allowance - base
    height = float(np.average(left[start:end], weights=fit.weights[start:end]))
    # A timing that is plainly slow has not recovered, even if it was far slower before.
    line = min(max(height, 0.1) / 2, max(math.log(1.75), 2.5 * fit.noise))
    reach = line + 1.5 * fit.noise
    odds = 2 * line / fit.noise**2 * fit.weights / fit.weights.mean()
    return np.asarray(np.clip(left - line, -reach, reach) * odds)


def _worsening(fit: Fit, start: int, end: int) -> int | None:
    """The index at which a slowdown of over a day got far worse, and stayed so."""
    history = fit.timing.history
    earliest = max(
        MIN_EARLIER_STEPS, int(np.searchsorted(fit.at, fit.at[start] + history.steps(DAY))) - start
    )
    if end - start < earliest + MIN_EARLIER_STEPS:
        return None
    before, rise = rises(fit.steady[start:end], earliest, MIN_EARLIER_STEPS)
    best = int(np.argmax(rise * np.sqrt(before * (end - start - before))))
    is_clear = rise[best] >= max(math.log(tuning.WORSENING_RATIO), 2 * fit.noise)
    return start + int(before[best]) if is_clear else None


def _episode(
    fit: Fit, start: int, end: int, limit: int, score: float, floor: int | None = None
) -> Episode:
    """The slowdown from index `start` up to `end`, or up to `limit` if it has not clearly ended.

    If it is an older slowdown that got worse, `floor` is the index at which that began.
    """
    gains = _gains(fit, start, end, 0 if floor is None else float(fit.steady[floor:start].mean()))
    after = fit.steady[end:limit]
    recovered = len(after) >= 3 and gains[end:limit].sum() < -tuning.RECOVERY_ODDS
    if recovered and len(after) < end - start:
        # A long slowdown has dips of its own. It has ended only when the timing stays down.
        slow = fit.steady[start:end]
        recovered = after.mean() < min(run_means(slow, len(after)).min(), slow.mean() / 4)
    end = end if recovered else limit
    return Episode.of("slower", fit.timing, fit.at, gains, start, end, score, fit)
