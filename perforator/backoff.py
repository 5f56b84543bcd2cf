"""When to try the store again within one run."""

from __future__ import annotations

import time

from perflog.internal.net.pauses import pause_after

#: A longer `Retry-After` counts as this, so that one wrong reply cannot silence a host for good.
MAX_PAUSE = 6 * 3600

_RETRIES = 2
_FIRST_DELAY = 0.5


class Backoff:
    """Waits longer after each failure, for at most `patience` seconds without progress."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        """Start again from the shortest delay, because the store has taken something."""
        self._failures = 0
        self._give_up_at = time.monotonic() + self._patience

    def wait(self, at_least: float = 0) -> bool:
        """Sleep until the next attempt, or return False if this run should give up."""
        delay = at_least + pause_after(self._failures, _FIRST_DELAY)
        if self._failures >= _RETRIES or time.monotonic() + delay > self._give_up_at:
            return False
        self._failures += 1
        time.sleep(delay)
        return True


def retry_after(header: str | None) -> float:
    """The seconds that a `Retry-After` header asks for. A missing or malformed one asks for 0."""
    import urllib3  # A run with nothing to send does not load it.

    try:
        return min(urllib3.Retry().parse_retry_after(header or "0"), MAX_PAUSE)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0
