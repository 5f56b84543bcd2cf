"""The load average."""

from __future__ import annotations

from collections.abc import Iterator

import psutil

from systemdata.probe import Context, Probe, Value


def _measure(context: Context) -> Iterator[Value]:
    for period, load in zip(("1m", "5m", "15m"), psutil.getloadavg()):
        yield Value("loadavg", round(load, 2), "count", {"period": period})


PROBE = Probe("load", ("loadavg",), _measure)
