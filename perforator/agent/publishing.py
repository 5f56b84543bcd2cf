"""Publishing on a schedule, and at once when a line matches a watcher's filter.

A filter decides only how soon a file travels. It goes whole and by the usual path, so nothing can
arrive twice.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Collection
from contextlib import suppress

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perforator.agent.demand import Demand
from perforator.agent.lookout import Lookout
from perforator.agent.worker import Worker
from perforator.publish import publish

# The least time between two rotations of one file, in seconds.
_ROTATION_GAP = 1.0
# The least and the most seconds between looks at the files, while there is a filter. Within
# those, the gap is `_REST_FACTOR` times what the last look took.
_LOOK_GAPS = (0.05, 0.25)
_REST_FACTOR = 20

_log = logging.getLogger(__name__)


class Publishing(Worker):
    job = "publishing"
    longest_pause = 300.0

    def __init__(self, config: Config, period: float) -> None:
        super().__init__(config)
        self.longest_pause = min(self.longest_pause, period)
        self._period = period
        self._demand = Demand()
        self._lookout: Lookout | None = None
        self._next_full_run = -math.inf
        self._next_logrotate_check = -math.inf
        #: The live files that hold a match. `None` stands for the spool.
        self._wanted: set[str | None] = set()
        self._rotated_at: dict[str | None, float] = {}
        self._must_retry = False
        self._problems: set[str] = set()

    def obey(self, demand: Demand) -> None:
        previous, self._demand = self._demand, demand
        if demand.filters != previous.filters or (demand.names and not previous.names):
            self.hurry()  # The store has just answered, so retry a failed run at once.

    def step(self) -> float:
        gap = self._look()
        now = time.monotonic()
        if now >= self._next_full_run:
            self.close_session()
            self._publish(None)
        else:
            ripe = {name for name in self._wanted if now >= self._ripe_at(name)}
            if ripe or self._must_retry:
                self._publish({name for name in ripe if name})
        due = min(self._next_full_run, now + gap, *map(self._ripe_at, self._wanted))
        return max(0, due - time.monotonic())

    def finish(self) -> None:
        if self._lookout:
            self._lookout.close()
        self._lookout = None

    def _look(self) -> float:
        """Note the files that hold a match, and return the seconds until the next look."""
        demand, started = self._demand, time.monotonic()
        if self._lookout and self._lookout.filters != set(demand.filters):
            self.finish()
            self._wanted.clear()
        if not demand.filters:
            return math.inf
        if self._lookout is None:
            self._lookout = Lookout(self._config, demand)
            self._wanted.add(None)  # What is still in the spool is overdue, match or not.
        self._wanted |= self._lookout.new_matches()
        if started >= self._next_logrotate_check:
            self._next_logrotate_check = started + _ROTATION_GAP
            if self._lookout.logrotate_has_match():
                self._next_full_run = started
        if self._lookout.behind:
            return 0
        shortest, longest = _LOOK_GAPS
        return min(max(shortest, _REST_FACTOR * (time.monotonic() - started)), longest)

    def _ripe_at(self, name: str | None) -> float:
        return self._rotated_at.get(name, -math.inf) + _ROTATION_GAP

    def _publish(self, names: Collection[str] | None) -> None:
        """Rotate these files, or with `None` do a full run, and send the spool."""
        started, session = time.monotonic(), None
        if self._config.url:
            with suppress(PerflogError):  # `publish` rotates and prunes, and then reports it.
                session = self.session()
        outcome = publish(self._config, rotate=names, session=session, patience=0)
        if names is None:
            self._next_full_run = started + self._period
            self._problems.clear()
        done = {None, *(self._wanted if names is None else names)}
        self._wanted -= done
        self._rotated_at.update(dict.fromkeys(done, started))
        for problem in (*outcome.problems, *outcome.notices):
            if problem not in self._problems:
                _log.warning("%s", problem)
        self._problems.update(outcome.problems)
        self._must_retry = outcome.error is not None
        if outcome.error:
            raise outcome.error
