"""The reasons for which a stretch that stands out may still be no slowdown."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from perflog.internal.records.metrics import meaning_of
from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, median, quantile, running_total
from perfstore.findings.episode import Episode
from perfstore.findings.fit import Fit
from perfstore.findings.history import DAY, HOUR, WEEK, History
from perfstore.findings.measures import figures

#: The stages that take longer when jobs have more data, with that data's `kind`.
_STAGED = {"stagein": "download", "stageout": "upload"}
_SIZES = ("stagedbytes", "stagedfiles")


_Case = TypeVar("_Case")


class Stretch(NamedTuple):
    """A fit's steps from index `start` up to `end`."""

    fit: Fit
    start: int
    end: int
    #: Its height over what the worst stretch of an ordinary day allows.
    over_peaks: float = math.inf
    #: The share of the usual odds that it needs.
    proof: float = 1

    @property
    def height(self) -> float:
        return median(self.fit.residual[self.start : self.end])


def first_veto(vetoes: Sequence[tuple[Callable[[_Case], bool], str]], case: _Case) -> str | None:
    return next((reason for applies, reason in vetoes if applies(case)), None)


def _is_ordinary_peak(stretch: Stretch) -> bool:
    return stretch.over_peaks < 1


def _is_mostly_usual(stretch: Stretch) -> bool:
    """Stretches are sought by their mean, but a finding's ratio is their median."""
    return stretch.height < math.log(tuning.JOINING_RATIO)


def _only_became_faster(stretch: Stretch) -> bool:
    return median(stretch.fit.residual[: stretch.start]) >= stretch.height / 2


def _may_be_chance(stretch: Stretch) -> bool:
    needed = stretch.proof * least_odds(stretch.fit.timing.history)
    return _odds(stretch.fit, stretch.start, stretch.end) < needed


def least_odds(history: History) -> float:
    """The log odds that a stretch needs. The more steps a day there are to try, the more it is."""
    return math.log(max(history.timed_steps_a_day, 1) / tuning.FALSE_ALARM_SHARE)


def _odds(fit: Fit, start: int, end: int) -> float:
    """The log odds against so many of the steps being so slow by accident (Berk and Jones's test).

    Timings have long tails, so the chance of a slow step is taken from its rank among earlier ones.
    """
    size, slow = end - start, np.arange(1, end - start + 1)
    scaled = fit.residual * np.sqrt(fit.weights)  # A step with fewer records scatters more.
    ranks = np.searchsorted(np.sort(scaled[:start]), np.sort(scaled[start:end])[::-1])
    chances = (start - ranks + 1) / (start + 2)
    log_ways = np.cumsum(np.log((size + 1 - slow) / slow))
    odds = -(log_ways + slow * np.log(chances) + (size - slow) * np.log1p(-chances))
    # One hiccup can touch two steps, unless they are far apart.
    is_sparse = (fit.at[end - 1] - fit.at[start]) * fit.timing.history.step >= (size - 1) * HOUR / 2
    return float(odds[(slow >= (2 if is_sparse else 3)) & (chances < slow / size)].max(initial=0))


def _is_missing_lull(stretch: Stretch) -> bool:
    """Whether the timing merely did not fall at a time that is usually quiet."""
    fit, start, end, height = stretch.fit, stretch.start, stretch.end, stretch.height
    span, level = slice(start, end), fit.steady + fit.seasonal
    soon = np.searchsorted(fit.at[span], fit.at[start] + fit.timing.history.steps(2 * HOUR))
    near = min(start, end - start, max(3, int(soon)))
    jump = level[start : start + near].mean() - level[start - near : start].mean()
    lull = quantile(fit.seasonal, 0.75) - quantile(fit.seasonal[span], 0.75)
    return bool(
        jump < height / 3 and fit.steady[span].mean() < lull + math.log(tuning.NO_RISE_RATIO)
    )


def _is_habit(stretch: Stretch) -> bool:
    """Whether the timing was nearly as slow within an hour of this time, on most days or weeks."""
    fit, start, end, height = stretch.fit, stretch.start, stretch.end, stretch.height
    history, total = fit.timing.history, running_total(fit.steady + fit.seasonal)
    level = (total[end] - total[start]) / (end - start)
    slack = np.arange(-history.steps(HOUR), history.steps(HOUR) + 1)
    for period in map(history.steps, (DAY, WEEK)):
        lags = period * np.arange(1, 8)
        back = lags[:, None] + slack
        firsts, ends = (
            np.minimum(np.searchsorted(fit.at, step - back), start)
            for step in (fit.at[start], fit.at[end - 1] + 1)
        )
        known = ends - firsts >= max(2, min(end - start, period) / 3)
        levels = np.where(known, (total[ends] - total[firsts]) / np.maximum(ends - firsts, 1), -99)
        # A stretch is held against those with a like share of weekend, if there have been any.
        steps = np.maximum(fit.at[start:end] - np.append(0, lags)[:, None], 0)
        own, *shares = history.weekend[steps].mean(axis=1)
        seen = known.any(axis=1)
        alike = seen & (np.abs(shares - own) < 0.25)
        earlier = levels.max(axis=1)[alike if alike.any() else seen]
        if len(earlier) and np.median(earlier) > level - 0.4 * height:
            return True
    return False


def _has_smaller_files(episode: Episode) -> bool:
    """The time for each byte also rises when files get smaller, so the time itself must too."""
    seconds = episode.timing.seconds
    is_by_size = episode.timing.signal is not seconds
    return is_by_size and _rise(seconds.at, seconds.values, episode, doubt=2) <= episode.shift / 3


def _has_more_to_stage(episode: Episode) -> bool:
    kind = _STAGED.get(episode.timing.params.get("stage", ""))
    return any(
        _rise(each.at, np.log1p(np.abs(each.p50)), episode) > episode.shift / 2
        for each in (episode.timing.history.samples() if kind else ())
        if each.metric == "dtrsize" or (each.metric in _SIZES and each.params.get("kind") == kind)
    )


def _adds_too_little(episode: Episode) -> bool:
    timing = episode.timing
    seconds = figures(timing, episode.onset, episode.end)[timing.statistic] or 0
    least = meaning_of(timing.system, timing.metric, "s").least
    return least > 0 and seconds * -math.expm1(-episode.shift) < least


def _rise(at: Ints, values: Floats, episode: Episode, doubt: float = 0) -> float:
    """The mean in the episode over that before it, plus `doubt` standard errors. NaN if unknown."""
    start, end = np.searchsorted(at, (episode.onset, episode.end))
    if not 0 < start < end:
        return math.nan
    # A drift may begin with the history, and then its first third is what came before.
    earlier = values[: max(start, end // 3) if episode.kind == "drift" else start]
    error = earlier.std() / math.sqrt(end - start)
    return float(values[start:end].mean() - earlier.mean() + doubt * error)


# Each veto has the words that complete "That was no finding, because ...". The first that applies
# is the one that `perfstore explain` gives.

#: These ask whether the timing was slower than usual at all.
OF_STRETCHES = (
    (_is_mostly_usual, "most of its records were as quick as usual"),
    (_only_became_faster, "it was no quicker before"),
    (_may_be_chance, "so few slow records can come together by chance"),
    (_is_habit, "it is about as slow at that hour on most days or weeks"),
    (_is_ordinary_peak, "many earlier days had a stretch that came close to it"),
    (_is_missing_lull, "it only kept its level at a time when it usually falls"),
)
#: These ask whether a slowdown or a drift matters, once it is known which parameter holds it.
OF_EPISODES = (
    (_has_smaller_files, "the files were smaller, and took no longer than usual"),
    (_has_more_to_stage, "the jobs had more data to move"),
    (_adds_too_little, "it added too little time to be felt"),
)
#: This one is part of the fit, which takes the work out before any stretch is sought.
MORE_WORK = "the host had more work, which explains it"
