"""How the whole host's CPU time was spent since the previous sample."""

from __future__ import annotations

from collections.abc import Iterator

import psutil

from systemdata.counters import two_readings
from systemdata.probe import Context, NoDataError, Probe, Value

# Guests' time is left out, because the kernel also counts it as user and nice time.
_MODES = ("user", "nice", "system", "iowait", "irq", "softirq", "steal", "idle")


def _read() -> dict[str, float]:
    times = psutil.cpu_times()
    return {mode: getattr(times, mode) for mode in _MODES}


def _measure(context: Context) -> Iterator[Value]:
    before, after, _ = two_readings(context, _read)
    # iowait can go backwards: see proc(5).
    spent = {mode: max(0.0, after[mode] - before[mode]) for mode in _MODES}
    total = sum(spent.values())
    if not total:
        raise NoDataError("the kernel's CPU counters stand still")
    for mode, seconds in spent.items():
        yield Value("cpuusage", round(seconds / total, 4), "ratio", {"mode": mode})


PROBE = Probe("cpu", ("cpuusage",), _measure)
