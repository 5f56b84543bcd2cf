"""The records that a simulated compute element writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfstore.simulator.element import DAY_MINUTES, Element
from perfstore.simulator.job_streams import job_streams
from perfstore.simulator.jobs import Floats
from perfstore.simulator.stream import Stream
from perfstore.simulator.vitals import vital_streams

#: Each batch command, with its usual seconds.
COMMANDS = {"squeue": 0.08, "sbatch": 0.15, "scontrol": 0.03, "sacct": 0.9}
DELIVERY_HOSTS = ("dds1.simulated.example", "dds2.simulated.example", "dds3.simulated.example")


class _Timing(NamedTuple):
    system: str
    metric: str
    seconds: float
    #: Scenarios find it by these.
    tags: tuple[str, ...]
    params: dict[str, str] = {}  # noqa: RUF012
    #: If it runs for each job and not by the clock, the stage at whose end it does.
    stage: str = ""


_SLURM = {"lrms": "slurm"}
_TIMINGS = (
    _Timing("arex", "ACCEPTED-PREPARING", 0.004, ("arex", "disk"), stage="accepted"),
    _Timing("arex", "SUBMIT-INLRMS", 0.002, ("arex",), stage="submit"),
    _Timing("arex", "SCAN-JOBS", 0.03, ("arex", "disk", "scan")),
    _Timing("infosys", "controldirreadtiming", 0.8, ("infosys", "disk", "scan"), {"scope": "all"}),
    _Timing("infosys", "infosysphase", 1.5, ("infosys",), {"phase": "GLUE2xml"}),
    _Timing("backends", "controldirscantiming", 0.12, ("scanner", "disk", "scan"), _SLURM),
    _Timing("backends", "jobsubmissiontiming", 0.4, ("batch",), _SLURM, stage="submit"),
    *(
        _Timing(
            *("backends", "lrmscalltiming", seconds, ("batch", command)),
            *(
                {**_SLURM, "command": command},
                {"sbatch": "submit", "sacct": "notice"}.get(command, ""),
            ),
        )
        for command, seconds in COMMANDS.items()
    ),
)


class _Sample(NamedTuple):
    metric: str
    params: dict[str, str]
    unit: str
    level: float
    #: How strongly it follows the work, and how much it scatters.
    follows: float
    noise: float
    tag: str = ""


_SAMPLES = (
    _Sample("loadavg", {"period": "1m"}, "count", 2, 1, 0.2, "load"),
    _Sample("cpuusage", {"mode": "user"}, "ratio", 0.12, 0.8, 0.12, "user"),
    _Sample("cpuusage", {"mode": "iowait"}, "ratio", 0.012, 0.5, 0.3, "iowait"),
    _Sample("cpuusage", {"mode": "steal"}, "ratio", 0.005, 0, 0.3, "steal"),
    _Sample("pressure", {"resource": "io"}, "ratio", 0.015, 0.5, 0.4, "iowait"),
    _Sample("memavailable", {}, "B", 20e9, -0.1, 0.03, "memavailable"),
    _Sample("swapused", {}, "B", 1e8, 0, 0.01, "swapused"),
    _Sample("arcmemory", {"process": "arched"}, "B", 4e8, 0.15, 0.02, "arcmemory"),
    _Sample("arcmemory", {"process": "slapd"}, "B", 2e8, 0, 0.02, "decoy"),
    _Sample("controldirfiles", {}, "count", 15000, 0.15, 0.01, "controldirfiles"),
    _Sample("arcjobs", {"state": "INLRMS"}, "count", 900, 0.6, 0.05, "INLRMS"),
    _Sample("arcjobs", {"state": "FINISHED"}, "count", 300, 0.1, 0.03, "other decoy"),
    _Sample("batchjobs", {**_SLURM, "state": "RUNNING"}, "count", 1400, 0.2, 0.03),
    _Sample("batchjobs", {**_SLURM, "state": "PENDING"}, "count", 300, 0.8, 0.1, "PENDING"),
    _Sample("diskfree", {"role": "session", "path": "/grid"}, "B", 2e12, -0.05, 0.01, "diskfree"),
    _Sample("diskused", {"role": "cache", "path": "/cache"}, "B", 1e12, 0, 0.002, "growing"),
    _Sample("netthroughput", {"interface": "eth0", "direction": "in"}, "B/s", 4e7, 1, 0.4, "net"),
)


def metrics_with(tag: str) -> tuple[str, ...]:
    """The timings that a scenario changes through a tag."""
    metrics = {timing.metric for timing in _TIMINGS if tag in (*timing.tags, "timing")}
    if tag in ("timing", "transfer", *DELIVERY_HOSTS):
        metrics.add("transfertime")
    return tuple(sorted(metrics))


def streams(element: Element) -> Iterator[Stream]:
    writer = _Writer(element)
    every = [*writer.samples(), *writer.timings(), *writer.transfers()]
    every += vital_streams(element, writer.sample_times, every[:])
    if element.jobs:
        every = [each for each in every if each.metric not in ("arcjobs", "batchjobs")]
        every += job_streams(element.jobs, writer.sample_times)
    starts = [element.start + 60 * minute for minute in element.versions]
    for stream in every:
        ran = np.searchsorted(starts, stream.times, side="right") - 1
        for number, version in enumerate(element.versions.values()):
            named = {"version": version} if stream.metric == "arcversion" else {}
            if (ran == number).any():
                yield replace(stream.only(ran == number, **named), version=f"ARC {version}")


class _Writer:
    def __init__(self, element: Element) -> None:
        self._element, self._chance = element, element.chance
        between = element.between
        #: How many records a step the host's series have, and how much they scatter.
        self._rate, self._noise = between(1, 6), between(0.15, 0.6)
        #: The share of records that are many times slower, for no reason that shows.
        self._outliers = between(0.002, 0.03)
        #: The host's speed also wanders in ways that no sample shows.
        self._unseen = element.wander(between(0.02, 0.08), between(0.3, 8))
        self._sampled = element.minutes[self._chance.integers(5) :: 5]
        self._sampled = self._sampled[element.up[self._sampled]]
        self.sample_times = element.start + 60 * self._sampled + 1.0
        self._jobs = int(self._chance.integers(2**40))

    def samples(self) -> Iterator[Stream]:
        element, at, times = self._element, self._sampled, self.sample_times
        # Two decoys: a sample that jumps on the last day, and one that always grows.
        jump = len(element.minutes) - int(self._chance.integers(60, DAY_MINUTES))
        decoy = element.pick("decoy", "other decoy", "net")
        element.scale[decoy] *= element.step(jump, element.between(1.5, 8))
        element.scale["growing"] *= 1 + element.between(0.01, 0.15) * element.minutes / DAY_MINUTES
        for sample in _SAMPLES:
            own = element.wander(sample.noise * element.between(0.3, 1.5), element.between(0.5, 8))
            follows = sample.follows * element.between(0.6, 1.3)
            values = (element.work**follows * element.scale[sample.tag] * np.exp(own))[at]
            values *= sample.level * element.between(0.5, 2)
            values *= self._chance.lognormal(0, sample.noise * element.between(0.5, 1.5), len(at))
            digits = 4 if sample.unit == "ratio" else 2 if sample.metric == "loadavg" else 0
            values = np.round(np.minimum(values, 1) if sample.unit == "ratio" else values, digits)
            yield Stream("sysinfo", sample.metric, sample.params, sample.unit, times, values)
        yield Stream("sysinfo", "arcversion", {}, "count", times, np.ones(len(at)))
        for probe, seconds in (("batch", 0.1), ("load", 0.0004)):
            took = seconds * self._slowness(at, ("batch",) if probe == "batch" else ())
            stream = Stream("sysinfo", "probetiming", {"probe": probe}, "s", times, took)
            failed = self._failed(at, "probe" if probe == "batch" else "")
            yield from (stream.only(~failed, status="ok"), stream.only(failed, status="timeout"))

    def timings(self) -> Iterator[Stream]:
        for timing in _TIMINGS:
            at, times = self._moments(timing.tags, timing.stage)
            usual = timing.seconds * self._element.between(0.4, 2.5)
            took = usual * self._slowness(at, ("timing", *timing.tags))
            if timing.system == "backends":
                took = np.round(took, 3)  # ARC's scripts give milliseconds.
            ids = {"jobid": self._ids(len(at))} if timing.stage else {}
            stream = Stream(timing.system, timing.metric, timing.params, "s", times, took, ids)
            if command := timing.params.get("command"):
                failed = self._failed(at, command)
                yield from (stream.only(~failed), stream.only(failed, exit="1"))
            else:
                yield stream

    def transfers(self) -> Iterator[Stream]:
        element = self._element
        usual, scatter = element.between(5e7, 1e9), element.between(0.5, 1.5)
        for host in DELIVERY_HOSTS:
            at, times = self._moments((host,), "stagein")
            sizes = usual * element.scale["filesize"][at]
            sizes = np.round(sizes * self._chance.lognormal(0, scatter, len(at)))
            took = element.between(0.05, 0.5) + sizes / element.between(2e7, 1e8)
            took *= self._slowness(at, ("timing", "transfer", host))
            ids, failed = {"dtr": self._ids(len(at))}, self._failed(at, host)
            done = Stream("data", "transfertime", {"deliveryhost": host}, "s", times, took, ids)
            yield replace(done, metric="dtrsize", unit="B", times=times - 0.5, values=sizes)
            yield done.only(~failed)
            ones = np.ones(len(at))
            yield replace(done, metric="transferfailed", unit="count", values=ones).only(failed)

    def _moments(self, tags: tuple[str, ...], stage: str) -> tuple[np.ndarray, Floats]:
        """The minute and the time of each of a series' records."""
        element = self._element
        rate = element.up * self._rate * element.between(0.5, 2) / 5
        for tag in tags:
            rate = rate * element.rate[tag]
        if stage and element.jobs:
            times = np.sort(element.jobs.end_of(stage)[element.jobs.node != ""])
            times = times[(times >= element.start) & (times < element.start + 60 * len(rate))]
            at = ((times - element.start) // 60).astype(int)
            share = 1 / len(DELIVERY_HOSTS) if stage == "stagein" else 1
            kept = (rate[at] > 0) & (self._chance.random(len(at)) < share)
            return at[kept], times[kept]
        if stage:
            counts = self._chance.poisson(rate * element.work)
        else:
            counts = np.diff(np.floor(np.cumsum(rate)), prepend=0).astype(int)
        at = np.repeat(element.minutes, counts)
        return at, np.sort(element.start + 60 * at + self._chance.uniform(1, 59, len(at)))

    def _slowness(self, at: np.ndarray, tags: tuple[str, ...]) -> Floats:
        """How many times its usual time each record takes."""
        element, size = self._element, len(at)
        own = element.wander(element.between(0.01, 0.06), element.between(0.3, 8))
        level = element.work ** self._chance.uniform(0.1, 0.8) * np.exp(self._unseen + own)
        for tag in tags:
            level = level * element.scale[tag]
        noise = self._chance.lognormal(0, self._noise * element.between(0.7, 1.4), size)
        outliers = self._chance.random(size) < self._outliers
        return np.asarray(
            level[at] * noise * (1 + outliers * 3 * (1 + self._chance.pareto(1.5, size)))
        )

    def _failed(self, at: np.ndarray, tag: str) -> np.ndarray:
        usual = self._element.between(0.0005, 0.03)
        return np.asarray(self._chance.random(len(at)) < usual + self._element.failing[tag][at])

    def _ids(self, number: int) -> np.ndarray:
        self._jobs += number
        return np.arange(self._jobs - number, self._jobs)
