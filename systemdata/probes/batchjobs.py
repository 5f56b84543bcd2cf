"""All jobs in the batch system, ARC's or not, by state."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata import batch
from systemdata.discovery import modules_in
from systemdata.probe import Context, NoDataError, Probe, Value


def _measure(context: Context) -> Iterator[Value]:
    lrms = context.config.lrms
    if lrms is None:
        raise NoDataError("no batch system is configured")
    system = next((module for module in modules_in(batch.__name__) if lrms in module.LRMS), None)
    if system is None:
        raise NoDataError(f"cannot count the jobs of lrms = {lrms}")
    for state, jobs in {"PENDING": 0, "RUNNING": 0, **system.count_jobs(context)}.items():
        yield Value("batchjobs", jobs, "count", {"lrms": lrms, "state": state})


PROBE = Probe("batchjobs", ("batchjobs", "batchwaiting"), _measure, timeout=30)
