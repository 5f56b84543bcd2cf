"""File locks with a deadline, which `flock` itself does not offer."""

from __future__ import annotations

import fcntl
import time


def lock_by(descriptor: int, deadline: float, pause: float = 0.05) -> bool:
    """Lock a file for ourselves, unless it is still held at `deadline` on the monotonic clock."""
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
        else:
            return True
