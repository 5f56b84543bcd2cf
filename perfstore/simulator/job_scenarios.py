"""What can happen to a simulated host's jobs. Each fault is named for its diagnosis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from perfstore.simulator.element import Element
from perfstore.simulator.jobs import STORAGE_HOSTS, Jobs
from perfstore.simulator.scenarios import Truth

JOB_SCENARIOS: dict[str, Callable[[Element], Truth]] = {}
#: A fault is never mended.
_FOR_GOOD_SECONDS = 1e7

#: It changes the jobs from a time on, and gives the parameters that its finding should have.
_Fault = Callable[[Element, Jobs, float], dict[str, str] | None]


def _fault(function: _Fault) -> _Fault:
    name = function.__name__.replace("_", "-")

    def scenario(element: Element) -> Truth:
        assert element.jobs is not None
        onset = element.time(element.onset(8, 20))
        params = function(element, element.jobs, onset.timestamp())
        return Truth("fault", onset=onset, params=params or {}, diagnosis=name)

    JOB_SCENARIOS[name] = scenario
    return function


JOB_SCENARIOS["sound-jobs"] = lambda _: Truth("healthy")


def _some(element: Element, chosen: np.ndarray, least: float) -> np.ndarray:
    """A fault may spare a few of the jobs that it could strike."""
    return np.asarray(chosen & (element.chance.random(len(chosen)) < element.between(least, 1)))


@_fault
def node_failing(element: Element, jobs: Jobs, onset: float) -> dict[str, str]:
    """A node that fails jobs at once is always free, and so gets a good part of them."""
    later = (jobs.start_of("run") >= onset) & (jobs.node != "")
    node = Counter(jobs.node[jobs.node != ""]).most_common(3)[-1][0]
    jobs.node[later & (element.chance.random(len(later)) < element.between(0.3, 0.7))] = node
    jobs.fail(_some(element, later & (jobs.node == node), 0.9), "run", "exit")
    return {"node": node}


@_fault
def jobs_failing(element: Element, jobs: Jobs, onset: float) -> None:
    struck = _some(element, (jobs.end_of("run") >= onset) & (jobs.node != ""), 0.9)
    jobs.outcome[struck], jobs.reason[struck] = "failed", "exit"


@_fault
def jobs_not_starting(element: Element, jobs: Jobs, onset: float) -> None:
    """The nodes go down, and the batch system queues their jobs again."""
    running = (jobs.start_of("run") < onset) & (jobs.end_of("run") > onset)
    jobs.seconds["queue"][running] += (onset - jobs.start_of("run"))[running] + 1
    jobs.hold("queue", onset, onset + _FOR_GOOD_SECONDS)


@_fault
def jobs_stuck(element: Element, jobs: Jobs, onset: float) -> dict[str, str]:
    state = element.pick("PREPARING", "FINISHING")
    jobs.hold("stagein" if state == "PREPARING" else "stageout", onset, onset + _FOR_GOOD_SECONDS)
    return {"state": state}


@_fault
def submission_failing(element: Element, jobs: Jobs, onset: float) -> None:
    jobs.fail(_some(element, jobs.start_of("submit") >= onset, 0.9), "submit", "submit")


@_fault
def storage_failing(element: Element, jobs: Jobs, onset: float) -> dict[str, str]:
    host = element.pick(*STORAGE_HOSTS[:2])
    struck = _some(element, (jobs.accepted >= onset) & (jobs.storage == host), 0.9)
    jobs.fail(struck, "stagein", "stagein")
    return {"storage": host}


@_fault
def storage_slow(element: Element, jobs: Jobs, onset: float) -> dict[str, str]:
    host = element.pick(*STORAGE_HOSTS[:2])
    jobs.seconds["stagein"][(jobs.accepted >= onset) & (jobs.storage == host)] *= element.size(
        8, 60
    )
    return {"storage": host}
