"""How the whole host's CPU time was spent since the previous sample."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from systemdata.counters import two_readings
from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

# In the order of /proc/stat. Guests' time follows, and is also counted as user and nice time.
_MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_TOTALS = re.compile(rb"^cpu((?: +[0-9]{1,20}){4,}) *$", re.M)
_ONE_CPU = re.compile(rb"^cpu[0-9]", re.M)
# The kernel counts in ticks, and not for all CPUs at the same moment.
_SLACK_SECONDS = 0.1


def _read() -> dict[str, float]:
    """The seconds in each mode that this kernel has, and the number of CPUs."""
    stat = Path(psutil.PROCFS_PATH, "stat").read_bytes()
    totals = _TOTALS.search(stat)
    if totals is None:
        raise ProbeError("/proc/stat has no line of CPU times")
    seconds = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in totals[1].split())
    # A container's /proc/stat may list fewer CPUs than its total covers.
    cpus = max(len(_ONE_CPU.findall(stat)), os.cpu_count() or 1)
    return {"cpus": cpus, **dict(zip(_MODES, seconds))}


def _spent(context: Context) -> dict[str, float] | None:
    """The seconds in each mode, or `None` if the counters cannot be true."""
    before, after, seconds = two_readings(context, _read)
    if before.keys() != after.keys() or before["cpus"] != after["cpus"]:
        return None
    spent = {mode: after[mode] - before[mode] for mode in _MODES if mode in after}
    # The kernel moves time between idle and iowait after the fact, so either alone may fall.
    waiting = spent["idle"] + spent.get("iowait", 0)
    busy = [time for mode, time in spent.items() if mode not in ("idle", "iowait")]
    has_fallen = min(waiting, *busy) < -_SLACK_SECONDS
    has_leapt = waiting + sum(busy) > (seconds * 1.1 + _SLACK_SECONDS) * after["cpus"]
    if has_fallen or has_leapt:
        return None
    if "iowait" in spent:
        spent["iowait"] = max(0, min(spent["iowait"], waiting))
        spent["idle"] = waiting - spent["iowait"]
    return {mode: max(0, time) for mode, time in spent.items()}


def _measure(context: Context) -> Iterator[Value]:
    spent = _spent(context)
    if spent is None:  # A virtual machine was moved, or a CPU was added or removed. Start afresh.
        context.state.clear()
        spent = _spent(context)
    if spent is None:
        raise ProbeError("the kernel's CPU counters leap or fall")
    total = sum(spent.values())
    if not total:
        raise NoDataError("the kernel's CPU counters stand still")
    for mode, seconds in spent.items():
        yield Value("cpuusage", round(seconds / total, 4), "ratio", {"mode": mode})


PROBE = Probe("cpu", ("cpuusage",), _measure)
