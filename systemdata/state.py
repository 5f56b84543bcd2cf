"""The state that probes keep between runs, and the locks that keep those runs from overlapping.

`claim` locks a probe's state and gives it; `save` replaces it. A probe that is stuck keeps its
lock, so its later runs time out without touching the dead mount, and threads do not pile up.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Union

from perflog.internal.files.directory import UnsafePathError, closing_descriptor
from perflog.internal.files.durable import write_durably
from perflog.internal.files.locks import lock_by
from systemdata.probe import DeadlineError

_FORMAT = 1
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
STILL_RUNNING = "its previous run has not ended"


def boot_id() -> str | None:
    """A text that is new each time the host boots."""
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None


class ProcessState:
    """State that lasts as long as this process."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._contents: dict[str, dict[str, Any]] = {}

    @contextmanager
    def claim(self, key: str, deadline: float) -> Iterator[dict[str, Any]]:
        lock = self._locks.setdefault(key, threading.Lock())
        if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
            raise DeadlineError(STILL_RUNNING)
        try:
            yield self._contents.get(key, {})
        finally:
            lock.release()

    def save(self, key: str, content: dict[str, Any]) -> None:
        self._contents[key] = content


class DirectoryState:
    """State in files. A reboot discards it, because the kernel's counters then start again.

    Nothing reaches the disk before `commit`, which the caller runs once the records are written.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._boot = boot_id()
        self._unsaved: dict[str, dict[str, Any]] = {}

    @contextmanager
    def claim(self, key: str, deadline: float) -> Iterator[dict[str, Any]]:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with closing_descriptor(os.open(self._path(key, "lock"), flags, 0o600)) as lock:
            if not lock_by(lock, deadline):
                raise DeadlineError(STILL_RUNNING)
            yield self._load(key)

    def save(self, key: str, content: dict[str, Any]) -> None:
        self._unsaved[key] = content

    def commit(self) -> None:
        while self._unsaved:
            key, content = self._unsaved.popitem()
            saved = {"format": _FORMAT, "boot": self._boot, "memory": content}
            write_durably(self._path(key, "json"), json.dumps(saved).encode())

    def _load(self, key: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(self._path(key, "json").read_bytes())
            if (saved["format"], saved["boot"]) == (_FORMAT, self._boot):
                return dict(saved["memory"])
        return {}

    def _path(self, key: str, suffix: str) -> Path:
        name, _, path = key.partition(" ")
        if path:
            name += "-" + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
        return self._directory / f"{name}.{suffix}"


class HeldState:
    """One probe's state, which the caller stores, under the lock that `locks` has for the probe."""

    def __init__(self, locks: DirectoryState, content: dict[str, Any]) -> None:
        self._locks = locks
        self.content = content

    @contextmanager
    def claim(self, key: str, deadline: float) -> Iterator[dict[str, Any]]:
        with self._locks.claim(key, deadline):
            yield self.content

    def save(self, key: str, content: dict[str, Any]) -> None:
        self.content = content


State = Union[ProcessState, DirectoryState, HeldState]


@contextmanager
def state_in(perflogdir: Path) -> Iterator[DirectoryState]:
    """Open this user's state directory by descriptor, so that nobody can swap it for a link."""
    path = perflogdir / f".systemdata-{os.geteuid()}"
    with suppress(FileExistsError):
        path.mkdir(0o700)
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise UnsafePathError(path, "not a directory of this user's; remove it")
        yield DirectoryState(Path(f"/proc/self/fd/{descriptor}"))
    except OSError as error:
        if str(error.filename).startswith("/proc/self/"):
            error.filename = str(path)
        raise
    finally:
        os.close(descriptor)
