"""Finds the stretches in which a timing was slower than in equally long stretches of its past."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perfstore.findings.arrays import (
    Floats,
    Ints,
    Mask,
    quantile,
    rises,
    running_total,
    spread,
    upper_spread,
)
from perfstore.findings.doubts import is_beyond_doubt, least_odds
from perfstore.findings.episode import Episode
from perfstore.findings.fit import MIN_EARLIER, Fit
from perfstore.findings.history import DAY, HOUR, MINUTE

#: The lengths of the stretches that are tried, in steps with records.
_LENGTHS = (3, 4, 6, 9, 14, 24, 36, 60, 96, 160, 288, 576)
#: How many standard deviations a stretch must stand out by, for each length. A host with many
#: timings has more stretches to try, and needs up to a quarter more.
_MIN_SCORES = np.linspace(6.0, 4.4, len(_LENGTHS))
#: How many times slower a stretch must be, by how long it lasts.
_MIN_RATIOS = {15 * MINUTE: 3.0, HOUR: 1.7, 2 * HOUR: 1.35, 6 * HOUR: 1.3}
#: The same by the history before it. With little of that, the host's rhythm is unknown.
_MIN_RATIOS_WHEN_NEW = {6 * HOUR: 2.0, DAY: 1.5, 4 * DAY: 1.3}
#: A shorter slowdown is nothing, unless it still lasts and the host is very new.
_MIN_SPELL = 10 * MINUTE
#: A stretch must beat the worst one of an ordinary day by this factor.
_PEAK_MARGIN = 1.9
#: A stretch so slow for so long need not beat earlier ones, which were slowdowns too.
_NEVER_ORDINARY_RATIO, _NEVER_ORDINARY_SECONDS = 5.0, 3 * HOUR
#: A slowdown that has lasted a day becomes a new one if it gets this many times worse.
_MIN_WORSENING = 2.0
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
    free, history = np.ones(len(fit.at), bool), fit.timing.history
    for _ in range(_MAX_TRIES):
        scan = max(scans, key=lambda scan: scan.scores.max(), default=None)
        if scan is None or scan.scores.max() < 1:
            return
        peak = int(np.argmax(scan.scores))
        start, end = _edges(fit, peak, peak + scan.length, free)
        score = min(scan.scores[peak], _against_peaks(fit, scan, peak, start))
        if score >= 1 and is_beyond_doubt(fit, start, end):
            limit = end + int(np.argmin(np.append(free[end:], False)))
            if worse := _worsening(fit, start, end):
                yield _episode(fit, start, worse, worse, score)
            found = _episode(fit, worse or start, end, limit, score, floor=start if worse else None)
            if found.end == history.size or found.end - found.onset >= history.steps(_MIN_SPELL):
                yield found
            free[start:end] = False
        for each in scans:
            overlap = max(0, min(start, peak) - each.length + 1), max(end, peak + scan.length)
            each.scores[slice(*overlap)] = 0


def joins(fit: Fit, other: Episode) -> Episode | None:
    """This timing's part in another's slowdown. With the time known, less proof is needed."""
    start, end = map(int, np.searchsorted(fit.at, (other.onset, other.end)))
    length, shift = end - start, fit.shift(other.onset, other.end)
    if start < MIN_EARLIER or not shift >= math.log(1.25):
        return None
    total, window = running_total(fit.steady[:start]), min(length, start // 4)
    trust = math.sqrt(min(fit.weights[start:end].mean() / fit.weights[:start].mean(), 1))
    if shift * trust < 3.5 * spread((total[window:] - total[:-window]) / window):
        return None
    own = _edges(fit, start, end, np.ones(len(fit.at), bool))
    if abs(own[0] - start) > max(3, length / 4) or not is_beyond_doubt(fit, start, end, 0.5):
        return None
    return _episode(fit, *own, len(fit.at), score=0)


def _scans(fit: Fit, first: int) -> Iterator[_Scan]:
    history, size = fit.timing.history, len(fit.at)
    sums, allowed, weights = (
        running_total(each * fit.weights) for each in (fit.steady, fit.allowance, 1)
    )
    doubted = running_total((~fit.trusted).astype(float))
    earliest = int(np.searchsorted(fit.at, first))
    caution = math.sqrt(least_odds(history) / 10)
    scatter, measured, decay = fit.noise, 1, 0.25
    for length, least_score in zip(_LENGTHS, _MIN_SCORES, strict=True):
        if length > size - MIN_EARLIER:
            return
        weight = weights[length:] - weights[:-length]
        means = (sums[length:] - sums[:-length]) / weight
        tried = np.flatnonzero(means > math.log(min(_MIN_RATIOS.values())))
        tried = tried[tried >= max(MIN_EARLIER, earliest - length + 1)]
        if not len(tried):
            return  # A longer stretch is made of such stretches, and so is no slower.
        trust = np.sqrt(np.minimum(weight / (weights[-1] / size * length), 1))
        heights = means * trust
        if fit.trusted.sum() >= 8 * length:
            some = slice(None, None, length // 3)
            usual = heights[some][doubted[length:][some] - doubted[:-length][some] <= length / 2]
            scatter, measured = max(_upward_scatter(usual), 0.01) if len(usual) else scatter, length
            decay = float(np.clip(math.log(fit.noise / scatter, length), 0, 0.35))
        elif length < 288:
            # The history is too short to show the scatter. It goes on falling as it has so far.
            scatter, measured = scatter * (measured / length) ** decay, length
        means -= (allowed[length:] - allowed[:-length]) / weight
        heights = means * trust
        needed = scatter * caution * least_score
        if not len(tried := tried[heights[tried] >= needed]):
            continue
        lasted = (fit.at[tried + length - 1] - fit.at[tried] + 1) * history.step
        earlier = (fit.at[tried] - fit.at[0]) * history.step
        least = np.maximum(_least(_MIN_RATIOS, lasted), _least(_MIN_RATIOS_WHEN_NEW, earlier))
        tried = tried[(means[tried] >= least) & (lasted >= np.minimum(_MIN_SPELL, earlier / 10))]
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
    bar = max(_PEAK_MARGIN * quantile(peaks, 0.8), 0.01)
    if scan.length * fit.timing.history.step >= _NEVER_ORDINARY_SECONDS:
        bar = min(bar, math.log(_NEVER_ORDINARY_RATIO))
    return float(scan.heights[peak] / bar)


def _edges(fit: Fit, start: int, end: int, free: Mask) -> tuple[int, int]:
    """Move a stretch's edges to where the excess crosses half of its height (a CUSUM)."""
    middle = (start + end) // 2
    for _ in range(3):
        total = running_total(np.where(free, _gains(fit, start, end), -1e6))
        start = middle - int(np.argmin(total[MIN_EARLIER : middle + 1][::-1]))
        end = middle + 1 + int(np.argmax(total[middle + 1 :]))
    return start, end


def _gains(fit: Fit, start: int, end: int, base: float = 0) -> Floats:
    """For each step, the log odds that it is as slow as the stretch, and not at level `base`."""
    height = float(np.average(fit.steady[start:end], weights=fit.weights[start:end])) - base
    # A timing that is plainly slow has not recovered, even if it was far slower before.
    line = min(max(height, 0.1) / 2, max(math.log(1.75), 2.5 * fit.noise))
    reach = line + 1.5 * fit.noise
    odds = 2 * line / fit.noise**2 * fit.weights / fit.weights.mean()
    return np.asarray(np.clip(fit.steady - base - line, -reach, reach) * odds)


def _worsening(fit: Fit, start: int, end: int) -> int | None:
    """The index at which a slowdown of over a day got far worse, and stayed so."""
    history = fit.timing.history
    earliest = max(
        MIN_EARLIER, int(np.searchsorted(fit.at, fit.at[start] + history.steps(DAY))) - start
    )
    if end - start < earliest + MIN_EARLIER:
        return None
    before, rise = rises(fit.steady[start:end], earliest, MIN_EARLIER)
    best = int(np.argmax(rise * np.sqrt(before * (end - start - before))))
    is_clear = rise[best] >= max(math.log(_MIN_WORSENING), 2 * fit.noise)
    return start + int(before[best]) if is_clear else None


def _episode(
    fit: Fit, start: int, end: int, limit: int, score: float, floor: int | None = None
) -> Episode:
    """The slowdown from index `start` up to `end`, or up to `limit` if it has not clearly ended.

    If it is an older slowdown that got worse, `floor` is the index at which that began.
    """
    gains = _gains(fit, start, end, 0 if floor is None else float(fit.steady[floor:start].mean()))
    after = fit.steady[end:limit]
    recovered = len(after) >= 3 and gains[end:limit].sum() < -8
    if recovered and len(after) < end - start:
        # A long slowdown has dips of its own. It has ended only when the timing stays down.
        total = running_total(fit.steady[start:end])
        deepest_dip = (total[len(after) :] - total[: -len(after)]).min() / len(after)
        recovered = after.mean() < min(deepest_dip, total[-1] / (end - start) / 4)
    end = end if recovered else limit
    return Episode.of("slower", fit.timing, fit.at, gains, start, end, score, fit)
