"""Finds a timing that has stopped while its host goes on, and a host that has gone silent."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perflog.internal.records.metrics import find_metric, meaning_of
from perfstore.findings.arrays import Floats, Ints, Mask, median, quantile
from perfstore.findings.episode import Episode
from perfstore.findings.history import DAY, HOUR, WEEK, History
from perfstore.findings.timings import MIN_STEPS, Timing

#: A host's files arrive one by one and a quarter of an hour late, so a shorter pause is nothing.
MIN_PAUSE = HOUR
#: A timing that ran for less than this may have been a trial.
_MAX_TRIAL = 6 * HOUR
#: A stopped timing must have missed this many of the steps in which it usually has records.
_MIN_MISSED = 10


def stops(timing: Timing, first: int) -> Iterator[Episode]:
    """The pauses that reach past step `first`, and are far longer than any that is usual.

    Only the steps in which the host wrote something else count towards a pause.
    """
    if not _runs_by_clock(timing):
        return
    history = timing.history
    alive = history.alive
    present = timing.counts[alive] > 0
    seen = np.flatnonzero(present)
    ends = np.append(seen[1:], len(alive))
    pauses = ends - seen - 1
    for number in np.flatnonzero(pauses >= _MIN_MISSED):
        start, end = int(seen[number]) + 1, int(ends[number])
        lasted = (alive[end - 1] - alive[start] + 1) * history.step
        earlier = (alive[start] - alive[seen[0]]) * history.step
        if number < MIN_STEPS or alive[end - 1] < first or lasted < MIN_PAUSE:
            continue
        if earlier < _MAX_TRIAL:
            continue
        if earlier < DAY and present[seen[0] : start].mean() < 0.9:
            continue  # It may be work that pauses every night.
        share = _usual_share(history, alive[seen[0] : start], present[seen[0] : start])
        expected = share[alive]
        total = np.concatenate(([0], np.cumsum(expected)))
        missed = total[ends] - total[seen + 1]
        usual = np.sort(missed[:number])[-2 if earlier > WEEK else -1]
        if missed[number] >= max(_MIN_MISSED, 2.5 * usual):
            gains = np.where(present, -20, -np.log1p(-0.95 * expected))
            score = missed[number] / _MIN_MISSED
            yield Episode.of("stopped", timing, alive, gains, start, end, score)


def _runs_by_clock(timing: Timing) -> bool:
    """Work that comes only with jobs has not stopped when there are none.

    The catalogue cannot say that of a site's own timing. Such a one counts if its records came at
    an even pace, which work that follows jobs does not keep.
    """
    if find_metric(timing.metric):
        meaning = meaning_of(timing.system, timing.metric, "s")
        return any(meaning.runs_by_clock(part.params) for part in timing.parts)
    pauses = np.diff(np.flatnonzero(timing.counts[timing.history.alive])).astype(float)
    return len(pauses) > 0 and quantile(pauses, 0.98) <= 2 * median(pauses)


def _usual_share(history: History, at: Ints, present: Mask) -> Floats:
    """For every step, the share of such steps that have records: by hour and kind of day."""
    hour = (history.time_of_day * 24).astype(np.int64)
    share = np.full(history.size, present.mean())
    for slot in (hour, hour + 24 * history.weekend):
        hits, steps = (np.bincount(slot[at], each, minlength=48)[slot] for each in (present, None))
        share = (hits + share) / (steps + 1)
    return share


def patience(history: History) -> float:
    """How many seconds without a record make this host silent. One with many gaps gets longer."""
    pauses = np.sort(np.diff(history.alive)) * history.step
    return max(MIN_PAUSE, 1.5 * float(pauses[-3])) if len(pauses) >= 3 else MIN_PAUSE
