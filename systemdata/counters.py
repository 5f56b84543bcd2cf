"""Rates from counters that only grow, such as CPU time and bytes sent."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from systemdata.probe import Context

Counters = TypeVar("Counters")

#: How long a probe watches its counters when it has no usable earlier reading.
FIRST_WINDOW = 0.5
# The kernel counts CPU time in hundredths of a second.
_MIN_WINDOW = 0.08
# An older reading is not used, because an average over days would say nothing about now.
_MAX_WINDOW = 2 * 3600


def two_readings(
    context: Context, read: Callable[[], Counters]
) -> tuple[Counters, Counters, float]:
    """The counters at the probe's previous run, the counters now, and the seconds between.

    The result of `read` must come back from JSON unchanged.
    """
    age = uptime() - context.state.get("uptime", -float("inf"))
    if 0 <= age <= _MAX_WINDOW:
        before, then = context.state["counters"], context.state["uptime"]
        time.sleep(max(0, _MIN_WINDOW - age))
    else:
        before, then = read(), uptime()
        time.sleep(FIRST_WINDOW)
    after, now = read(), uptime()
    context.state.update(counters=after, uptime=now)
    return before, after, now - then


def uptime() -> float:
    """Seconds since boot: a clock that every process shares and that nobody can set."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
