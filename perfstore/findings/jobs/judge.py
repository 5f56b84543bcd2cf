"""Reads a host's ended jobs once, and runs every judge of jobs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perfstore.findings.history import History, time_of
from perfstore.findings.jobs import culprits, outcomes, waiting
from perfstore.findings.jobs.tuning import LOOKBACK_SECONDS
from perfstore.findings.jobs.watch import Watch
from perfstore.findings.model import Finding
from perfstore.index import Selection
from perfstore.query.jobs import ended_jobs, storage_use


def judge_jobs(history: History, first: int, lasting: Sequence[Finding]) -> Iterator[Finding]:
    if not history.raw:
        return
    watch = Watch(history, first, lasting)
    period = time_of(watch.since - LOOKBACK_SECONDS), time_of(watch.until)
    selection = Selection(None, *period, [history.host])
    ended, use = ended_jobs(history.raw, selection).jobs, storage_use(history.raw, selection)
    yield from culprits.failing_nodes(watch, ended)
    yield from culprits.failing_storage(watch, use)
    yield from culprits.slow_storage(watch, use)
    yield from outcomes.failing_jobs(watch, ended)
    yield from outcomes.failing_submissions(watch, ended)
    yield from waiting.standstills(watch, ended)
    yield from waiting.stuck_jobs(watch)
    yield from waiting.idleness(watch)
