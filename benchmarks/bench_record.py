"""One record with two parameters, against the loggers that a subsystem would otherwise use.

Every record has a job id of its own, so no contestant gains from having seen it before. Each peer
writes the same facts, with a time, to a file of its own, and one write for each record.
"""

from __future__ import annotations

import logging
import logging.handlers
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from unittest import mock

import picologging
import structlog

import perflog
from benchmarks.harness import Result, delivered, interleave

JOBS = [str(100_000_000_000 + job) for job in range(20_000)]
METRIC = "jobsubmissiontiming"
ORIGIN = "ce1.example.org, ARC 6.17.0, backends, submit-slurm-job, -"

#: Logs one record for each job.
Burst = Callable[[Sequence[str]], None]


def run(scratch: Path) -> Iterator[Result]:
    ours = scratch / "perf" / "backends.perflog"
    files = {name: scratch / name for name in ("file", "watched", "pico", "struct", "bare")}
    with mock.patch.dict(os.environ, PERFLOG_DIR=str(ours.parent), ARC_CONFIG=os.devnull):
        direct, buffered = _perflog(buffered=False), _perflog(buffered=True)
        handler = _standard(logging, logging.FileHandler(files["file"]))
        pico = _standard(picologging, picologging.FileHandler(str(files["pico"])))
        costs = interleave(
            {
                "ours": partial(_burst, direct, ours),
                "buffered": partial(_burst, buffered, ours),
                "logging.FileHandler": partial(_burst, handler, files["file"]),
                "ARC's C++ logger": _arc(scratch),
                "structlog": partial(_burst, _structlog(files["struct"]), files["struct"]),
                "picologging": partial(_burst, pico, files["pico"]),
                "a bare os.write": partial(_burst, _bare(files["bare"]), files["bare"]),
            },
            rounds=15,
        )
        targets = {
            "logging.FileHandler": 3,
            "ARC's C++ logger": 2,
            "structlog": 1,
            "picologging": 1,
        }
        for peer in (*targets, "a bare os.write"):
            work = "One record, in a burst"
            yield Result(work, peer, costs["ours"], costs[peer], "µs", targets.get(peer))
        peer = "logging.FileHandler"
        yield Result("One record, buffered", peer, costs["buffered"], costs[peer], "µs", 6)

        watched = _standard(logging, logging.handlers.WatchedFileHandler(files["watched"]))
        costs = interleave(
            {
                "ours": partial(_paced, direct, ours),
                "theirs": partial(_paced, watched, files["watched"]),
            }
        )
        yield Result("One record every 10 ms", "WatchedFileHandler", *costs.values(), "µs", 1)

    with mock.patch.dict(os.environ, PERFLOG_DIR="", ARC_CONFIG=os.devnull):
        disabled = _standard(logging, logging.FileHandler(files["file"]), logging.WARNING)
        costs = interleave(
            {
                "ours": partial(_burst, _perflog(buffered=False), ours, expected=0),
                "theirs": partial(_burst, disabled, files["file"], expected=0),
            },
            rounds=30,
        )
        yield Result("Switched off", "a disabled logging call", *costs.values(), "µs", 0.5)


def _burst(log: Burst, file: Path, expected: int = len(JOBS)) -> float:
    began = time.perf_counter()
    log(JOBS)
    seconds = time.perf_counter() - began
    _check(file, expected)
    return seconds / len(JOBS) * 1e6


def _paced(log: Burst, file: Path) -> float:
    """The median, since a process that has just woken is often kept waiting."""
    costs = []
    for job in JOBS[:101]:
        time.sleep(0.01)
        began = time.perf_counter()
        log((job,))
        costs.append(time.perf_counter() - began)
    _check(file, len(costs))
    return sorted(costs)[len(costs) // 2] * 1e6


def _check(file: Path, expected: int) -> None:
    delivered(file.name, file.read_bytes().count(METRIC.encode()), expected)
    os.truncate(file, 0)


def _perflog(*, buffered: bool) -> Burst:
    log = perflog.get_logger("backends", subsystem="submit-slurm-job", buffered=buffered)

    def burst(jobs: Sequence[str]) -> None:
        for job in jobs:
            log.timing(METRIC, 0.078, lrms="slurm", jobid=job)
        if buffered:
            log.flush()

    return burst


def _standard(library: ModuleType, handler: object, level: int = logging.INFO) -> Burst:
    handler.setFormatter(library.Formatter(f"%(asctime)s, {ORIGIN}, %(message)s"))
    log = library.getLogger(f"bench{id(handler)}")
    log.setLevel(level)
    log.addHandler(handler)
    log.propagate = False

    def burst(jobs: Sequence[str]) -> None:
        for job in jobs:
            log.info("%s, lrms=%s;jobid=%s, %.9f s", METRIC, "slurm", job, 0.078)

    return burst


def _structlog(file: Path) -> Burst:
    """Set up as structlog's page on performance advises, but for its third-party serializer."""
    log = structlog.wrap_logger(
        structlog.WriteLogger(file.open("a")),
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        processors=[
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.KeyValueRenderer(),
        ],
    ).bind(origin=ORIGIN)

    def burst(jobs: Sequence[str]) -> None:
        for job in jobs:
            log.info(METRIC, lrms="slurm", jobid=job, seconds=0.078)

    return burst


def _bare(file: Path) -> Burst:
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    rest = f"{ORIGIN}, {METRIC}, lrms=slurm;jobid={JOBS[0]}, 0.078000000 s\n"
    line = f"2026-12-25T08:53:47.123456Z, {rest}".encode()

    def burst(jobs: Sequence[str]) -> None:
        for _ in jobs:
            os.write(descriptor, line)

    return burst


def _arc(scratch: Path) -> Callable[[], float]:
    program, file = scratch / "arc_logger", scratch / "arc"
    source = Path(__file__).with_name("arc_logger.cpp")
    subprocess.run(["c++", "-O2", source, "-o", program, "-larccommon"], check=True)

    def contestant() -> float:
        seconds = float(subprocess.check_output([program, file, str(len(JOBS))]))
        _check(file, len(JOBS))
        return seconds / len(JOBS) * 1e6

    return contestant
