"""All jobs in the batch system, ARC's or not, by state and by why they wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from systemdata import batch
from systemdata.discovery import modules_in
from systemdata.listing import LATEST
from systemdata.probe import Context, NoDataError, Probe, Value


def _measure(context: Context) -> Iterator[Value]:
    lrms = context.config.lrms
    if lrms is None:
        raise NoDataError("no batch system is configured")
    system = next((module for module in modules_in(batch.__name__) if lrms in module.LRMS), None)
    if system is None:
        raise NoDataError(f"cannot count the jobs of lrms = {lrms}")
    LATEST.keep([])  # If this listing fails, the one before must not stand in for it.
    jobs = list(system.list_jobs(context))
    LATEST.keep(jobs)
    for state, count in {"PENDING": 0, "RUNNING": 0, **Counter(j.state for j in jobs)}.items():
        yield Value("batchjobs", count, "count", {"lrms": lrms, "state": state})
    for reason, count in Counter(job.reason for job in jobs if job.reason).items():
        yield Value("batchwaiting", count, "count", {"lrms": lrms, "reason": reason})


PROBE = Probe("batchjobs", ("batchjobs", "batchwaiting"), _measure, timeout=30)
