"""The jobs that ARC knows, by state."""

from __future__ import annotations

from collections.abc import Iterator

from systemdata.controldir import STATES, count_jobs
from systemdata.probe import Context, Probe, Value


def _measure(context: Context) -> Iterator[Value]:
    for state, jobs in {**dict.fromkeys(STATES, 0), **count_jobs(context)}.items():
        yield Value("arcjobs", jobs, "count", {"state": state})


PROBE = Probe("arcjobs", ("arcjobs",), _measure, timeout=60)
