"""File locks with a deadline, which `flock` itself does not offer."""

from __future__ import annotations

import fcntl
import time


def lock_by(descriptor: int, deadline: float, pause: float = 0.05, *, shared: bool = False) -> bool:
    """Lock a file, unless it is still held at `deadline` on the monotonic clock. 0 tries once."""
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
        else:
            return True
