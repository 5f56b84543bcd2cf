"""A seeded simulator of one compute element, healthy or with a known fault.

It serves the demo, and scores the detector. None of its figures was ever measured.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from perfstore.simulator.element import HOUR_MINUTES, Element
from perfstore.simulator.host_scenarios import HOST_SCENARIOS
from perfstore.simulator.job_scenarios import JOB_SCENARIOS
from perfstore.simulator.jobs import JobLog, drawn_log
from perfstore.simulator.scenarios import SCENARIOS, Truth
from perfstore.simulator.stream import Stream
from perfstore.simulator.streams import streams

__all__ = [
    "HOST_SCENARIOS",
    "JOB_SCENARIOS",
    "SCENARIOS",
    "Release",
    "Simulation",
    "Truth",
    "simulate",
]


@dataclass(frozen=True)
class Release:
    """An upgrade that made the timings with a tag `size` times slower."""

    previous: str
    hours_ago: float
    tag: str
    size: float


@dataclass(frozen=True)
class Simulation:
    host: str
    end: datetime
    truth: Truth
    streams: list[Stream]

    def moved(self, span: timedelta) -> Simulation:
        """The same records, so much later. Another `end` would give other records."""
        later = [replace(each, times=each.times + span.total_seconds()) for each in self.streams]
        truth = replace(self.truth, onset=self.truth.onset and self.truth.onset + span)
        return Simulation(self.host, self.end + span, truth, later)

    def lines(self) -> bytes:
        """A perflog file, one series after another."""
        return "".join(stream.lines(self.host) for stream in self.streams).encode()


def simulate(
    scenario: str,
    seed: int,
    *,
    host: str = "ce.simulated.example",
    end: datetime,
    days: float = 14,
    size: float | None = None,
    hours_ago: float | None = None,
    version: str = "6.21.0",
    log: JobLog | None = None,
    release: Release | None = None,
) -> Simulation:
    """`days` of one of the `SCENARIOS`, up to `end`.

    The seed chooses the host's rhythm, noise and rates. It also chooses how many times slower the
    fault makes it and when it begins, unless `size` and `hours_ago` say so. With a `log`, the
    host has those jobs. With a `release`, it came to its `version` from another.
    """
    element = Element([seed, *scenario.encode()], end, days, size, hours_ago, version)
    if log or scenario in JOB_SCENARIOS:
        element.run(log or drawn_log(seed, end.timestamp(), days))
    truth = (SCENARIOS | HOST_SCENARIOS | JOB_SCENARIOS)[scenario](element)
    if release:
        onset = len(element.minutes) - round(release.hours_ago * HOUR_MINUTES)
        element.versions = {0: release.previous, onset: version}
        element.scale[release.tag] *= element.step(onset, release.size)
    return Simulation(host, end, truth, list(streams(element)))
