"""Sampling what the store asks for, and nothing else."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from perflog.internal.config.load import Config
from perflog.internal.net.https import Session, refusal
from perforator.agent.demand import Demand
from perforator.agent.readings import Instruments, Measurement, reading
from perforator.agent.worker import Worker
from systemdata.probe import Probe

# Seconds for which a reading waits for slower ones, to share their request. The store allows a
# push to be half a refresh interval late, so a short interval shortens this.
_GATHER = 0.2
# Seconds after which a metric goes out without its slow instances, such as a dead mount's.
_PATIENCE = 0.8
# Seconds for which the next poll waits, so that a pull is answered on its connection.
_LOAN = 0.3
_PUSH_DEADLINE = 10.0
# Added to each wait, so that the clock has passed the due time on waking.
_OVERSLEEP = 0.001


class _Underway(NamedTuple):
    started: float
    measurements: list[Measurement]

    def is_ready(self, now: float) -> bool:
        done = [measurement.outcome is not None for measurement in self.measurements]
        return all(done) or (any(done) and now >= self.started + _PATIENCE)


class Pushing(Worker):
    job = "pushing live metrics"

    def __init__(
        self, config: Config, probes: Iterable[Probe], wall_clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(config)
        self._wall_clock = wall_clock
        self._instruments = Instruments(config, probes, self.wake)
        self._demand = Demand()
        self._answered: dict[str, int] = {}
        #: For each subscription, its refresh interval and which multiple of it was sampled last.
        self._slots: dict[str, tuple[float, float]] = {}
        self._underway: dict[str, _Underway] = {}
        self._borrowed: Session | None = None
        self._using_borrowed = threading.Lock()
        self._pushed = threading.Event()

    def obey(self, demand: Demand, idle: Session | None = None) -> None:
        """Take up a new demand. A new pull is answered on `idle`, the poll's open session.

        Otherwise a fetch after a quiet spell would cost the store a handshake with every node.
        """
        borrows = idle is not None and demand.pulls.items() - self._demand.pulls.items()
        self._pushed.clear()
        self._borrowed, self._demand = idle if borrows else None, demand
        self.wake()
        if borrows:
            self._pushed.wait(_LOAN)
            with self._using_borrowed:
                self._borrowed = None

    def step(self) -> float | None:
        demand, now, wall = self._demand, time.monotonic(), self._wall_clock()
        due = self._due(demand, wall) - self._underway.keys()
        for metric, measurements in self._instruments.measure(due).items():
            self._underway[metric] = _Underway(now, measurements)

        gather = min([_GATHER, *(refresh / 4 for refresh in demand.subscriptions.values())])
        ready = [metric for metric, underway in self._underway.items() if underway.is_ready(now)]
        if ready and (
            len(ready) == len(self._underway)
            or now >= min(self._underway[metric].started for metric in ready) + gather
        ):
            self._push(ready)
            return 0
        waits = [refresh - wall % refresh for refresh in demand.subscriptions.values()]
        for underway in self._underway.values():
            waits += [underway.started + limit - now for limit in (gather, _PATIENCE)]
        return min((min(wait, 60) + _OVERSLEEP for wait in waits if wait > 0), default=None)

    def recover(self) -> None:
        self._answered.clear()
        self._underway.clear()

    def _due(self, demand: Demand, wall: float) -> set[str]:
        """The new pulls, and the subscriptions whose next wall-clock multiple has come."""
        due = {metric for metric, _ in demand.pulls.items() - self._answered.items()}
        self._answered = dict(demand.pulls)
        slots = {metric: (r, wall // r) for metric, r in demand.subscriptions.items()}
        due.update(
            metric for metric, slot in slots.items() if self._slots.get(metric, slot) != slot
        )
        self._slots = slots
        return due

    def _push(self, metrics: list[str]) -> None:
        body = {name: reading(name, self._underway.pop(name).measurements) for name in metrics}
        with self._using_borrowed:
            session = self._borrowed or self.session()
            response = session.post(
                f"{self._config.url}/v1/push", json=body, timeout=_PUSH_DEADLINE
            )
            self._pushed.set()
        if response.status_code != 204:
            raise refusal(response)
