"""Rate limits and quotas for each host."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from perfstore.http.errors import Refusal


class Allowance:
    """A token bucket for each key, which holds `amount` and refills evenly over `period`."""

    def __init__(
        self, amount: float, period: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._period = period
        self._unit_time = period / amount
        self._clock = clock
        self._full_at: dict[Hashable, float] = {}  # When each key's bucket is full again.
        self._next_cleanup = clock() + period

    def wait(self, key: Hashable) -> float:
        """Seconds until `key` has anything left; 0 if it has now."""
        used = self._full_at.get(key, float("-inf")) - self._clock()
        return max(0.0, used + self._unit_time - self._period)

    def use(self, key: Hashable, amount: float = 1) -> None:
        """This may overdraw: the size of an upload is known only once it has been read."""
        now = self._clock()
        if now >= self._next_cleanup:
            self._full_at = {known: at for known, at in self._full_at.items() if at > now}
            self._next_cleanup = now + self._period
        self._full_at[key] = max(self._full_at.get(key, now), now) + amount * self._unit_time


class Throttle:
    """Limits each caller's rate of requests, and its open requests, on each route."""

    def __init__(self, per_minute: int, at_once: int) -> None:
        self._per_minute = per_minute
        self._at_once = at_once
        self._rate = Allowance(per_minute, 60)
        self._open: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def admit(self, who: str, route: str) -> Iterator[None]:
        key = who, route
        if wait := self._rate.wait(key):
            cause = f"{who} is over the limit of {self._per_minute} requests a minute"
            raise Refusal(429, cause, retry_after=wait)
        if self._open[key] >= self._at_once:
            cause = f"{who} is over the limit of {self._at_once} requests at once"
            raise Refusal(429, cause, retry_after=5)
        self._rate.use(key)
        self._open[key] += 1
        try:
            yield
        finally:
            self._open[key] -= 1
            if not self._open[key]:
                del self._open[key]
