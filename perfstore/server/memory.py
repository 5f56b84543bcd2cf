"""When the store's process collects its garbage, and gives freed memory back to the system."""

from __future__ import annotations

import asyncio
import ctypes
import gc

_PERIOD_SECONDS = 2


def collect_seldom() -> None:
    """With Python's thresholds, each round of polls from 1,000 agents starts a full collection."""
    gc.set_threshold(50_000, 5, 5)


async def keep_trimming() -> None:
    """Return freed memory to the system. glibc would keep each thread's heap at its peak."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_PERIOD_SECONDS)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
