"""Finds batch calls, probes and transfers that have begun to fail."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from perflog.internal.records.metrics import has_failed
from perfstore.decoding.rows import unpack
from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, best_stretch, quantile
from perfstore.findings.episode import Episode
from perfstore.findings.history import History
from perfstore.findings.jobs.tuning import MIN_JOBS_STRUCK
from perfstore.findings.timings import Timing, whole
from perfstore.findings.tuning import MIN_EARLIER_STEPS

_MAX_EPISODES = 4


def attempts(history: History, timings: list[Timing]) -> Iterator[Timing]:
    """The timings that have failures. Failed transfers are joined to those that completed."""
    for timing in timings:
        # A `finishstate` says how the job ended, and not whether the timed work failed.
        is_of_jobs = any("finishstate" in part.params for part in timing.parts)
        if not is_of_jobs and failed_counts(timing).any():
            yield timing
    if failed := [each for each in history.selected if each.metric == "transferfailed"]:
        parts = [*failed, *history.named("transfertime")]
        yield whole(history, failed[0].system, "transferfailed", parts)


def failed_counts(timing: Timing) -> Floats:
    parts = [replace(part, count=part.failed) for part in timing.parts if part.failed is not None]
    return timing.history.counts(parts)


def without_habitual(timing: Timing) -> Timing:
    """Leave out commands that often fail from the start, so that more of them is no change."""
    parts = timing.parts
    for split in timing.splits():
        for one in split if "command" in split[0].params else ():
            early = np.flatnonzero(one.counts)[: 2 * MIN_EARLIER_STEPS]
            if failed_counts(one)[early].sum() > one.counts[early].sum() / 4:
                parts = [part for part in parts if not any(part is each for each in one.parts)]
    return replace(timing, parts=parts)


def failures(timing: Timing, first: int) -> Iterator[Episode]:
    """The stretches that reach past step `first`, in which far more failed than is usual."""
    at = np.flatnonzero(timing.counts)
    shares = failed_counts(timing)[at] / timing.counts[at]
    calls = np.minimum(timing.counts[at], tuning.MAX_CALLS_IN_STEP)
    if (
        len(at) < MIN_EARLIER_STEPS + tuning.FAILED_STEPS
        or (shares > 0).sum() < tuning.FAILED_STEPS
    ):
        return
    free = np.arange(len(at)) >= MIN_EARLIER_STEPS
    for _ in range(_MAX_EPISODES):
        # The two shares and the stretch depend on each other, so each is worked out in turn.
        usual = _share(shares[: max(MIN_EARLIER_STEPS, len(at) // 3)], calls)
        raised = min(max(4 * usual, 2 * tuning.FAILING_SHARE), (1 + usual) / 2)
        for _ in range(3):
            gains = _gains(shares, calls, usual, raised)
            start, end, odds = best_stretch(np.where(free, gains, -1e6))
            if odds < tuning.FAILING_ODDS / 3:
                return
            usual, raised = _share(shares[:start], calls), _share(shares[start:end], calls[start:])
        free[start:end] = False
        score = odds / max(tuning.FAILING_ODDS, 2 * _usual_peak(timing, at[:start], gains[:start]))
        if gains[end:].sum() > -6:
            end = len(at)
        if (
            score >= 1
            and raised >= max(min(3 * usual, (1 + usual) / 2), usual + tuning.FAILING_SHARE)
            and (shares[start:end] > 0).sum() >= tuning.FAILED_STEPS
            and at[end - 1] >= first
        ):
            yield Episode.of("failing", timing, at, gains, start, end, score)


def failure_odds(shares: Floats, calls: Floats, usual: float, raised: float) -> Floats:
    """For each step, the log odds that a fault which made the share `raised` fail is still there.

    A fault that has only eased has not ended, so half of that share will do.
    """
    usual = min(usual, 0.98)
    eased = min(max(4 * usual, 2 * tuning.FAILING_SHARE, raised / 2), (1 + usual) / 2)
    return _gains(shares, np.minimum(calls, tuning.MAX_CALLS_IN_STEP), usual, eased)


def strikes_many_jobs(episode: Episode) -> bool:
    """False if the failures are those of a few jobs or transfers, which ARC keeps retrying."""
    timing, history = episode.timing, episode.timing.history
    span = history.seconds(episode.onset), history.seconds(episode.end)
    calls = history.records(timing.metric, *span)
    failed = [
        params
        for params in map(unpack, calls.packed.tolist())
        if has_failed(timing.metric, params)
        # A command is recorded with its options.
        if all(params.get(key, "").startswith(text) for key, text in timing.params.items())
    ]
    jobs = {params.get("jobid") or params.get("dtr") or at for at, params in enumerate(failed)}
    return len(jobs) >= min(MIN_JOBS_STRUCK, len(failed))


def _share(shares: Floats, calls: Floats) -> float:
    """The share that failed, kept off 0 and 1 by half a call each way."""
    calls = calls[: len(shares)]
    return float((shares @ calls + 0.5) / (calls.sum() + 1))


def _gains(shares: Floats, calls: Floats, usual: float, raised: float) -> Floats:
    """For each step, the log odds that calls fail at the share `raised` and not `usual`."""
    usual = max(usual, 0.002)
    raised = max(raised, usual)
    failed, passed = math.log(raised / usual), math.log((1 - raised) / (1 - usual))
    return calls * (shares * failed + (1 - shares) * passed)


def _usual_peak(timing: Timing, at: Ints, gains: Floats) -> float:
    """The log odds that the worst stretch of many an earlier day reaches."""
    days = np.split(gains, np.flatnonzero(np.diff(timing.history.day[at])) + 1)
    return quantile(np.array([best_stretch(day)[2] for day in days]), 0.85)
