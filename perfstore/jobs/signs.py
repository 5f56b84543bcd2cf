"""Where a job stands that has no recorded end, from the signs that it has left.

The signs are A-REX's state changes, a job's `jobsubmitted`, and the samples that name it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import repeat, takewhile
from typing import NamedTuple

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.records.line import escape
from perfstore.decoding.rows import from_micros
from perfstore.index import Selection
from perfstore.index.columns import END_SLACK_MICROS, Columns
from perfstore.jobs.samples import MAX_LOOKBACK, MAX_SECONDS, UNFINISHED, JobsSample
from perfstore.query.jobs import job_keys, read
from perfstore.query.reader import Reader

#: At most so many of the jobs that samples name are looked up by id, for their start and queue.
_MAX_LOOKED_UP = 100
_LOOKBACK_MICROS = MAX_LOOKBACK // timedelta(microseconds=1)

#: A job arrives by a change from UNDEFINED, and A-REX takes it up by another after a restart.
LANDMARKS = ("jobsubmitted", *(f"UNDEFINED-{state}" for state in UNFINISHED))
_STATES = (*UNFINISHED, "FINISHED")
CHANGES = tuple(f"{old}-{new}" for old in _STATES for new in _STATES if old != new)
_RANKS = {state: rank for rank, state in enumerate(_STATES)}


class Sign(NamedTuple):
    """The first two fields order a job's signs. A-REX's times are whole seconds, so many tie."""

    second: int
    rank: int
    state: str
    #: When the job entered that state, and when it was seen in it. Both are in microseconds.
    entered: int
    seen: int
    is_sampled: bool
    packed: str


class Standing(NamedTuple):
    #: The job's text fields, packed as a record's parameters are.
    packed: str
    #: When it entered its state.
    entered: int
    start: float
    #: NaN unless it is known to have ended.
    end: float
    seconds: float
    #: NaN unless it is unfinished.
    instate: float


class Signs:
    """Collects, by `job_keys`, the signs that come after each job's last end."""

    def __init__(self, store: Reader, last_ends: Mapping[str, int]) -> None:
        self._store, self._last_ends = store, last_ends
        self.of_job: dict[str, list[Sign]] = defaultdict(list)

    def read(
        self,
        span: Selection,
        metrics: Collection[str],
        ends: Selection | None = None,
        *,
        only_known: bool = False,
    ) -> None:
        """The index passes over the jobs that have ended: in `ends`, or by default in the span."""
        assert span.since
        if span.hosts is None or span.hosts:
            since = span.since - timedelta(microseconds=END_SLACK_MICROS)
            ends = replace(ends or span, since=since, hosts=span.hosts)
            self._add(read(self._store, span, *metrics, ends=ends)[0], only_known=only_known)

    def add_named(self, samples: Iterable[JobsSample]) -> None:
        if named := [sample.named for sample in samples if sample.named is not None]:
            self._add(Columns.joined(named))

    def look_up_the_oldest(self, read_so_far: Selection) -> None:
        """Read the landmarks of the jobs that a sample names, and that arrived earlier."""
        oldest = sorted(
            (min(own).entered, key.partition(" ")[2])
            for key, own in self.of_job.items()
            if any(sign.is_sampled for sign in own) and min(own).state != "ACCEPTED"
        )[:_MAX_LOOKED_UP]
        if oldest:
            named = is_("jobid", *(jobid for _, jobid in oldest))
            since = from_micros(oldest[0][0]) - MAX_LOOKBACK
            earlier = replace(read_so_far, where=named, since=since, until=read_so_far.since)
            self.read(earlier, LANDMARKS, only_known=True)

    def earliest_unsubmitted(self, hosts: Collection[str]) -> list[datetime]:
        """The arrival of the first job that has no later landmark, if there is such a job."""
        arrivals = [
            own[0].entered
            for key, own in self.of_job.items()
            if len(own) == 1 and own[0].state == "ACCEPTED" and key.partition(" ")[0] in hosts
        ]
        return [from_micros(min(arrivals))] if arrivals else []

    def _add(self, records: Columns, *, only_known: bool = False) -> None:
        is_sampled = records.metric == "unfinishedjob"
        ages = np.where(is_sampled, np.clip(records.value, 0, MAX_SECONDS), 0)
        entered = records.time - (ages * 10**6).astype(np.int64)
        keys, last_end = job_keys(records), self._last_ends.get
        ended = np.fromiter(map(last_end, keys, repeat(-(2**62))), np.int64)
        is_new = entered - ended > END_SLACK_MICROS
        chosen = np.flatnonzero(is_new & (records.param("jobid") != ""))
        new = records.take(chosen)
        columns = (chosen, new.metric, new.param("state"), entered[chosen], new.time, new.packed)
        for position, metric, state, since, seen, packed in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            if only_known and keys[position] not in self.of_job:
                continue
            if not (sampled := metric == "unfinishedjob"):
                state = "INLRMS" if metric == "jobsubmitted" else metric.partition("-")[2]
            sign = Sign(since // 10**6, _RANKS.get(state, 0), state, since, seen, sampled, packed)
            self.of_job[keys[position]].append(sign)


def standing(signs: list[Sign], reached: int, sample: JobsSample | None) -> Standing:
    """`reached` is how far the records of the job's host reach, in microseconds."""
    signs = sorted(signs)
    state, start = signs[-1].state, signs[0].entered
    in_state = list(takewhile(lambda sign: sign.state == state, reversed(signs)))
    entered, seen = in_state[-1].entered, max(sign.seen for sign in in_state)
    # A later parameter overrides an earlier one. What a job waited for ends with its state.
    packed = "".join([sign.packed for sign in signs if not sign.is_sampled or sign in in_state])
    if state == "FINISHED":
        return Standing(f"{packed};state=finished", seen, start, seen, (seen - start) / 1e6, np.nan)
    if seen < reached - _LOOKBACK_MICROS or (sample and sample.is_without(from_micros(seen))):
        packed += ";state=unknown;waiting=;batchstate="
        return Standing(packed, seen, start, np.nan, (seen - start) / 1e6, np.nan)
    now = max(reached, seen)
    packed += f";state={escape(state)}"
    return Standing(packed, entered, start, np.nan, (now - start) / 1e6, (now - entered) / 1e6)
