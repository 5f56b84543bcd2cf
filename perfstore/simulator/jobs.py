"""The jobs of a simulated compute element, from a real log or drawn to be like one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Texts = NDArray[np.object_]

STAGES = ("accepted", "stagein", "submit", "queue", "run", "notice", "stageout")
STORAGE_HOSTS = tuple(f"{name}.simulated.example" for name in ("dcache", "eos", "webdav"))
_DAY_SECONDS = 86400


class JobLog(NamedTuple):
    """What users asked of a cluster. `submitted` is in Unix seconds, and rises."""

    submitted: Floats
    wait: Floats
    run: Floats
    #: `completed`, `failed` or `cancelled`.
    outcome: Texts


def drawn_log(seed: int, end: float, days: float, jobs_a_day: float = 400) -> JobLog:
    """Steady work, and about one burst a day of one user's short jobs, half of which all fail."""
    chance, start = np.random.default_rng(seed), end - days * _DAY_SECONDS
    submitted = [chance.uniform(start, end, round(jobs_a_day * days))]
    run = [chance.lognormal(6.5, 1, len(submitted[0]))]
    outcomes = ("completed", "failed", "cancelled")
    outcome = [chance.choice(outcomes, len(submitted[0]), p=(0.95, 0.03, 0.02))]
    for first in chance.uniform(start, end, round(days)):
        size = int(chance.integers(20, 100))
        submitted.append(first + chance.uniform(0, 600, size))
        run.append(chance.lognormal(3, 0.5, size))
        outcome.append(np.full(size, chance.choice(outcomes[:2])))
    times, runs, ends = (np.concatenate(each) for each in (submitted, run, outcome))
    order, wait = np.argsort(times), chance.lognormal(4, 1.2, len(times))
    return JobLog(times[order], wait, runs[order], ends[order].astype(object))


@dataclass
class Jobs:
    """Every array has a value for each job. A scenario changes them."""

    accepted: Floats
    #: The seconds in each of the `STAGES`.
    seconds: dict[str, Floats]
    outcome: Texts
    reason: Texts
    #: Empty for a job that never ran.
    node: Texts
    storage: Texts
    size: Floats

    @classmethod
    def of(cls, log: JobLog, chance: np.random.Generator) -> Jobs:
        """Adds what logs lack: ARC's own stages, the nodes and the input."""
        count = len(log.submitted)

        def about(usual: float, spread: float = 0.4) -> Floats:
            return usual * chance.lognormal(0, spread, count)

        size, source = about(6e8, 1), chance.choice(3, count, p=(0.5, 0.3, 0.2))
        stagein = 3 + size / chance.uniform(3e7, 1e8, 3)[source] * about(1)
        own = about(2), stagein, about(3), log.wait, log.run, about(40), about(4)
        seconds = {name: np.round(each) for name, each in zip(STAGES, own, strict=True)}
        reason = np.where(log.outcome == "failed", "exit", "").astype(object)
        storage = np.array(STORAGE_HOSTS, object)[source]
        jobs = cls(log.submitted.copy(), seconds, log.outcome.copy(), reason, reason, storage, size)
        jobs.node = jobs._placed(chance)
        return jobs

    def _placed(self, chance: np.random.Generator) -> Texts:
        """Half of all clusters spread their jobs. The others fill one node before the next."""
        start, end = self.end_of("queue"), self.end_of("run")
        running = np.searchsorted(np.sort(start), start) - np.searchsorted(np.sort(end), start)
        busy = np.quantile(running, 0.75)
        cores = int(np.clip(busy / 3, 1, chance.choice((2, 8, 16))))
        nodes = int(np.clip(busy / cores, 3, 300))
        numbers = chance.integers(nodes, size=len(start))
        if chance.random() < 0.5:
            free = np.zeros(len(start) + 1)
            for job in np.argsort(start):
                core = int(np.argmax(free[: 2 * int(running.max()) + 9] <= start[job]))
                free[core], numbers[job] = end[job], core // cores
        names = np.array([f"wn{number + 1}" for number in numbers], object)
        return np.where((self.outcome == "cancelled") & (start == end), "", names)

    def end_of(self, stage: str) -> Floats:
        done = STAGES[: STAGES.index(stage) + 1]
        return np.asarray(self.accepted + sum(self.seconds[name] for name in done))

    def start_of(self, stage: str) -> Floats:
        return self.end_of(stage) - self.seconds[stage]

    def fail(self, chosen: NDArray[np.bool_], stage: str, reason: str) -> None:
        """The chosen jobs fail soon after they reach a stage."""
        self.outcome[chosen], self.reason[chosen] = "failed", reason
        self.seconds[stage][chosen] = np.minimum(self.seconds[stage][chosen], 20)
        if stage != "run":
            self.node[chosen] = ""
            for later in STAGES[STAGES.index(stage) + 1 :]:
                self.seconds[later][chosen] = 0

    def hold(self, stage: str, since: float, until: float) -> None:
        """No job leaves a stage between two times."""
        end = self.end_of(stage)
        self.seconds[stage] += np.where((end >= since) & (end < until), until - end, 0)
