"""Counters, gauges and timings for any code, with no set-up.

    stats = perflog.stats.get("jobmanager")
    stats.count("requests")

They go to statsd when `PERFLOG_STATSD=HOST:PORT` is set, and to `SYSTEM.perflog` when reporting
is on. With neither, nothing is sent, written or started.
"""

from __future__ import annotations

import os

from perflog.internal.errors import UsageError
from perflog.internal.records.line import check_system
from perflog.stats._handle import Stats

__all__ = ["Stats", "get"]

_MAX_PERIOD = 86400

_handles: dict[str, Stats] = {}


def get(system: str, *, prefix: str | None = None, period: float | None = None) -> Stats:
    """This process's one handle for `system`. An argument that is given changes the handle.

    `prefix` goes before each name for statsd; it starts as `HOST.SYSTEM`. `period` is the seconds
    between flushes; it starts as 1, and 0 sends each value at once.

    Raises `ValueError` for a bad argument. No call on the handle raises.
    """
    check_system(system)
    if not isinstance(prefix, (str, type(None))):
        raise UsageError(f"{prefix!r} cannot be a prefix: use a string")
    if period is not None and not (isinstance(period, (int, float)) and 0 <= period <= _MAX_PERIOD):
        raise UsageError(f"{period!r} cannot be a period: use 0 to {_MAX_PERIOD} seconds")
    handle = _handles.get(system) or _handles.setdefault(system, Stats(system))
    handle._configure(prefix, period)
    return handle


def _after_fork() -> None:
    for handle in _handles.values():
        handle._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
