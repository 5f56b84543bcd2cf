"""Runs every judge of jobs. Single records are dear to read, so the roll-ups say when to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from perfstore.findings.history import History, time_of
from perfstore.findings.jobs import culprits, outcomes, waiting
from perfstore.findings.jobs.tuning import LOOKBACK_SECONDS, MIN_SPOILT, SLOW_SECONDS
from perfstore.findings.jobs.watch import Watch
from perfstore.findings.model import Finding
from perfstore.index import Selection
from perfstore.query.jobs import ended_jobs, storage_use


def judge_jobs(history: History, first: int, lasting: Sequence[Finding]) -> Iterator[Finding]:
    if not (store := history.raw):
        return
    watch, held = Watch(history, first, lasting), {each.metric for each in lasting}
    period = time_of(max(watch.since - LOOKBACK_SECONDS, 0)), time_of(history.end)
    selection = Selection(None, *period, [history.host])
    ended = cache(lambda: ended_jobs(store, selection).jobs)
    use = cache(lambda: storage_use(store, selection))
    is_failing = _have_failed(history, first)
    if is_failing or "jobturnaround" in held:
        yield from culprits.failing_nodes(watch, ended())
        yield from outcomes.failing_jobs(watch, ended())
        yield from outcomes.failing_submissions(watch, ended())
    if "storagefailures" in held or (is_failing and history.named("storagetime")):
        yield from culprits.failing_storage(watch, use())
    long = (each.p95[each.at >= first] >= SLOW_SECONDS for each in history.named("storagetime"))
    if "storagetime" in held or any(steps.any() for steps in long):
        yield from culprits.slow_storage(watch, use())
    yield from waiting.standstills(watch, ended)
    yield from waiting.stuck_jobs(watch)
    yield from waiting.idleness(watch)


def _have_failed(history: History, first: int) -> bool:
    """Whether a job has failed since step `first`, and enough in all to make a finding."""
    ends = history.named("jobturnaround")
    failed = history.counts([each for each in ends if each.params.get("finishstate") == "failed"])
    return bool(failed[first:].any() and failed.sum() >= MIN_SPOILT)
