"""Traffic since the previous sample, and link speed, for each interface that is up."""

from __future__ import annotations

from collections.abc import Iterator

import psutil

from systemdata.counters import two_readings
from systemdata.probe import Context, NoDataError, Probe, Value

_DIRECTIONS = ("in", "out")
# These interfaces are skipped: each container gets one, under a name that is never used again.
_CONTAINER_LINKS = ("veth", "cali", "lxc")


def _read() -> dict[str, list[int]]:
    counters = psutil.net_io_counters(pernic=True, nowrap=False)
    return {name: [each.bytes_recv, each.bytes_sent] for name, each in counters.items()}


def _measure(context: Context) -> Iterator[Value]:
    links = {
        name: link
        for name, link in sorted(psutil.net_if_stats().items())
        if link.isup and name != "lo" and not name.startswith(_CONTAINER_LINKS)
    }
    if not links:
        raise NoDataError("no network interface is up")
    before, after, seconds = two_readings(context, _read)
    for name, link in links.items():
        for direction, then, now in zip(_DIRECTIONS, before.get(name, ()), after.get(name, ())):
            if now >= then:  # Otherwise the driver was reloaded, and the traffic is unknown.
                params = {"interface": name, "direction": direction}
                yield Value("netthroughput", round((now - then) / seconds, 1), "B/s", params)
        if link.speed > 0:  # In Mbit/s. A virtual interface does not know its own.
            for direction in _DIRECTIONS:
                params = {"interface": name, "direction": direction}
                yield Value("netbandwidth", link.speed * 125_000, "B/s", params)


PROBE = Probe("network", ("netthroughput", "netbandwidth"), _measure)
