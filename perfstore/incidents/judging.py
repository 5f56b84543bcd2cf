"""Brings the record up to date with one host's new data, reading no more than that needs.

A usual upload gets a glance. The detector runs if that sees anything, and every few hours. A
backlog, an import or a late file is replayed in strides from its first day, each of which sees
only what came before it, so that the result is what the same data would have given on time.
"""

from __future__ import annotations

import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial

import numpy as np

from perflog.internal.errors import PerflogError, TryLaterError
from perfstore import cancelling
from perfstore.findings.absence import patience
from perfstore.findings.arrays import Ints
from perfstore.findings.coverage import name_of
from perfstore.findings.detector import judged_of
from perfstore.findings.history import DAY, HOUR, MINUTE, WEEK, History, time_of
from perfstore.findings.reading import ON_HOSTS_CLOCK, STEP, read_history
from perfstore.findings.timings import is_timing, timings
from perfstore.incidents.casework import Casework
from perfstore.incidents.clock import AHEAD_SECONDS, read_clock
from perfstore.incidents.decisions import Decision
from perfstore.incidents.glance import Ceilings
from perfstore.incidents.record import Dossier, Record
from perfstore.index import Selection, ShortOfMemoryError
from perfstore.store import Store

_log = logging.getLogger(__name__)

#: The detector reads this much, and a glance this much.
_HISTORY_SECONDS, _GLANCE_SECONDS = 3 * WEEK, DAY
#: The detector runs at least this often. Each host has its own turn, so that the work is spread.
_DETECT_EVERY_SECONDS = 4 * HOUR
#: An upload whose timings reach further back than this is no usual one.
_MAX_GLANCED_SECONDS = 90 * MINUTE
#: The detector looks this far back before the new data, since a fault can take hours to stand out.
_HINDSIGHT_SECONDS = 6 * HOUR
#: A replay's stride is twice the host's age, within these bounds, so that no fault can fill
#: enough of the history to pass for usual.
_MIN_STRIDE_SECONDS, _MAX_STRIDE_SECONDS = DAY, 5 * DAY
_MAX_REPLAY_DAYS = 366


class Judging:
    """One pass over one host. Nothing is kept unless `save` is reached."""

    def __init__(
        self,
        store: Store,
        record: Record,
        dossier: Dossier,
        decisions: Sequence[Decision],
    ) -> None:
        self._store, self._record, self._dossier = store, record, dossier
        self._now = store.archive.clock()
        self._host, self._progress = dossier.host, dossier.progress
        self._coverage = dossier.coverage
        self._decisions = decisions
        self._ceilings: Ceilings | None = None
        self._load(self._coverage.end or 0)

    def _load(self, since: float) -> None:
        """Take up the tracks that bear on the records from `since` on."""
        self._since = since
        tracks = self._record.tracks(self._host, since - _HISTORY_SECONDS - _HINDSIGHT_SECONDS)
        self._cases = Casework(self._host, tracks, self._decisions)

    def take_in(
        self, revision: int, days: Mapping[int, int], upload: tuple[float, float] | None
    ) -> None:
        """Judge what is new. `days` has the last segment of each day that has records.

        `upload` is the time of the host's last upload, and of its latest record.
        """
        progress, coverage = self._progress, self._coverage
        progress.revision = revision
        if max(days.values(), default=0) == progress.segment:
            return  # The roll-ups were built again, or retention has thinned them.
        self._clock = read_clock(self._store, self._host, progress, coverage.end, upload)
        # The step in which the limit lies is read too.
        limit = int(self._now.timestamp() + max(self._clock.offset, 0)) + AHEAD_SECONDS + STEP
        coverage.cut(limit)
        known = sorted(day for day in days if day * DAY < limit)
        new = [day for day in known if days[day] > progress.segment]
        if known:
            end = min(limit, (known[-1] + 1) * DAY)
            through = min(coverage.end or end, end)
            start = max(min([*new, (through - 1) // DAY]), known[-1] - _MAX_REPLAY_DAYS) * DAY
            if not (start + DAY >= through and end - through < 2 * DAY and self._glanced(end)):
                self._replay(known, start, end)
            if (upload[1] if upload else end) >= (coverage.end or 0):
                # Records that no judge reads still show that the host is alive.
                since = max(coverage.end or 0, end - _HISTORY_SECONDS)
                coverage.add_steps(self._steps(since, end), STEP)
        is_in_last_step = upload and 0 <= (coverage.end or 0) - upload[1] <= STEP
        coverage.latest = upload[1] if upload and is_in_last_step else None
        progress.segment = max(days.values(), default=0)
        progress.uploaded, progress.clock_offset = upload[0] if upload else 0, self._clock.offset

    def save(self) -> None:
        """Note the host's silences and what has been accepted, and write it all to the record."""
        progress, cases = self._progress, self._cases
        now = self._now.timestamp() + progress.clock_offset
        cases.note_silences(self._coverage, now, self._since)
        cases.apply_accepts(through=np.inf)
        progress.is_silent = self._coverage.is_silent(now)
        progress.is_retired, progress.accepts = cases.is_retired, len(cases.accepts)
        changed = cases.changed(lambda id: self._record.host_of(id) is not None)
        self._record.save(self._dossier, changed, self._ceilings, self._now)

    def _glanced(self, end: int) -> bool:
        """A glance that fails leaves it to the replay, which saves all that can be judged."""
        try:
            return self._glance(end)
        except Exception as error:
            fault_of(self._host, error)
            return False

    def _glance(self, end: int) -> bool:
        """Judge a usual upload from the last day's records. False if that will not do."""
        progress, through = self._progress, self._coverage.end
        if not through or self._coverage.fault or not progress.counts:
            return False
        history = self._read(through - _GLANCE_SECONDS, end, is_young=False)
        if history is None or self._turn(history.end) != self._turn(progress.detected):
            return False
        first, ceilings = self._first_changed(history), self._record.ceilings(self._host)
        if not ceilings or history.end - history.seconds(first) > _MAX_GLANCED_SECONDS:
            return False
        every, baseline = timings(history), self._cases.baseline(history)
        judged = [each for each in every if name_of(each) in self._coverage.judged]
        sound = every if baseline is history else timings(baseline)
        running = [each for each in judged if not self._cases.has_stopped(each)]
        if ceilings.are_passed(sound, running, first) or self._cases.needs_more_than(history):
            return False
        whole = cache(partial(self._read, end - _HISTORY_SECONDS, end, is_young=False))
        history = replace(history, longer=whole)
        self._cases.follow(history, is_latest=True)
        self._cases.ask_judges(history, max(0, first - history.steps(HOUR)), is_latest=True)
        self._coverage.add(history, every, judged)
        self._count(history)
        return True

    def _turn(self, time: int) -> int:
        return (time + zlib.crc32(self._host.encode())) // _DETECT_EVERY_SECONDS

    def _first_changed(self, history: History) -> int:
        """The first step whose timings differ from those of the last time, or the last step."""
        counts, progress = _timed_counts(history), self._progress
        steps = history.step_of(progress.counted_from) + np.arange(len(progress.counts))
        inside = (steps >= 0) & (steps < history.size)
        counts[steps[inside]] -= np.array(progress.counts)[inside]
        counts[: max(0, steps[0])] = 0
        return int(np.append(np.flatnonzero(counts), history.size - 1)[0])

    def _count(self, history: History) -> None:
        # A young host's shorter steps would not compare with those of a glance.
        steps = min(history.size, _GLANCE_SECONDS // STEP) if history.step == STEP else 0
        self._progress.counted_from = history.seconds(history.size - steps)
        self._progress.counts = _timed_counts(history)[history.size - steps :].tolist()

    def _replay(self, days: Sequence[int], start: int, end: int) -> None:
        if start < self._since:
            self._load(start)
        since = min(start, self._progress.detected or start)
        for until in self._strides(days, start, end):
            cancelling.check()
            try:
                self._judge(since, until, is_latest=until == end)
                self._coverage.fault, since = None, until
            except Exception as error:
                # Strange data must not keep the host's later records from being judged.
                self._coverage.fault = fault_of(self._host, error)

    def _strides(self, days: Sequence[int], start: int, end: int) -> Iterator[int]:
        """The end of each stride. Each accept ends one, since it changes what is usual."""
        if end - start > 2 * DAY:
            born, last = self._extent(days[0], end)[0], self._extent(days[-1], end)[1]
            accepts = [each.through for each in self._cases.accepts]
            time = max(start, born)
            while day := next((day for day in days if (day + 1) * DAY > time), None):
                time = max(time, day * DAY)
                stride = min(max(2 * (time - born), _MIN_STRIDE_SECONDS), _MAX_STRIDE_SECONDS)
                until = min([time + stride, *(each for each in accepts if each > time)])
                if until + (0 if until in accepts else stride // 4) >= last:
                    break
                yield (time := until)
        yield end

    def _extent(self, day: int, end: int) -> tuple[int, int]:
        """The start of a day's first step with records, and the end of its last."""
        steps = self._steps(day * DAY, min((day + 1) * DAY, end))
        return (int(steps[0]), int(steps[-1]) + STEP) if len(steps) else (day * DAY, day * DAY)

    def _steps(self, since: int, until: int) -> Ints:
        """The start of each whole step between two times that has a record of any kind."""
        period = time_of(max(since, 0)), time_of(max(until // STEP * STEP, since, 0))
        selection = Selection(ON_HOSTS_CLOCK, *period, [self._host])
        curves = self._store.curves(selection, (), timedelta(seconds=STEP))
        return np.unique(np.concatenate([np.zeros(0, np.int64), *(each.time for each in curves)]))

    def _judge(self, since: int, until: int, *, is_latest: bool) -> None:
        """Run every judge on the three weeks up to `until`, for what is new since `since`."""
        history = self._read(until - _HISTORY_SECONDS, until, is_young=True)
        if history is None:
            return
        cases, every = self._cases, timings(history)
        judged = judged_of(every)
        self._coverage.add(history, every, judged)
        self._coverage.patience = patience(history)
        first = min(max(0, history.step_of(since - _HINDSIGHT_SECONDS)), history.size - 1)
        try:
            cases.withdraw_disproved(history)
            cases.follow(history, is_latest=is_latest)
            cases.detect(history, first)
        finally:  # A timing that the detector fails on must not hide a full disk.
            cases.ask_judges(history, first, is_latest=is_latest)
        cases.apply_accepts(through=history.end)
        if is_latest:
            self._ceilings = Ceilings.of(judged_of(timings(cases.baseline(history))), judged)
            self._progress.detected = history.end
            self._count(history)

    def _read(
        self, since: int, until: int, metrics: Sequence[str] = (), *, is_young: bool
    ) -> History | None:
        period = time_of(max(since, 0)), time_of(until)
        history = read_history(
            self._store, self._host, *period, None, short_steps=is_young, metrics=metrics
        )
        if history is None or not (offsets := self._clock.series(history)):
            return history
        return replace(history, series=[*history.series, *offsets])


def fault_of(host: str, error: Exception) -> str:
    """Why a host could not be judged. Raises `error` if it is no fault of that host's data."""
    cancelling.check()
    if isinstance(error, TryLaterError) and not isinstance(error, ShortOfMemoryError):
        raise error
    if isinstance(error, PerflogError):
        _log.error("%s could not be judged: %s", host, error)
        return f"it could not be judged: {error}"
    _log.error("%s could not be judged", host, exc_info=error)
    return "it could not be judged: the detector failed on its data, and the store's log says how"


def _timed_counts(history: History) -> Ints:
    parts = filter(is_timing, history.series)
    return history.counts([*parts, *history.named("transferfailed")]).astype(np.int64)
