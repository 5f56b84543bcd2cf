"""ARC's fork back end, which has no queue: every job that it was given is running."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.controldir import unfinished_jobs
from systemdata.listing import BatchJob
from systemdata.probe import Context

LRMS = ("fork",)


def list_jobs(context: Context) -> Iterator[BatchJob]:
    for state, _ in unfinished_jobs(context).values():
        if state == "INLRMS":
            yield BatchJob("", "RUNNING")
