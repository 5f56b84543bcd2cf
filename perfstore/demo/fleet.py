"""Two days of a simulated fleet, with something to find on most of its hosts."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from perflog.internal.records.record import Record

NOTICE = "The hosts under simulated.example are simulated. Their figures were never measured."

_SAMPLE = timedelta(minutes=5)
_SAMPLES = 2 * 24 * 12
_STATES = ("ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "FINISHING", "FINISHED")


@dataclass(frozen=True)
class Site:
    """Each story is told by the hours before now at which it begins."""

    name: str
    version: str
    jobs: int
    #: From then on the disk is busy, and all work on the control directory waits for it.
    slow_disk: float = 0
    #: From then on the queue is long, and the batch system slow to answer.
    long_queue: float = 0
    silent: float = 0
    #: A job whose progress has stood still since then.
    stalled_job: float = 0

    @property
    def host(self) -> str:
        return f"{self.name}.simulated.example"


FLEET = (
    Site("aurora", "ARC 6.21.0", 900, slow_disk=19),
    Site("birch", "ARC 6.21.0", 400, stalled_job=2),
    Site("cedar", "ARC 7.0.0", 1500, long_queue=16),
    Site("delta", "ARC 7.0.0", 700),
    Site("ember", "ARC 6.17.0", 250, silent=9),
)


def simulate(site: Site, now: datetime) -> Iterator[Record]:
    """The same records for the same site, apart from their times."""
    chance = random.Random(site.name)
    for number in range(_SAMPLES, -1, -1):
        if number / 12 >= site.silent:
            yield from _Moment(site, now - number * _SAMPLE, number / 12, chance).records()


class _Moment:
    """One host during the five minutes before one sample."""

    def __init__(self, site: Site, time: datetime, hours_ago: float, chance: random.Random) -> None:
        self._site, self._time, self._hours_ago, self._chance = site, time, hours_ago, chance
        self._jobs = site.jobs * self._about(1 + 0.2 * math.sin(hours_ago * math.tau / 24), 0.04)
        surge = 1 + 0.5 * math.sin(hours_ago * 1.7)
        self._iowait = self._about(0.01 + 0.2 * surge * (hours_ago < site.slow_disk), 0.15)
        self._queue = self._about(
            site.jobs * (0.3 + 4 * surge * (hours_ago < site.long_queue)), 0.1
        )

    def records(self) -> Iterator[Record]:
        yield from self._samples()
        yield from self._timings()
        yield from self._transfers()
        if self._site.stalled_job and self._hours_ago <= 6:
            yield from self._job()

    def _about(self, value: float, spread: float = 0.35) -> float:
        return value * self._chance.lognormvariate(0, spread)

    def _record(self, system: str, metric: str, value: float, unit: str, **params: str) -> Record:
        early = _SAMPLE * self._chance.random() * (system in ("arex", "backends"))
        origin = (self._site.host, self._site.version, system, None, None)
        return Record(self._time - early, *origin, metric, params, value, unit)

    def _samples(self) -> Iterator[Record]:
        def count(metric: str, value: float, **params: str) -> Record:
            return self._record("sysinfo", metric, round(value), "count", **params)

        load = round(self._about(self._jobs / 600 + 30 * self._iowait, 0.2), 2)
        yield self._record("sysinfo", "loadavg", load, "count", period="1m")
        yield self._record("sysinfo", "cpuusage", self._iowait, "ratio", mode="iowait")
        yield self._record("sysinfo", "cpuusage", self._about(0.2, 0.2), "ratio", mode="user")
        yield self._record("sysinfo", "memavailable", round(self._about(20e9, 0.05)), "B")
        yield count("arcversion", 1, version=self._site.version.removeprefix("ARC "))
        yield count("controldirfiles", self._jobs * 17)
        for state, share in (("PREPARING", 0.08), ("INLRMS", 1), ("FINISHED", 0.35)):
            yield count("arcjobs", self._about(self._jobs * share, 0.05), state=state)
        yield count("batchjobs", self._jobs * 1.4, lrms="slurm", state="RUNNING")
        yield count("batchjobs", self._queue, lrms="slurm", state="PENDING")

    def _timings(self) -> Iterator[Record]:
        disk = 1 + 18 * self._iowait
        scan = self._site.jobs * (8e-5 if self._site.version < "ARC 7" else 2e-5)
        answer = 0.06 + self._queue / 8000
        for _ in range(3):
            jobid = f"{self._chance.getrandbits(48):012x}"
            for old, new in zip(_STATES[:2], _STATES[1:], strict=False):
                yield self._record("arex", f"{old}-{new}", self._about(0.002), "s", jobid=jobid)
            yield self._record("arex", "SCAN-JOBS", self._about(scan * disk), "s")
            for metric, seconds, params in (
                ("controldirscantiming", 0.12 * disk, {}),
                ("jobsubmissiontiming", 0.13, {"jobid": jobid}),
                ("lrmscalltiming", answer, {"command": "squeue -a -h"}),
            ):
                took = self._about(seconds)
                yield self._record("backends", metric, took, "s", lrms="slurm", **params)

    def _transfers(self) -> Iterator[Record]:
        for server, speed, overhead in (("dds1", 9e7, 0.6), ("dds2", 4e7, 1.4)):
            host = f"{server}.{self._site.host}"
            which = {"dtr": f"{self._chance.getrandbits(32):08x}", "deliveryhost": host}
            size = round(self._about(speed * 20, 0.4))
            took = size / self._about(speed, 0.2)
            yield self._record("data", "dtrsize", size, "B", **which)
            yield self._record("data", "transfertime", took, "s", **which)
            yield self._record("data", "schedulertime", took + self._about(overhead), "s", **which)

    def _job(self) -> Iterator[Record]:
        def fact(metric: str, key: str, type: str, text: str, value: float = 1) -> Record:
            return self._record(
                "jobmon", metric, value, "count", **job, key=key, type=type, text=text
            )

        job = {"jobid": "4711", "uid": "1042"}
        still = self._site.stalled_job - self._hours_ago
        if self._hours_ago == 6:
            yield fact("jobconfig", "mesh.cells", "int", "2000000")
            yield fact("jobconfig", "solver.method", "string", "multigrid")
            yield fact("jobconfig", "solver.tolerance", "float", "1e-06")
            yield fact("jobenv", "OMP_NUM_THREADS", "string", "8")
        if still <= 0:
            step = round(900 * (6 - self._hours_ago) ** 0.8)
            yield fact("jobprogress", "timestep", "int", str(step), step)
            yield fact("jobprogress", "io.checkpoints", "int", str(step // 500), step // 500)
        yield self._record("jobmon", "jobstall", max(0, still) * 3600, "s", **job)
