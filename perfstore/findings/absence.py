"""Finds a timing that has stopped while its host goes on, and a host that has gone silent."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perflog.internal.records.metrics import find_metric, meaning_of
from perfstore.findings import tuning
from perfstore.findings.arrays import Floats, Ints, Mask, median, quantile, running_total
from perfstore.findings.episode import Episode
from perfstore.findings.history import DAY, WEEK, History
from perfstore.findings.timings import Timing


def stops(timing: Timing, first: int) -> Iterator[Episode]:
    """The pauses that reach past step `first`, and are far longer than any that is usual.

    Only the steps in which the timing was due count towards a pause.
    """
    history, alive = timing.history, _due(timing)
    present = timing.counts[alive] > 0
    seen = np.flatnonzero(present)
    ends = np.append(seen, len(alive))[1:]
    pauses = ends - seen - 1
    for number in np.flatnonzero(pauses >= tuning.MISSED_STEPS):
        start, end = int(seen[number]) + 1, int(ends[number])
        lasted = (alive[end - 1] - alive[start] + 1) * history.step
        earlier = (alive[start] - alive[seen[0]]) * history.step
        if number < tuning.MIN_STEPS or alive[end - 1] < first or lasted < tuning.MIN_PAUSE_SECONDS:
            continue
        if earlier < tuning.TRIAL_SECONDS:
            continue
        if earlier < DAY and present[seen[0] : start].mean() < 0.9:
            continue  # It may be work that pauses every night.
        share = _usual_share(history, alive[seen[0] : start], present[seen[0] : start])
        expected = share[alive]
        total = running_total(expected)
        missed = total[ends] - total[seen + 1]
        usual = np.sort(missed[:number])[-2 if earlier > WEEK else -1]
        if missed[number] >= max(tuning.MISSED_STEPS, tuning.MISSED_MARGIN * usual):
            gains = np.where(present, -20, -np.log1p(-0.95 * expected))
            score = missed[number] / tuning.MISSED_STEPS
            yield Episode.of("stopped", timing, alive, gains, start, end, score)


def _due(timing: Timing) -> Ints:
    """The steps in which the host wrote something, and the timing had reason to run.

    Work that comes only with jobs has not stopped when there are none. The catalogue cannot say
    that of a site's own timing. Such a one counts if its records came at an even pace, which work
    that follows jobs does not keep.
    """
    history, meaning = timing.history, meaning_of(timing.system, timing.metric, "s")
    if meaning.during:
        counted = (s for s in history.named("arcjobs") if s.params.get("state") == meaning.during)
        return np.flatnonzero(history.counts([each.only(each.p50 > 0) for each in counted]))
    if find_metric(timing.metric):
        by_clock = any(meaning.runs_by_clock(part.params) for part in timing.parts)
    else:
        pauses = np.diff(np.flatnonzero(timing.counts[history.alive])).astype(float)
        by_clock = len(pauses) > 0 and quantile(pauses, 0.98) <= 2 * median(pauses)
    return history.alive if by_clock else history.alive[:0]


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
    return (
        max(tuning.MIN_PAUSE_SECONDS, 1.5 * float(pauses[-3]))
        if len(pauses) >= 3
        else tuning.MIN_PAUSE_SECONDS
    )
