"""ARC's fork back end, which has no queue: every job that it was given is running."""

from __future__ import annotations

from collections import Counter

from systemdata import controldir
from systemdata.probe import Context

LRMS = ("fork",)


def count_jobs(context: Context) -> Counter[str]:
    return Counter(RUNNING=controldir.count_jobs(context)["INLRMS"])
