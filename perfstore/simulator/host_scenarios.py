"""What can happen to a simulated host's vital signs, each with the diagnosis that it should get."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from perfstore.simulator.element import DAY_MINUTES, HOUR_MINUTES, Element
from perfstore.simulator.scenarios import Truth
from perfstore.simulator.streams import DELIVERY_HOSTS

HOST_SCENARIOS: dict[str, Callable[[Element], Truth]] = {}

#: It changes the host from a minute on.
_Fault = Callable[[Element, int], None]


def _fault(diagnosis: str) -> Callable[[_Fault], _Fault]:
    def register(function: _Fault) -> _Fault:
        def scenario(element: Element) -> Truth:
            onset = element.onset(8, 20)
            element.up[max(onset - HOUR_MINUTES, 0) :] = True
            function(element, onset)
            return Truth("fault", onset=element.time(onset), diagnosis=diagnosis)

        HOST_SCENARIOS[function.__name__.replace("_", "-")] = scenario
        return function

    return register


@_fault("arex-down")
def arex_down(element: Element, onset: int) -> None:
    element.failing["arex"][onset:] = 1
    for tag in ("arex", "infosys", "scanner", "batch", *DELIVERY_HOSTS):
        element.rate[tag][onset:] = 0


@_fault("arex-down")
def arex_restarting(element: Element, onset: int) -> None:
    starts = element.minutes[onset :: round(element.between(5, 12))]
    element.changes += ((int(minute), {"kind": "restart"}) for minute in starts)


@_fault("service-down")
def service_down(element: Element, onset: int) -> None:
    element.failing["webservice"][onset:] = 1


@_fault("disk-full")
def disk_full(element: Element, onset: int) -> None:
    """Something writes without end, and fills the disk within the hour."""
    left = 1 - (element.minutes - onset) / element.between(5, HOUR_MINUTES)
    element.scale["diskfree"] *= np.clip(left, 1e-4, 1)


@_fault("filesystem-slow")
def filesystem_slow(element: Element, onset: int) -> None:
    element.scale["fslatency"] *= element.step(onset, element.between(6e3, 1e5))


@_fault("memory")
def memory_leak(element: Element, onset: int) -> None:
    """A-REX would take all the memory within a few hours of the end."""
    span = len(element.minutes) - onset + element.between(HOUR_MINUTES, 4 * HOUR_MINUTES)
    taken = np.maximum(element.minutes - onset, 0) / span
    element.scale["memavailable"] *= 1 - taken
    element.scale["arcmemory"] *= 1 + 50 * taken


@_fault("certificate")
def certificate_expiring(element: Element, onset: int) -> None:
    element.expiry = element.start + 60 * (onset + 14 * DAY_MINUTES)


@_fault("certificate")
def crls_expired(element: Element, onset: int) -> None:
    element.failing["crls"][onset:] = element.between(0.15, 1)


@_fault("clock")
def clock_wrong(element: Element, onset: int) -> None:
    element.clock_offset[onset:] = element.between(90, 280) * element.chance.choice((-1, 1))
