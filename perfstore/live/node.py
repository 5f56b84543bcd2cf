"""What the store knows of one node: its connection, its cached readings and its open pulls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from perfstore.live.push import Reading

#: Seconds that a node may take between one poll and the next before it counts as down.
POLL_GAP = 30.0


class Poll(NamedTuple):
    """An agent's open long poll of `/v1/demand`."""

    #: Answers the poll now.
    wake: Callable[[], None]
    #: Whether the node is still at the other end.
    is_open: Callable[[], bool]


class Cached(NamedTuple):
    reading: Reading
    received: float


@dataclass
class Pull:
    """A request to one node to send one metric once."""

    #: The version of the demand that first held it.
    version: int
    #: Whether a fetch has timed out waiting for it.
    overdue: bool = False


@dataclass
class Node:
    name: str
    #: Chosen by the agent each time that it connects.
    connection: str = ""
    poll: Poll | None = None
    #: When it last began or ended a poll.
    heard: float = 0
    hung_up: bool = False
    #: The version of the demand when this node's own part of it last changed.
    changed: int = 0
    #: The version that the node's latest poll said it has.
    seen: int = 0
    cache: dict[str, Cached] = field(default_factory=dict)
    pulls: dict[str, Pull] = field(default_factory=dict)

    def is_up(self, now: float) -> bool:
        if self.poll is not None:
            return self.poll.is_open()
        return not self.hung_up and now - self.heard < POLL_GAP

    def reading(self, metric: str, fresh_from: float, now: float) -> Reading:
        """Its latest answer, unless it is down or that came before `fresh_from`."""
        if not self.is_up(now):
            return Reading("down")
        cached = self.cache.get(metric)
        return cached.reading if cached and cached.received >= fresh_from else Reading("pending")

    def is_slow(self, metric: str) -> bool:
        """Whether a fetch timed out on this metric, or on a pull that the node never took."""
        return any(
            pull.overdue and (name == metric or pull.version > self.seen)
            for name, pull in self.pulls.items()
        )

    def wake(self) -> None:
        if self.poll is not None:
            self.poll.wake()
