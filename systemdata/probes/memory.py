"""The host's memory, and the limit of the container that it may be."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from perflog.internal.files.cgroups import memory_limits
from systemdata.probe import Context, Probe, ProbeError, Value

CGROUPS = Path("/sys/fs/cgroup")

# A long number leaves no space after the colon. One of over 14 digits has wrapped round.
_FIELD = re.compile(r"^(\w+):[ \t]*([0-9]{1,14}) kB$", re.M)


def _measure(context: Context) -> Iterator[Value]:
    # psutil fails on any odd line, and estimates the fields that are missing.
    meminfo = Path(psutil.PROCFS_PATH, "meminfo").read_text(errors="replace")
    sizes = {name: int(kibibytes) * 1024 for name, kibibytes in _FIELD.findall(meminfo)}
    total = sizes.get("MemTotal")
    if not total:
        raise ProbeError("/proc/meminfo gives no MemTotal")
    yield Value("memtotal", total, "B", {})
    # In a container, a part can exceed its whole, because the two are counted for different things.
    for metric, name in (("memavailable", "MemAvailable"), ("memfree", "MemFree")):
        if name in sizes and sizes[name] <= total:
            yield Value(metric, sizes[name], "B", {})
    if "SwapFree" in sizes and sizes["SwapFree"] <= sizes.get("SwapTotal", -1):
        yield Value("swapused", sizes["SwapTotal"] - sizes["SwapFree"], "B", {})
    # The limits are those of process 1, because one on the sampler's own unit is not the host's.
    limit = min(memory_limits(Path(psutil.PROCFS_PATH, "1"), CGROUPS), default=total)
    if limit < total:
        yield Value("memlimit", limit, "B", {})


PROBE = Probe("memory", ("memtotal", "memavailable", "memfree", "swapused", "memlimit"), _measure)
