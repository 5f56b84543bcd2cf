"""One metric's state machine: whether it is wanted often enough for the nodes to push it."""

from __future__ import annotations

import math
from enum import StrEnum

from perfstore.live.settings import LiveSettings


class Interest(StrEnum):
    IDLE = "idle"
    SEEN = "seen"
    SUBSCRIBED = "subscribed"


class LiveMetric:
    """Shared by all clients. Times are seconds on one monotonic clock."""

    def __init__(self, refresh: float | None) -> None:
        self.refresh = refresh
        self.state = Interest.IDLE
        self._latest_fetch = -math.inf

    @property
    def lifetime(self) -> float:
        """How long a cached value is fresh."""
        if self.refresh is None:
            return math.inf
        # The margin allows for the network, so that a node that pushes on time is not also pulled.
        margin = min(self.refresh / 2, 1) if self.state is Interest.SUBSCRIBED else 0
        return self.refresh + margin

    def fetched(self, now: float, settings: LiveSettings) -> None:
        self.advance(now, settings)
        if self.refresh is not None:
            self.state = Interest.SEEN if self.state is Interest.IDLE else Interest.SUBSCRIBED
            self._latest_fetch = now

    def advance(self, now: float, settings: LiveSettings) -> None:
        """Become idle if the latest fetch is too long ago."""
        factor = settings.subscribe_within if self.state is Interest.SEEN else settings.idle_after
        if self.refresh is not None and now >= self._latest_fetch + factor * self.refresh:
            self.state = Interest.IDLE
