"""When to try the store again within one run."""

from __future__ import annotations

import random
import time
from email.utils import parsedate_to_datetime

#: A longer `Retry-After` counts as this, so that one wrong reply cannot silence a host for good.
LONGEST_PAUSE = 86400.0

_RETRIES = 2
_FIRST_DELAY = 0.5


class Backoff:
    """Waits longer after each failure, for at most `patience` seconds without progress."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        """The store has taken something."""
        self._failures = 0
        self._give_up_at = time.monotonic() + self._patience

    def wait(self, at_least: float = 0) -> bool:
        """Sleep until the next attempt, or return False if it is for a later run to make."""
        # The jitter keeps a fleet that failed together from coming back together.
        delay = at_least + _FIRST_DELAY * 2**self._failures * random.uniform(0.5, 1)
        if self._failures >= _RETRIES or time.monotonic() + delay > self._give_up_at:
            return False
        self._failures += 1
        time.sleep(delay)
        return True


def retry_after(header: str | None) -> float:
    """The seconds that a `Retry-After` header asks for, as a number or as a date."""
    if not header:
        return 0
    try:
        if header.strip().isdecimal():
            seconds = float(header)
        else:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
    except (TypeError, ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), LONGEST_PAUSE)
