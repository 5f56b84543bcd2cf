"""Sharing out the store's free disk space, so that no one can use up the last of it.

Reading and retention write too: the index and the roll-ups take in the last uploads, and a pack
leaves its ends behind. Three things keep room for that, and for the other hosts.

1. No upload may reach into a reserve.
2. Above the reserve, a host must leave as much free as it has lately uploaded. So the heaviest
   host is held back first, and long before the lightest. Hosts keep what is refused.
3. Other programs know nothing of the reserve. So a ballast file holds a part of it, and is deleted
   when the disk fills up all the same.
"""

from __future__ import annotations

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perflog.internal.errors import PerflogError
from perflog.internal.records.units import readable

_log = logging.getLogger(__name__)

#: The default reserve is this share of the disk, up to a size that is ample for any store.
RESERVE_SHARE, MAX_RESERVE_BYTES = 0.05, 2 << 30

#: The name of the ballast, in the data directory.
BALLAST = "disk-reserve.ballast"

_MAX_BALLAST_BYTES = 32 << 20
#: At worst, an upload lies on the disk three times at once: as received, archived and indexed.
_COPIES = 3
#: What a host has uploaded counts less as it ages, by a factor of e in this time. A host that
#: keeps a steady pace is thus charged with a week's uploads.
_MEMORY_SECONDS = 7 * 86_400
#: A host counts as held back for this long after a refusal. It usually tries every 15 minutes.
_HELD_BACK_SECONDS = 3600
#: Each may be a link to another disk.
_PARTS = (".", "archive", "index", "rollups")


class ShortOfSpace(PerflogError):
    """An upload that is held back, to leave room for other work."""


class Disk(NamedTuple):
    """In bytes."""

    size: int
    free: int
    reserve: int

    @classmethod
    def under(cls, path: Path, reserve: int | None) -> Disk:
        size, _, free = shutil.disk_usage(path)
        if reserve is None:
            reserve = min(int(size * RESERVE_SHARE), MAX_RESERVE_BYTES)
        return cls(size, free, reserve)

    @property
    def room(self) -> int:
        return self.free - self.reserve


class Space:
    """Any thread may call any method. Each process keeps its own account, and starts afresh."""

    def __init__(
        self, data: Path, reserve: int | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._data, self._reserve, self._clock = data, reserve, clock
        self._lock = threading.Lock()
        #: For each host, the bytes that it was last charged with, and when.
        self._charges: dict[str, tuple[float, float]] = {}
        self._refused: dict[str, float] = {}

    def disk(self) -> Disk:
        """Of the disks that the store lies on, the one with the least room."""
        paths = filter(Path.exists, (self._data / part for part in _PARTS))
        return min((Disk.under(path, self._reserve) for path in paths), key=lambda disk: disk.room)

    def check(self, host: str, size: int) -> None:
        """Raise `ShortOfSpace` unless `host` may upload this many bytes now."""
        room, charge = self.disk().room - _COPIES * size, self._charge_of(host)
        if room < charge:
            self._refused[host] = self._clock()
            cause = "the store's disk is nearly full"
            if room >= 0:
                cause += f", and {host} has lately uploaded {readable(round(charge), 'B')}"
            raise ShortOfSpace(f"{cause}; its operator must free some space")

    def charge(self, host: str, size: int) -> None:
        """Note an upload that was stored."""
        with self._lock:
            self._charges[host] = self._charge_of(host) + size, self._clock()
            self._refused.pop(host, None)

    def held_back(self) -> list[str]:
        """The hosts whose last upload was refused, lately."""
        since = self._clock() - _HELD_BACK_SECONDS
        return sorted(host for host, when in self._refused.copy().items() if when > since)

    def tend_ballast(self) -> None:
        """Delete the ballast if the disk is full, and make it if there is room to spare."""
        release_ballast(self._data)
        with suppress(OSError):  # Some file systems cannot allocate ahead, and so have no ballast.
            path, disk = self._data / BALLAST, Disk.under(self._data, self._reserve)
            size = min(disk.reserve, _MAX_BALLAST_BYTES)
            if disk.room > 2 * size and not (path.exists() and path.stat().st_size):
                with path.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, size)

    def _charge_of(self, host: str) -> float:
        now = self._clock()
        charge, then = self._charges.get(host, (0, now))
        return charge * math.exp((then - now) / _MEMORY_SECONDS)


def release_ballast(data: Path) -> None:
    """Delete the ballast if less is free than it holds."""
    with suppress(OSError):
        path = data / BALLAST
        if shutil.disk_usage(data).free < path.stat().st_size:
            path.unlink()
            _log.warning("the disk is full; deleted %s, so that reading and retention go on", path)
