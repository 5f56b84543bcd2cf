"""Finds the stretches in which a timing was slower than in equally long stretches of its past."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perfstore.findings.arrays import Floats, Mask, median, quantile, running_total, spread
from perfstore.findings.episode import Episode
from perfstore.findings.fit import MIN_EARLIER, Fit
from perfstore.findings.history import DAY, HOUR, MINUTE, WEEK

#: The lengths of the stretches that are tried, in steps with records.
_LENGTHS = (3, 4, 6, 9, 14, 24, 36, 60, 96, 160, 288, 576)
#: How many standard deviations a stretch must stand out by, for the shortest and the longest.
_MIN_SCORES = (6.0, 4.5)
#: How many times slower a stretch must be, by how long it lasts.
_MIN_RATIOS = {15 * MINUTE: 3.0, HOUR: 1.7, 2 * HOUR: 1.35, 6 * HOUR: 1.3}
#: The same by the history before it. With little of that, the host's rhythm is unknown.
_MIN_RATIOS_WHEN_NEW = {6 * HOUR: 2.0, DAY: 1.5, 4 * DAY: 1.3}
#: A stretch must beat the worst one of an ordinary day by this factor.
_PEAK_MARGIN = 1.3
_MAX_TRIES = 12


@dataclass(frozen=True)
class _Scan:
    """Every stretch of one length, by the index at which it starts."""

    length: int
    #: The mean excess, scaled down where a stretch has few records.
    heights: Floats
    #: The height over the least that makes a finding, or 0 if the stretch is ruled out.
    scores: Floats


def slowdowns(fit: Fit, first: int) -> Iterator[Episode]:
    """The slowdowns that reach past step `first`, the clearest first."""
    scans = list(_scans(fit, first))
    free = np.ones(len(fit.at), bool)
    for _ in range(_MAX_TRIES):
        scan = max(scans, key=lambda scan: scan.scores.max(), default=None)
        if scan is None or scan.scores.max() < 1:
            return
        peak = int(np.argmax(scan.scores))
        start, end = _edges(fit, peak, peak + scan.length, free)
        score = min(scan.scores[peak], _against_peaks(fit, scan, peak, start))
        if score >= 1 and _is_real(fit, start, end):
            yield episode(fit, start, end, score)
            free[start:end] = False
        for each in scans:
            overlap = max(0, min(start, peak) - each.length + 1), max(end, peak + scan.length)
            each.scores[slice(*overlap)] = 0


def _scans(fit: Fit, first: int) -> Iterator[_Scan]:
    step, size = fit.timing.history.step, len(fit.at)
    sums, weights = running_total(fit.steady * fit.weights), running_total(fit.weights)
    doubted = running_total((~fit.trusted).astype(float))
    earliest = int(np.searchsorted(fit.at, first))
    scatter = fit.noise
    for length in (length for length in _LENGTHS if length <= size - MIN_EARLIER):
        weight = weights[length:] - weights[:-length]
        means = (sums[length:] - sums[:-length]) / weight
        tried = np.flatnonzero(means > math.log(min(_MIN_RATIOS.values())))
        tried = tried[tried >= max(MIN_EARLIER, earliest - length + 1)]
        heights = means * np.sqrt(np.minimum(weight / (weights[-1] / size * length), 1))
        # A length that fits into the history only a few times keeps a shorter one's scatter.
        if fit.trusted.sum() >= 8 * length:
            some = slice(None, None, length // 3)
            usual = heights[some][doubted[length:][some] - doubted[:-length][some] <= length / 2]
            scatter = max(spread(usual), 0.01) if len(usual) else scatter
        if not len(tried):
            continue
        lasted = (fit.at[tried + length - 1] - fit.at[tried] + 1) * step
        earlier = (fit.at[tried] - fit.at[0]) * step
        least = np.maximum(_least(_MIN_RATIOS, lasted), _least(_MIN_RATIOS_WHEN_NEW, earlier))
        tried = tried[(means[tried] >= least) & (lasted >= np.minimum(10 * MINUTE, earlier / 10))]
        needed = np.interp(math.log(length), np.log([_LENGTHS[0], 288]), _MIN_SCORES)
        scores = np.zeros(len(means))
        scores[tried] = heights[tried] / (needed * scatter)
        yield _Scan(length, heights, scores)


def _least(ratios: dict[int, float], seconds: Floats) -> Floats:
    return np.interp(np.log(seconds), np.log(list(ratios)), np.log(list(ratios.values())))


def _edges(fit: Fit, start: int, end: int, free: Mask) -> tuple[int, int]:
    """Move a stretch's edges to where the excess crosses half of its height (a CUSUM)."""
    middle = (start + end) // 2
    for _ in range(3):
        total = running_total(np.where(free, _gains(fit, start, end), -1e6))
        start = middle - int(np.argmin(total[MIN_EARLIER : middle + 1][::-1]))
        end = middle + 1 + int(np.argmax(total[middle + 1 :]))
    return start, end


def _gains(fit: Fit, start: int, end: int) -> Floats:
    """For each step, the log odds that it is as slow as the stretch, and not as is usual."""
    height = float(np.average(fit.steady[start:end], weights=fit.weights[start:end]))
    # A timing that is plainly slow has not recovered, even if it was far slower before.
    line = min(max(height, 0.1) / 2, max(math.log(1.75), 2.5 * fit.noise))
    reach = line + 1.5 * fit.noise
    odds = 2 * line / fit.noise**2 * fit.weights / fit.weights.mean()
    return np.asarray(np.clip(fit.steady - line, -reach, reach) * odds)


def _against_peaks(fit: Fit, scan: _Scan, peak: int, start: int) -> float:
    """The stretch's height over what the worst stretch of many an earlier day reaches."""
    earlier = scan.heights[: max(0, start - scan.length + 1)]
    if len(earlier) < 2 * scan.length:
        return math.inf
    days = fit.timing.history.day[fit.at[: len(earlier)]]
    peaks = np.maximum.reduceat(earlier, np.flatnonzero(np.diff(days, prepend=-1)))
    return float(scan.heights[peak] / max(_PEAK_MARGIN * quantile(peaks, 0.85), 0.01))


def _is_real(fit: Fit, start: int, end: int) -> bool:
    """False for a slow record or two, and for what also happened a day or a week before."""
    excess = fit.excess[start:end]
    height = median(excess)
    if height < math.log(1.2) or (excess > max(height / 3, fit.noise)).sum() < 3:
        return False
    if np.mean(fit.steady[start:end] + fit.busyness[start:end]) < math.log(1.15):
        return False  # The host had little to do, and the timing merely did not fall.
    history, first, last = fit.timing.history, int(fit.at[start]), int(fit.at[end - 1])
    for period in map(history.steps, (DAY, WEEK)):
        shifts = [
            fit.shift(first - back, min(last + 1 - back, first))
            for back in range(period, 4 * period, period)
        ]
        known = [shift for shift in shifts if not math.isnan(shift)]
        if known and min(known) > 0.6 * height:
            return False
    return True


def episode(fit: Fit, start: int, end: int, score: float) -> Episode:
    """The slowdown from index `start` up to `end` of the fit's steps."""
    gains = _gains(fit, start, end)
    after = fit.steady[end:]
    recovered = len(after) >= 3 and gains[end:].sum() < -8
    if recovered and len(after) < end - start:
        # A long slowdown has dips of its own. It has ended only when the timing stays down.
        total = running_total(fit.steady[start:end])
        recovered = after.mean() < (total[len(after) :] - total[: -len(after)]).min() / len(after)
    end = end if recovered else len(fit.at)
    return Episode.of("slower", fit.timing, fit.at, gains, start, end, score, fit)


def joins(fit: Fit, other: Episode) -> Episode | None:
    """This timing's part in another's slowdown. With the time known, less proof is needed."""
    start, end = map(int, np.searchsorted(fit.at, (other.onset, other.end)))
    length, shift = end - start, fit.shift(other.onset, other.end)
    if start < MIN_EARLIER or not shift >= math.log(1.25):
        return None
    total, window = running_total(fit.steady[:start]), min(length, start // 4)
    if shift < 3.5 * spread((total[window:] - total[:-window]) / window):
        return None
    own = _edges(fit, start, end, np.ones(len(fit.at), bool))
    if abs(own[0] - start) > max(3, length / 4) or not _is_real(fit, start, end):
        return None
    return episode(fit, *own, score=0)
