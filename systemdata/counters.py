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
_SHORTEST_WINDOW = 0.08
# An average since the switch was last on, weeks ago, would say nothing about now.
_LONGEST_WINDOW = 2 * 3600


def two_readings(
    context: Context, read: Callable[[], Counters]
) -> tuple[Counters, Counters, float]:
    """The counters at the probe's previous run, the counters now, and the seconds between.

    The result of `read` must come back from JSON unchanged.
    """
    age = uptime() - context.memory.get("uptime", -float("inf"))
    if 0 <= age <= _LONGEST_WINDOW:
        before, then = context.memory["counters"], context.memory["uptime"]
        time.sleep(max(0, _SHORTEST_WINDOW - age))
    else:
        before, then = read(), uptime()
        time.sleep(FIRST_WINDOW)
    after, now = read(), uptime()
    context.memory.update(counters=after, uptime=now)
    return before, after, now - then


def uptime() -> float:
    """A clock that every process shares and that nobody can set."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
