"""Plays a simulated host into a store as time passes, and reads the incidents that it keeps."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from perfstore.archive import Origin
from perfstore.findings import Incident
from perfstore.incidents.service import Incidents
from perfstore.index import Selection
from perfstore.simulator import Simulation, simulate
from perfstore.store import Store


class Player:
    """A store whose clock follows the uploads of one simulated host."""

    def __init__(self, data: Path, host: Simulation) -> None:
        self._host, self._now = host, datetime.fromtimestamp(0, UTC)
        self.store = Store(data, clock=lambda: self._now)
        self.store.catch_up()
        self.kept = Incidents(self.store)

    def until(self, time: datetime) -> Sequence[Incident]:
        """Upload what the host wrote up to then. Gives every incident so far."""
        since, until, name = self._now.timestamp(), time.timestamp(), self._host.host
        parts = (
            each.only((since <= each.times) & (each.times < until)) for each in self._host.streams
        )
        self._now, lines = time, "".join(each.lines(name) for each in parts).encode()
        if lines:
            self.store.accept(Origin(name, (name,), "", "", f"{until}"), io.BytesIO(lines), None)
        return self.kept.report(Selection(None, time - timedelta(days=365), None), name).incidents


@contextmanager
def playing(scratch: Path, host: Simulation) -> Iterator[Player]:
    with tempfile.TemporaryDirectory(dir=scratch) as home:
        player = Player(Path(home, "data"), host)
        with player.store, player.kept:
            yield player


def slowed_until_now(scenario: str, host: str) -> Simulation:
    """For a store on the real clock. The records are the same on any day, and at any hour.

    They move by whole steps, and two days are too few for the detector to go by the calendar.
    """
    end, step = datetime(2026, 3, 5, 12, tzinfo=UTC), timedelta(minutes=5)
    simulation = simulate(scenario, 1, host=host, end=end, days=2, size=8, hours_ago=5)
    return simulation.moved((datetime.now(UTC) - end) // step * step)


def alerting(incidents: Sequence[Incident]) -> list[Incident]:
    return [each for each in incidents if each.severity != "notice"]
