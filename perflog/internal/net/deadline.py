"""A limit on the whole of a network exchange, which a peer cannot stretch by dripping bytes."""

from __future__ import annotations

import math
import os
import socket
import threading
import time
from contextlib import suppress
from contextvars import ContextVar

_current: ContextVar[Deadline] = ContextVar("deadline")


class Deadline:
    """Shuts down the sockets that `watch` is given inside the block, when the time is up."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self.expire)
        self._timer.daemon = True
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> Deadline:
        self._token = _current.set(self)
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        _current.reset(self._token)
        with self._lock:
            while self._sockets:
                self._sockets.pop().close()

    @property
    def expired(self) -> bool:
        """By the clock, since a socket's own timeout can come before the timer's thread runs."""
        return time.monotonic() >= self._end

    def expire(self) -> None:
        """End the exchange now. Any thread may call this."""
        with self._lock:
            self._end = -math.inf
            for watched in self._sockets:
                with suppress(OSError):
                    watched.shutdown(socket.SHUT_RDWR)

    def _add(self, descriptor: int) -> None:
        with self._lock:
            # A copy, because the owner may close its descriptor and another file get the number.
            self._sockets.append(socket.socket(fileno=os.dup(descriptor)))
        if self.expired:
            self.expire()


def watch(descriptor: int) -> None:
    """Put a socket under the deadline that this thread is in."""
    _current.get()._add(descriptor)
