"""A simulated fleet with each kind of finding on it, which goes on running while the demo does."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from perflog.internal.records.line import format_record
from perflog.internal.records.metrics import meaning_of
from perfstore.demo import jobs
from perfstore.simulator import JOB_SCENARIOS, Release, simulate

NOTICE = "The hosts under simulated.example are simulated. Their figures were never measured."

#: For how many hours the hosts go on. After that they fall silent, as the pages then say.
_HOURS_AHEAD = 6
#: Hosts have daily and weekly rhythms. They are simulated as of this time and then moved to the
#: present, so that the demo tells the same story whenever it runs.
_SIMULATED_NOW = datetime(2026, 3, 5, 12, tzinfo=UTC)
#: They move by whole steps of the roll-ups, so that each step keeps its records.
_STEP = timedelta(minutes=5)
#: Leaving this version slows the information provider: too little for a finding on any one host.
_OLD_VERSION, _RELEASE_SLOWDOWN = "6.20.1", 1.18


@dataclass(frozen=True)
class Site:
    name: str
    version: str
    #: One of the simulator's scenarios, with how long ago its fault began and how large it is.
    scenario: str
    hours_ago: float = 0
    size: float | None = None
    days: float = 2.5
    seed: int = 1
    #: How many hours ago it came from `_OLD_VERSION`, if it did so in its days.
    upgraded: float = 0

    @property
    def host(self) -> str:
        return f"{self.name}.simulated.example"


#: The sites that the short demo shows.
TROUBLED = (
    Site("juniper", "7.0.0", "node-failing", hours_ago=3, days=1, seed=2),
    Site("kestrel", "7.0.0", "arex-down", hours_ago=2, days=1),
)
FLEET = (
    Site("aurora", "7.0.0", "iowait", hours_ago=7, size=4, upgraded=34),
    Site("birch", "7.0.0", "calm", upgraded=29),
    Site("cedar", "7.0.0", "one-command", hours_ago=3, size=20, upgraded=26),
    Site("delta", "6.21.0", "calm", seed=2),
    Site("ember", "6.21.0", "silent", hours_ago=9),
    Site("fjord", "7.0.0", "drift", size=3, days=10, upgraded=50),
    Site("glacier", "7.0.0", "failing", hours_ago=5, upgraded=31),
    Site("heath", "7.0.0", "stopped", hours_ago=11, upgraded=35),
    Site("isle", "6.21.0", "upgrade", hours_ago=14, size=2.5),
    *TROUBLED,
    Site("larch", "7.0.0", "jobs-stuck", hours_ago=4, days=1, seed=2),
    Site("maple", "7.0.0", "disk-full", hours_ago=2, days=1),
)
#: The site that has the two jobs which the demo points to.
SHOWCASE = FLEET[1]


class Simulated:
    """One site's records, from its first day until some hours after `now`."""

    def __init__(self, site: Site, now: datetime) -> None:
        self.host, ahead = site.host, timedelta(hours=_HOURS_AHEAD)
        shift = (now - _SIMULATED_NOW) // _STEP * _STEP
        start, end = _SIMULATED_NOW + shift, _SIMULATED_NOW + shift + ahead
        release = Release(_OLD_VERSION, site.upgraded + _HOURS_AHEAD, "infosys", _RELEASE_SLOWDOWN)
        simulation = simulate(
            *(site.scenario, site.seed),
            host=site.host,
            end=_SIMULATED_NOW + ahead,
            days=site.days + _HOURS_AHEAD / 24,
            size=site.size,
            hours_ago=site.hours_ago + _HOURS_AHEAD,
            version=site.version,
            release=release if site.upgraded else None,
        )
        self._streams = simulation.moved(shift).streams
        for stream in self._streams:
            # The simulator's timings name jobs that never end, which would be listed as unfinished.
            if meaning_of(stream.system, stream.metric, stream.unit).role == "timing":
                stream.ids.pop("jobid", None)
        first, onset = start - timedelta(days=site.days), start - timedelta(hours=site.hours_ago)
        last = onset if site.scenario in ("silent", "arex-down") else end
        has_own_jobs = site.scenario in JOB_SCENARIOS
        self._jobs = [] if has_own_jobs else list(jobs.ordinary(site.host, first, last))
        # No job is at work while the host is down, which shows as a gap between its samples.
        samples = np.concatenate([e.times for e in self._streams if e.metric == "arcversion"])
        up = set((samples // _STEP.seconds).tolist())
        self._jobs = [
            job for job in self._jobs if up >= {e.time.timestamp() // _STEP.seconds for e in job}
        ]
        if site is SHOWCASE:
            self._jobs += [jobs.unnoticed(site.host, now), *jobs.stalled(site.host, now, end)]
        self._reached = 0.0

    def lines_until(self, time: datetime) -> bytes:
        """The lines that the site has written since the last call."""
        since, until = self._reached, time.timestamp()
        self._reached = until
        timings = (
            stream.only((since <= stream.times) & (stream.times < until)).lines(self.host).encode()
            for stream in self._streams
        )
        ended = (each for each in self._jobs if since <= each[-1].time.timestamp() < until)
        return b"".join([*timings, *(format_record(record) for each in ended for record in each)])
