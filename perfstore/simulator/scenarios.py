"""What can happen to a simulated host. Each scenario changes an element, and says what is true."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np

from perfstore.simulator.element import DAY_MINUTES, HOUR_MINUTES, Element
from perfstore.simulator.streams import COMMANDS, DELIVERY_HOSTS, metrics_with


@dataclass(frozen=True)
class Truth:
    """What a perfect detector would report. `kind` is `None` if it would report nothing."""

    group: Literal["healthy", "harmless", "fault"]
    kind: str | None = None
    #: The metrics that the fault touches.
    metrics: tuple[str, ...] = ()
    onset: datetime | None = None
    #: The samples that show the cause, as `metric` or `metric:a parameter's value`.
    cause: tuple[str, ...] = ()
    #: The parameter that holds the fault.
    params: dict[str, str] = field(default_factory=dict)
    diagnosis: str | None = None


SCENARIOS: dict[str, Callable[[Element], Truth]] = {}


def _scenario(function: Callable[[Element], Truth]) -> Callable[[Element], Truth]:
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


@_scenario
def calm(element: Element) -> Truth:
    return Truth("healthy")


@_scenario
def strong_rhythm(element: Element) -> Truth:
    element.add_rhythm(element.between(0.4, 0.9))
    return Truth("healthy")


@_scenario
def bursty(element: Element) -> Truth:
    element.add_bursts(element.between(1, 4), tallest=5)
    return Truth("healthy")


@_scenario
def nightly_backup(element: Element) -> Truth:
    """It starts a little earlier or later each night, and takes a little more or less time."""
    length, size = element.between(30, 150), element.between(1.8, 5)
    for night in np.flatnonzero(np.diff(element.hour) < 0) + element.chance.integers(
        4 * HOUR_MINUTES
    ):
        start = max(0, night + element.chance.integers(-10, 11))
        backup = slice(start, start + round(length * element.between(0.8, 1.25)))
        element.scale["disk"][backup] *= size * element.between(0.85, 1.18)
        element.scale["iowait"][backup] *= 4 * size
    return Truth("healthy")


@_scenario
def many_gaps(element: Element) -> Truth:
    element.add_gaps(
        round(len(element.minutes) / DAY_MINUTES * element.between(1, 3)), longest=6 * HOUR_MINUTES
    )
    return Truth("healthy")


@_scenario
def larger_files(element: Element) -> Truth:
    element.scale["filesize"] *= element.step(element.onset(), element.size(2, 10))
    return Truth("harmless")


@_scenario
def smaller_files(element: Element) -> Truth:
    element.scale["filesize"] *= element.step(element.onset(), 1 / element.size(2, 10))
    return Truth("harmless")


@_scenario
def command_mix(element: Element) -> Truth:
    onset, slowest = element.onset(), max(COMMANDS, key=COMMANDS.__getitem__)
    for command in COMMANDS:
        factor = element.between(3, 10) if command == slowest else element.between(0.1, 1)
        element.rate[command] *= element.step(onset, factor)
    return Truth("harmless")


@_scenario
def harmless_upgrade(element: Element) -> Truth:
    _upgrade(element, element.onset())
    return Truth("harmless")


@_scenario
def speed_up(element: Element) -> Truth:
    element.scale[element.pick("disk", "batch", "timing")] /= element.step(
        element.onset(), element.size()
    )
    return Truth("harmless")


def _upgrade(element: Element, onset: int) -> None:
    element.versions[onset] = "7.1.0" if element.versions[0].startswith("7") else "7.0.0"
    element.up[onset - element.chance.integers(10) : onset] = False


def _slow(element: Element, tag: str, onset: int, *cause: str, **params: str) -> Truth:
    """Slow the timings that have a tag. The load echoes it."""
    size = element.size()
    unsteady = np.exp(element.wander(element.between(0.02, 0.12), 1) * (element.minutes >= onset))
    element.scale[tag] *= element.step(onset, size) * unsteady
    if not params:
        element.scale["load"] *= element.step(onset, size ** element.chance.uniform(0, 1))
    return Truth("fault", "slower", metrics_with(tag), element.time(onset), cause, params)


@_scenario
def iowait(element: Element) -> Truth:
    return _slow_disk(element, element.onset())


def _slow_disk(element: Element, onset: int) -> Truth:
    element.scale["iowait"] *= element.step(onset, element.between(3, 15))
    return _slow(element, "disk", onset, "cpuusage:iowait", "pressure:io")


@_scenario
def control_directory(element: Element) -> Truth:
    onset, filling = element.onset(), element.between(5, 45)
    grown = np.clip((element.minutes - onset) / filling, 0, 1)
    element.scale["controldirfiles"] *= element.between(1.5, 5) ** grown
    return _slow(element, "scan", onset, "controldirfiles")


@_scenario
def memory(element: Element) -> Truth:
    onset = element.onset()
    element.scale["memavailable"] /= element.step(onset, element.between(3, 20))
    element.scale["swapused"] *= element.step(onset, element.between(1, 30))
    element.scale["iowait"] *= element.step(onset, element.between(1, 1.8))
    return _slow(element, element.pick("arex", "infosys"), onset, "memavailable", "swapused")


@_scenario
def long_queue(element: Element) -> Truth:
    onset = element.onset()
    element.scale["PENDING"] *= element.step(onset, element.between(3, 15))
    element.scale["INLRMS"] *= element.step(onset, element.between(1, 2))
    return _slow(element, "batch", onset, "batchjobs:PENDING")


@_scenario
def upgrade(element: Element) -> Truth:
    _upgrade(element, onset := element.onset())
    element.scale["arcmemory"] *= element.step(onset, element.between(0.6, 1.3))
    return _slow(element, element.pick("arex", "infosys", "scan"), onset, "arcversion")


@_scenario
def full_disk(element: Element) -> Truth:
    """It fills in anything from ten minutes to two days, and hurts only when it is full."""
    onset, filling = element.onset(), element.between(10, 2 * DAY_MINUTES)
    left = 1 / element.between(20, 200)
    element.scale["diskfree"] *= np.clip((onset - element.minutes) / filling, left, 1)
    return _slow(element, element.pick("disk", "transfer"), onset, "diskfree")


@_scenario
def everything(element: Element) -> Truth:
    """Another guest on the same machine takes the CPU."""
    onset = element.onset()
    element.scale["steal"] *= element.step(onset, element.between(8, 40))
    return _slow(element, "timing", onset, "cpuusage:steal")


@_scenario
def drift(element: Element) -> Truth:
    onset = max(0, len(element.minutes) - round(element.between(9, 14) * DAY_MINUTES))
    way = np.clip((element.minutes - onset) / (len(element.minutes) - onset), 0, 1)
    growth = 1 + (element.size(1.6, 4) - 1) * way
    element.scale["scan"] *= growth
    element.scale["controldirfiles"] *= growth ** element.between(0.8, 1.3)
    return Truth("fault", "drift", metrics_with("scan"), cause=("controldirfiles",))


@_scenario
def old_step(element: Element) -> Truth:
    return _slow_disk(element, element.onset(60, 84))


@_scenario
def spike(element: Element) -> Truth:
    spell = slice(onset := element.onset(1, 20), onset + 20)
    element.up[spell] = True
    element.scale["disk"][spell] *= element.size(8, 12)
    element.scale["iowait"][spell] *= element.between(8, 25)
    cause = "cpuusage:iowait", "pressure:io"
    return Truth("fault", "slower", metrics_with("disk"), element.time(onset), cause)


@_scenario
def stopped(element: Element) -> Truth:
    onset, tag = element.onset(), element.pick("infosys", "scanner")
    element.rate[tag] *= element.step(onset, 0)
    return Truth("fault", "stopped", metrics_with(tag), element.time(onset))


@_scenario
def failing(element: Element) -> Truth:
    onset, tag = element.onset(), element.pick("squeue", "sbatch", "probe", DELIVERY_HOSTS[0])
    element.failing[tag][onset:] = element.between(0.3, 1)
    metric, params = {
        "probe": ("probetiming", {"probe": "batch"}),
        DELIVERY_HOSTS[0]: ("transferfailed", {"deliveryhost": tag}),
    }.get(tag, ("lrmscalltiming", {"command": tag}))
    return Truth("fault", "failing", (metric,), element.time(onset), params=params)


@_scenario
def silent(element: Element) -> Truth:
    element.up[(onset := element.onset()) :] = False
    element.up[onset - 10 : onset] = True
    return Truth("fault", "silent", onset=element.time(onset))


@_scenario
def one_delivery_host(element: Element) -> Truth:
    onset, host = element.onset(), element.pick(*DELIVERY_HOSTS)
    return _slow(element, host, onset, deliveryhost=host)


@_scenario
def one_command(element: Element) -> Truth:
    onset, command = element.onset(), element.pick(*COMMANDS)
    return _slow(element, command, onset, command=command)


@_scenario
def runaway_process(element: Element) -> Truth:
    """It looks like more work to the load and the CPU, but the jobs do not bear that out."""
    onset, factor = element.onset(), element.between(2.5, 5)
    for tag in ("user", "load"):
        element.scale[tag] *= element.step(onset, factor)
    return _slow(element, "timing", onset, "cpuusage:user", "loadavg")


@_scenario
def edited_config(element: Element) -> Truth:
    onset = element.onset()
    element.up[onset - 10 : onset + 10] = True
    element.changes.append((onset, {"kind": "config", "scope": "[arex] wakeupperiod"}))
    return _slow(element, element.pick("arex", "infosys", "scan"), onset, "hostchange")


@_scenario
def slow_provider(element: Element) -> Truth:
    return _slow(element, "infosys", element.onset())


@_scenario
def no_idle_cpu(element: Element) -> Truth:
    onset = element.onset()
    for tag in ("user", "load"):
        element.scale[tag] *= element.step(onset, 50)
    return _slow(element, "timing", onset, "cpuusage:user", "loadavg")
