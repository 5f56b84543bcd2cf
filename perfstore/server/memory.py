"""When the store's process collects its garbage, and gives freed memory back to the system."""

from __future__ import annotations

import asyncio
import ctypes
import gc

_PERIOD = 2


def collect_seldom() -> None:
    """By default, each round of polls from 1,000 agents has every connection searched again."""
    gc.set_threshold(50_000, 5, 5)


async def keep_trimming() -> None:
    """glibc keeps each thread's heap at its peak, so one burst would add to the next."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_PERIOD)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
