"""Stopping a query from another thread, as when its client has hung up."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from perflog.internal.errors import TryLaterError

# DuckDB forgets an interrupt that comes between two statements, so it is sent again for a while.
_REPEATS, _REPEAT_SECONDS = 100, 0.05


class CancelledError(TryLaterError):
    """The query was cancelled, or the store is stopping."""


class Cancellation:
    """One thread works inside `applied`, and any other may call `cancel`."""

    def __init__(self) -> None:
        self.cancelled = False
        self._lock = threading.Lock()
        self._interrupts: list[Callable[[], None]] = []

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Let `cancel` stop the store's work in this block. Do not yield inside it."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def cancel(self) -> None:
        """Return at once. The work raises `CancelledError` soon after."""
        already, self.cancelled = self.cancelled, True
        if not already and self._interrupt():
            threading.Thread(target=self._keep_interrupting, name="cancel", daemon=True).start()

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError("the query was cancelled")

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Have `cancel` call `interrupt`. Whatever error that causes becomes `CancelledError`."""
        with self._lock:
            self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        except Exception:
            self.check()
            raise
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)

    def _interrupt(self) -> bool:
        with self._lock:
            for interrupt in self._interrupts:
                interrupt()
            return bool(self._interrupts)

    def _keep_interrupting(self) -> None:
        for _ in range(_REPEATS):
            time.sleep(_REPEAT_SECONDS)
            if not self._interrupt():
                return


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def current() -> Cancellation:
    """The cancellation that is applied in this thread, or else one that no one can cancel."""
    return _current.get() or Cancellation()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock. The wait for it ends if this thread's work is cancelled."""
    check()
    while not lock.acquire(timeout=_REPEAT_SECONDS):
        check()
    try:
        yield
    finally:
        lock.release()


def check() -> None:
    """Raise `CancelledError` if this thread's work has been cancelled."""
    current().check()
