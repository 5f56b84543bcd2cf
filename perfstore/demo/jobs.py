"""Simulated jobs. Each list of records is what a host writes at one time."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from perflog.internal.records.record import Record

UNNOTICED_JOB, STALLED_JOB = "5c1a9e03b7d2", "4711"

#: The usual seconds in each stage.
_STAGES = {
    "accepted": 2,
    "stagein": 150,
    "submit": 4,
    "queue": 420,
    "run": 1500,
    "notice": 45,
    "stageout": 60,
}
#: The calls in a stage, each with its usual seconds and its parameters.
_CALLS: Mapping[str, tuple[tuple[str, float, dict[str, str]], ...]] = {
    "submit": (
        ("jobcreationtiming", 0.6, {}),
        ("lrmscalltiming", 0.2, {"command": "sbatch --parsable"}),
    ),
    "notice": (
        ("lrmscalltiming", 0.1, {"command": "scontrol -o"}),
        ("finishedjobprocessingtiming", 0.5, {"finishstate": "completed"}),
    ),
}
_SECONDS_BETWEEN_JOBS = 480
_SAMPLE = timedelta(minutes=5)


def ordinary(host: str, since: datetime, until: datetime) -> Iterator[list[Record]]:
    chance, end = random.Random(host), since.replace(microsecond=0)
    for batch_id in range(100_000 + chance.randrange(800_000), 10**9):
        end += timedelta(seconds=round(chance.expovariate(1 / _SECONDS_BETWEEN_JOBS)))
        if end >= until:
            return
        stages = {name: usual * chance.lognormvariate(0, 0.4) for name, usual in _STAGES.items()}
        yield _job(host, f"{chance.getrandbits(48):012x}", batch_id, end, stages, chance)


def unnoticed(host: str, now: datetime) -> list[Record]:
    """A job whose end ARC was slow to notice, because a call to the batch system hung."""
    end = now.replace(microsecond=0) - timedelta(minutes=50)
    stages = {**_STAGES, "stagein": 210, "run": 1380, "notice": 2460}
    *records, last = _job(host, UNNOTICED_JOB, 4702, end, stages, random.Random(0))
    hung = {"lrms": "slurm", "command": "sacct -j -o -P", "jobid": UNNOTICED_JOB, "exit": "1"}
    gave_up = end - timedelta(seconds=130)
    return [*records, _record(host, gave_up, "backends", "lrmscalltiming", 2340, "s", hung), last]


def stalled(host: str, now: datetime, until: datetime) -> Iterator[list[Record]]:
    """A monitored solver that ran for four hours, and has stood still for the last two."""
    job = {"jobid": STALLED_JOB, "uid": "1042"}

    def fact(time: datetime, metric: str, key: str, value: float | str) -> Record:
        kind = {int: "int", float: "float", str: "string"}[type(value)]
        number = value if metric == "jobprogress" and not isinstance(value, str) else 1
        params = {**job, "key": key, "type": kind, "text": str(value)}
        return _record(host, time, "jobmon", metric, number, "count", params)

    time, stall = now - timedelta(hours=6, seconds=20), now - timedelta(hours=2)
    yield [
        fact(time, "jobconfig", "mesh.cells", 2_000_000),
        fact(time, "jobconfig", "solver.method", "multigrid"),
        fact(time, "jobconfig", "solver.tolerance", 1e-6),
        fact(time, "jobenv", "OMP_NUM_THREADS", "8"),
    ]
    step, moved = 0, time
    while time < until:
        if time <= stall:
            step, moved = step + 55, time
            yield [
                fact(time, "jobprogress", "timestep", step),
                fact(time, "jobprogress", "solver.residual", round(0.5 ** (step / 400), 5)),
                fact(time, "jobprogress", "io.checkpoints", step // 500),
            ]
        yield [_record(host, time, "jobmon", "jobstall", (time - moved).total_seconds(), "s", job)]
        time += _SAMPLE


def _job(
    host: str,
    jobid: str,
    batch_id: int,
    end: datetime,
    stages: Mapping[str, float],
    chance: random.Random,
) -> list[Record]:
    whole = {name: max(2, round(seconds)) for name, seconds in stages.items()}
    time, job = end - timedelta(seconds=sum(whole.values())), {"jobid": jobid, "lrms": "slurm"}
    queued, records = {**job, "queue": "grid"}, []
    for name, seconds in whole.items():
        time += timedelta(seconds=seconds)
        records.append(
            _record(host, time, "arex", "jobstage", seconds, "s", {**queued, "stage": name})
        )
        called = time - timedelta(seconds=1.5)
        for metric, usual, params in _CALLS.get(name, ()):
            took = round(usual * chance.lognormvariate(0, 0.25), 3)
            called += timedelta(seconds=took)
            records.append(_record(host, called, "backends", metric, took, "s", {**job, **params}))
    for kind, files, stage in (
        ("download", 3, "stagein"),
        ("cache", 5, "accepted"),
        ("upload", 2, "stageout"),
    ):
        moved, size = {"jobid": jobid, "kind": kind}, whole[stage] * 40_000_000
        records.append(_record(host, end, "data", "stagedfiles", files, "count", moved))
        records.append(_record(host, end, "data", "stagedbytes", size, "B", moved))
    ended = {**queued, "localid": str(batch_id), "finishstate": "completed"}
    return [*records, _record(host, end, "arex", "jobturnaround", sum(whole.values()), "s", ended)]


def _record(
    host: str,
    time: datetime,
    system: str,
    metric: str,
    value: float,
    unit: str,
    params: dict[str, str],
) -> Record:
    return Record(time, host, None, system, None, None, metric, params, value, unit)
