"""How long to wait before trying a server again."""

from __future__ import annotations

import random


def pause_after(failures: int, first: float, longest: float = 3600) -> float:
    """Seconds that double with each earlier failure, up to `longest`.

    The jitter keeps a fleet that failed together from coming back together.
    """
    return min(first * 2.0 ** min(failures, 64), longest) * random.uniform(0.5, 1)
