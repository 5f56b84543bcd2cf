"""The agent's life: following the configuration, and stopping in time."""

from __future__ import annotations

import logging
import os
import select
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from perflog.internal.config.load import Config, read_config
from systemdata.programs import kill_programs

if TYPE_CHECKING:
    from perflog.internal.net.https import Session
    from perforator.agent.demand import Demand
    from perforator.agent.worker import Worker

_RELOAD_SECONDS = 2.0
# A-REX gives a helper about a second. A worker is safe to kill at any point.
_STOP_SECONDS = 0.3

_log = logging.getLogger(__name__)


class Agent:
    """Runs the workers that a configuration calls for. Switched off, that is none."""

    def __init__(self, sample_seconds: float, publish_seconds: float) -> None:
        self._periods = sample_seconds, publish_seconds
        self._config: Config | None = None
        self._problems: tuple[str, ...] = ()
        self._workers: list[Worker] = []

    def configure(self, config: Config, *, afresh: bool = False) -> None:
        """Take up a changed configuration. One with a problem can only switch the agent off."""
        if config.problems and config.problems != self._problems:
            _log.warning("%s; waiting for that to be mended", "; ".join(config.problems))
        self._problems = config.problems
        if config.problems:
            is_readable = bool(config.arc.blocks)
            if self._config is None or config.enabled or not is_readable:
                return
            config = replace(self._config, enabled=False)
        if not afresh and self._config and _meaning(config) == _meaning(self._config):
            return
        self.stop()
        self._config = config
        for line in config.arc.unreadable:
            _log.warning("%s", line)
        if config.enabled:
            _log.info("running as %s says, with %s", config.path, config.url or "no perflog_url")
            self._workers = _workers(config, *self._periods)
        else:
            _log.info("switched off, until enable_perflog_reporting is yes")
        for worker in self._workers:
            worker.thread.start()

    def stop(self) -> None:
        workers, self._workers = self._workers, []
        deadline = time.monotonic() + _STOP_SECONDS
        for worker in workers:
            worker.stop()
        kill_programs()
        for worker in workers:
            worker.thread.join(max(0, deadline - time.monotonic()))


def run(path: Path | None, agent: Agent) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP starts afresh, with new connections."""
    next_signal = _catch(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    caught = None
    while caught in (None, signal.SIGHUP):
        agent.configure(read_config(path, local=False), afresh=caught is not None)
        caught = next_signal(_RELOAD_SECONDS)
    agent.stop()


def _meaning(config: Config) -> object:
    """What to compare. `Config` alone ignores ARC's own options, which some probes read."""
    return config, config.arc.blocks


def _workers(config: Config, sample_seconds: float, publish_seconds: float) -> list[Worker]:
    # Imported here, so that an agent that is switched off stays small.
    from perforator.agent.polling import Polling
    from perforator.agent.publishing import Publishing
    from perforator.agent.pushing import Pushing
    from perforator.agent.sampling import Sampling
    from systemdata.probes import all_probes

    publishing = Publishing(config, publish_seconds)
    workers: list[Worker] = [Sampling(config, sample_seconds), publishing]
    if config.url:
        pushing = Pushing(config, all_probes(config))

        def obey(demand: Demand, idle: Session | None) -> None:
            publishing.obey(demand)
            pushing.obey(demand, idle)

        workers += [pushing, Polling(config, obey)]
    return workers


def _catch(*numbers: int) -> Callable[[float], int | None]:
    """Return a function that waits so many seconds for one of these signals.

    Through a pipe, since any thread may get a signal, and a handler can take no lock.
    """
    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writing)
    for number in numbers:
        signal.signal(number, lambda *_: None)

    def next_signal(seconds: float) -> int | None:
        return os.read(reading, 1)[0] if select.select([reading], [], [], seconds)[0] else None

    return next_signal
