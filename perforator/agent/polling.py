"""The long poll by which the agent learns the demand."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Callable

from perflog.internal.config.load import Config
from perflog.internal.net.https import Session, refusal
from perforator.agent.demand import Demand, parse_demand
from perforator.agent.worker import Worker

# The store answers within 25 s, even when nothing has changed.
_POLL_DEADLINE = 45.0
# Keeps a store or a proxy that never holds a poll from making the agent spin.
_SHORTEST_IDLE_POLL = 1.0

_log = logging.getLogger(__name__)


class Polling(Worker):
    job = "polling the store"

    def __init__(self, config: Config, obey: Callable[[Demand, Session | None], None]) -> None:
        super().__init__(config)
        self._obey = obey
        self._connection = secrets.token_hex(8)
        self._demand = Demand()

    def step(self) -> float:
        started = time.monotonic()
        response = self.session().get(
            f"{self._config.url}/v1/demand",
            params={"connection": self._connection, "version": str(self._demand.version)},
            timeout=_POLL_DEADLINE,
        )
        if response.status_code != 200:
            raise refusal(response)
        previous, self._demand = self._demand, parse_demand(response.content)
        if previous == Demand():
            _log.info("connected to %s as %s", self._config.url, self._demand.names[0])
        self._obey(self._demand, self.session())
        if self._demand.version == previous.version:
            return max(0, started + _SHORTEST_IDLE_POLL - time.monotonic())
        return 0

    def recover(self) -> None:
        self._connection = secrets.token_hex(8)
        self._demand = Demand()
        self._obey(self._demand, None)
