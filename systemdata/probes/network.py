"""Traffic since the previous sample, and link speed, for each interface that is up."""

from __future__ import annotations

import re
from collections.abc import Iterator

import psutil

from systemdata.counters import two_readings
from systemdata.probe import Context, NoDataError, Probe, Value

_DIRECTIONS = ("in", "out")
# Loopback is skipped, and so are the links and bridges of containers and virtual machines. Most of
# those have a name that is never used again, and their traffic also crosses a real interface.
_SKIPPED = re.compile(
    r"lo|(veth|cali|lxc|cni|docker|cilium_|flannel).*|(podman|vnet|macvtap|(vir|lxd|incus)br)\d+"
    r"|(br-|tap|qvb|qvo|qbr|eni|gke|azv)[0-9a-f-]{11,}"
)
# No link carries this many bytes a second, so a counter that says more has leapt.
_MAX_RATE = 400e9
# In Mbit/s. Drivers that do not know the speed give 0, or -1 in 16 or in 32 bits.
_UNKNOWN_SPEEDS = (0, -1, 2**16 - 1, 2**32 - 1)


def _read() -> dict[str, list[int]]:
    counters = psutil.net_io_counters(pernic=True, nowrap=False)
    return {name: [each.bytes_recv, each.bytes_sent] for name, each in counters.items()}


def _measure(context: Context) -> Iterator[Value]:
    links = {
        name: link
        for name, link in sorted(psutil.net_if_stats().items())
        if link.isup and not _SKIPPED.fullmatch(name)
    }
    if not links:
        raise NoDataError("no network interface is up")
    before, after, seconds = two_readings(context, _read)
    for name, link in links.items():
        for direction, then, now in zip(_DIRECTIONS, before.get(name, ()), after.get(name, ())):
            # A counter falls when its driver is reloaded, and the traffic is then unknown.
            if 0 <= now - then <= _MAX_RATE * seconds:
                params = {"interface": name, "direction": direction}
                yield Value("netthroughput", round((now - then) / seconds, 1), "B/s", params)
        if link.speed not in _UNKNOWN_SPEEDS:
            for direction in _DIRECTIONS:
                params = {"interface": name, "direction": direction}
                yield Value("netbandwidth", link.speed * 125_000, "B/s", params)


PROBE = Probe("network", ("netthroughput", "netbandwidth"), _measure)
