"""The host's memory, and the limit of the container that it may be."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

import psutil

from systemdata.probe import Context, Probe, Value

CGROUPS = Path("/sys/fs/cgroup")


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of process 1. A limit on the sampler's own unit is not the host's."""
    try:
        lines = Path(psutil.PROCFS_PATH, "1/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name = CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePath(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # Without a limit, the file is missing or `max`.
                yield int((root / level / name).read_text())


def _swap_used() -> int:
    # psutil.swap_memory() prints a warning where /proc/vmstat has no swap counters.
    lines = Path(psutil.PROCFS_PATH, "meminfo").read_text().splitlines()
    kibibytes = {words[0]: int(words[1]) for words in map(str.split, lines)}
    return (kibibytes["SwapTotal:"] - kibibytes["SwapFree:"]) * 1024


def _measure(context: Context) -> Iterator[Value]:
    memory = psutil.virtual_memory()
    yield Value("memtotal", memory.total, "B", {})
    yield Value("memavailable", memory.available, "B", {})
    yield Value("memfree", memory.free, "B", {})
    yield Value("swapused", _swap_used(), "B", {})
    limit = min(_cgroup_limits(), default=memory.total)
    if limit < memory.total:
        yield Value("memlimit", limit, "B", {})


PROBE = Probe("memory", ("memtotal", "memavailable", "memfree", "swapused", "memlimit"), _measure)
