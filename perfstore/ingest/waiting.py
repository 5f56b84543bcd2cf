"""How long a query waits for the index and the roll-ups, and what ends the wait."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from perflog.internal.errors import TryLaterError
from perfstore import cancelling
from perfstore.ingest.reconciling import Progress

MAX_WAIT_SECONDS = 30.0

_CATCHING_UP = "the index is catching up with the archive; try again later"


class Waiting:
    """Every wait here also ends when its query is cancelled or the store stops."""

    def __init__(self) -> None:
        self.closing = threading.Event()
        #: Set it to make the background thread begin a round.
        self.wake = threading.Event()

    @contextmanager
    def holding(self, lock: threading.Lock, seconds: float = MAX_WAIT_SECONDS) -> Iterator[None]:
        deadline = time.monotonic() + seconds
        while not lock.acquire(timeout=min(seconds, 0.1)):
            self.check()
            if time.monotonic() > deadline:
                raise TryLaterError(_CATCHING_UP)
        try:
            yield
        finally:
            lock.release()

    def limited(self) -> Progress:
        """Stops a query's catching up when it has taken too long, and leaves it to the thread."""
        deadline = time.monotonic() + MAX_WAIT_SECONDS

        def check_deadline(_: int) -> None:
            self.check()
            if time.monotonic() > deadline:
                self.wake.set()
                raise TryLaterError(_CATCHING_UP)

        return check_deadline

    def unlimited(self) -> Progress:
        return lambda _: self.check()

    def check(self) -> None:
        cancelling.check()
        if self.closing.is_set():
            raise cancelling.CancelledError("the store is stopping")
