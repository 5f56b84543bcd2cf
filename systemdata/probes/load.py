"""The load average."""

from __future__ import annotations

from collections.abc import Iterator

import psutil

from systemdata.probe import Context, Probe, ProbeError, Value

# Linux can have no more. A higher load means that its count of tasks has wrapped round.
_MAX_TASKS = 2**22


def _measure(context: Context) -> Iterator[Value]:
    for period, load in zip(("1m", "5m", "15m"), psutil.getloadavg()):
        if not 0 <= load <= _MAX_TASKS:
            raise ProbeError(f"the kernel gives an impossible load of {load:.0f}")
        yield Value("loadavg", round(load, 2), "count", {"period": period})


PROBE = Probe("load", ("loadavg",), _measure)
