"""How much memory the store's process may use, and when it gives freed memory back."""

from __future__ import annotations

import asyncio
import ctypes
import gc
import logging
import os
import resource
from pathlib import Path

from perflog.internal.errors import UsageError
from perflog.internal.files.cgroups import memory_limits
from perflog.internal.records.units import readable
from perfstore.store import DEFAULT_MEMORY, MIN_MEMORY

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 2
_MAX_DEFAULT = 16 << 30
#: Address space that libraries, threads' stacks and their heaps reserve, and mostly never touch.
_RESERVED = 3 << 30


def budget(asked: int | None) -> int:
    """The bytes that the store may use here. Raises `UsageError` if it cannot work in them."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return budget_within(
        asked,
        machine,
        cgroup=min(memory_limits(Path("/proc/self")), default=None),
        address_space=None if cap == resource.RLIM_INFINITY else cap,
    )


def budget_within(
    asked: int | None, machine: int, cgroup: int | None, address_space: int | None
) -> int:
    if asked is not None and asked < MIN_MEMORY:
        raise UsageError(f"--memory must be at least {MIN_MEMORY >> 20}M, not {_size(asked)}")
    # Each limit, what it is, and how much of it is not memory that the store can use.
    limits = [
        (machine, "this machine's memory", 0),
        (cgroup, "the cgroup's memory limit (MemoryMax=)", 0),
        (address_space, "the limit on address space (ulimit -v, LimitAS=)", _RESERVED),
    ]
    most, size, name = min((size - lost, size, name) for size, name, lost in limits if size)
    if most < MIN_MEMORY:
        needed = _size(size - most + MIN_MEMORY)
        raise UsageError(f"{name} is {_size(size)}, and the store needs at least {needed}")
    if asked is None:
        usual = min(max(machine // 4, DEFAULT_MEMORY), _MAX_DEFAULT)
        return max(MIN_MEMORY, min(usual, most * 3 // 4))
    if asked > most:
        log.warning("--memory is lowered to %s, because %s is %s", _size(most), name, _size(size))
    return min(asked, most)


def _size(size: int) -> str:
    return readable(size, "B")


def collect_seldom() -> None:
    """With Python's thresholds, each round of polls from 1,000 agents starts a full collection."""
    gc.set_threshold(50_000, 5, 5)


async def keep_trimming() -> None:
    """Return freed memory to the system. glibc would keep each thread's heap at its peak."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_PERIOD_SECONDS)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
