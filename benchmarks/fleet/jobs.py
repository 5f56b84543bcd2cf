"""A large site's jobs: 30,000 a day, on 5,000 nodes and 200 storage hosts."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache

import numpy as np

from benchmarks.fleet.files import DAY, Period, host_name
from benchmarks.fleet.stores import File
from perflog.internal.compression import zstd

JOBS, NODES, STORAGE_HOSTS = 30_000, 5000, 200
HOUR = 3600

#: Each of A-REX's passes over a job, with the seconds since it arrived or, if below 0, to its end.
_PASSES = {
    "UNDEFINED-ACCEPTED": 0,
    "ACCEPTED-PREPARING": 1,
    "PREPARING-PREPARING": 2,
    "PREPARING-SUBMIT": 30,
    "SUBMIT-SUBMIT": 31,
    "SUBMIT-INLRMS": 35,
    "INLRMS-INLRMS": 36,
    "INLRMS-FINISHING": -20,
    "FINISHING-FINISHING": -19,
    "FINISHING-FINISHED": -1,
}
_OF_JOBS = re.compile(rb"^.*(?:jobid=|arcjobs|\t(?!SCAN)[A-Z]+-[A-Z]+\t).*\n", re.M)
_STATES = ("ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "CANCELING", "FINISHING")


def node_name(number: int) -> str:
    return f"wn{number % NODES:04d}.example.org"


def hours(end: int, days: int) -> Iterator[list[File]]:
    """The files of each hour. They name no host, so any host can send them."""
    start = end - days * DAY
    arrivals = np.linspace(start, end, JOBS * days, endpoint=False).astype(int)
    lives = np.random.default_rng(0).lognormal(8.6, 0.9, len(arrivals)).astype(int) + 60
    waiting: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for hour in range(start, end, HOUR):
        for job in np.flatnonzero((arrivals >= hour) & (arrivals < hour + HOUR)).tolist():
            for time, line in _lines(job, int(arrivals[job]), int(lives[job])):
                waiting[(time - start) // HOUR].append((time, line))
        lines = [line for _, line in sorted(waiting.pop((hour - start) // HOUR))]
        for time in range(hour + 299, hour + HOUR, 300):
            running = np.flatnonzero((arrivals + 35 <= time) & (time < arrivals + lives))
            oldest = {job: time - int(arrivals[job]) for job in running[:5].tolist()}
            lines += _sample(time, len(running), oldest)
        files = {"jobs.perflog": "".join(lines).encode()}
        # The rest of what a host writes comes from one with few jobs, without those jobs.
        for name, content in Period(1, hour, HOUR, 1).files():
            files[name] = _OF_JOBS.sub(b"", content).replace(host_name(1).encode() + b",", b"-,")
        yield [
            File(f"{name}.{hour}", zstd.compress(content, 1), content.count(b"\n"))
            for name, content in files.items()
        ]


def monitored(end: int, jobs: range, *, stalled: bool) -> list[File]:
    """An hour's samples of monitored jobs. Of stalled ones, one in eleven moves again."""
    lines = [
        _line(end - ago, "jobmon", "jobstall", f"jobid={job};uid=1000", f"{still} s")
        for ago in range(HOUR - 300, -1, -300)
        for job in jobs
        for still in [5000 - ago if stalled and (job % 11 or ago > 600) else job % 60]
    ]
    content = zstd.compress("".join(lines).encode(), 1)
    return [File(f"jobmon.perflog.{jobs.start}", content, len(lines))]


def _lines(job: int, arrived: int, life: int) -> Iterator[tuple[int, str]]:
    own, end = f"jobid={_id(job)}", arrived + life
    for name, offset in _PASSES.items():
        time = (end if offset < 0 else arrived) + offset
        yield time, _line(time, "arex", name, own, "0.0005 s")
    batch = f"{own};localid={job};lrms=slurm;queue=grid"
    yield arrived + 35, _line(arrived + 35, "arex", "jobsubmitted", batch, "1 count")
    for stage, since, until in (
        ("stagein", 0, 35),
        ("batch", 35, life - 20),
        ("stageout", life - 20, life),
    ):
        params = f"{own};lrms=slurm;queue=grid;stage={stage}"
        yield end, _line(arrived + until, "arex", "jobstage", params, f"{until - since} s")
    outcome = "failed;reason=exit;exitcode=1" if job % 23 == 0 else "completed;exitcode=0"
    params = f"{batch};node={node_name(job)};finishstate={outcome}"
    yield end, _line(end, "arex", "jobturnaround", params, f"{life} s")
    for direction, host in (("download", job), ("upload", job // 7)):
        params = f"{own};storage=se{host % STORAGE_HOSTS}.example.org;direction={direction}"
        amounts = {
            "time": f"{job % 30} s",
            "bytes": "1e9 B",
            "files": "2 count",
            "failures": "0 count",
        }
        for name, amount in amounts.items():
            yield end, _line(end, "data", f"storage{name}", params, amount)


def _sample(time: int, running: int, oldest: dict[int, int]) -> Iterator[str]:
    for state in _STATES:
        jobs, age = (running, max(oldest.values(), default=0)) if state == "INLRMS" else (0, 0)
        yield _line(time, "sysinfo", "arcjobs", f"state={state}", f"{jobs} count")
        yield _line(time, "sysinfo", "oldestjob", f"state={state}", f"{age} s")
    for job, age in oldest.items():
        yield _line(time, "sysinfo", "unfinishedjob", f"jobid={_id(job)};state=INLRMS", f"{age} s")


def _id(job: int) -> str:
    return f"{job * 0x9E3779B97F4B % 16**12:012x}"


def _line(time: int, system: str, metric: str, params: str, amount: str) -> str:
    return f"{_stamp(time)}, -, ARC 7.0.0, {system}, -, -, {metric}, {params}, {amount}\n"


@cache
def _stamp(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}.000000Z"
