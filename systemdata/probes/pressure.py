"""The share of the time since the previous sample in which some task waited for a resource."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from systemdata.counters import two_readings
from systemdata.probe import Context, NoDataError, Probe, Value

_STALLED = re.compile(rb"^some .*\btotal=(\d{1,20})$", re.M)


def _read() -> dict[str, float]:
    """The seconds of stall since boot."""
    stalled = {}
    for resource in ("cpu", "io", "memory"):
        with suppress(OSError):  # Where the kernel has it switched off, the files cannot be read.
            if found := _STALLED.search(
                Path(psutil.PROCFS_PATH, "pressure", resource).read_bytes()
            ):
                stalled[resource] = int(found[1]) / 1e6
    if not stalled:
        raise NoDataError("the kernel gives no pressure stall information; EL needs psi=1 at boot")
    return stalled


def _measure(context: Context) -> Iterator[Value]:
    before, after, seconds = two_readings(context, _read)
    for resource in after:
        share = (after[resource] - before.get(resource, float("inf"))) / seconds
        # Outside this range the counter has leapt. The kernel's clock and ours differ a little.
        if 0 <= share <= 1.1:
            yield Value("pressure", round(min(share, 1), 4), "ratio", {"resource": resource})


PROBE = Probe("pressure", ("pressure",), _measure)
