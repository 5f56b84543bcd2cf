"""Giving freed memory back to the system."""

from __future__ import annotations

import asyncio
import ctypes

_PERIOD = 2


async def keep_trimming() -> None:
    """glibc keeps each thread's heap at its peak, so one burst would add to the next."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_PERIOD)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
