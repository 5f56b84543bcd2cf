"""Listing a perflog directory and its spool many times a second, for `Follower`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perflog.internal.files.names import SPOOL_FOLDERS, is_live, record_names

#: Some file systems keep modification times in whole seconds.
_MTIME_RESOLUTION = 1.1

OnError = Callable[[Path, OSError], object]


class ListedFile(NamedTuple):
    """A listed file. A rotated file in the directory becomes a different entry when it grows."""

    path: Path
    is_live: bool = False
    inode: tuple[int, int] | None = None
    size: int = 0
    modified: int = 0


class FileLister:
    def __init__(self, directory: Path, on_error: OnError) -> None:
        self._directory = directory
        self._on_error = on_error
        self._spools = [_SpoolFolder(directory / name, on_error) for name in SPOOL_FOLDERS]

    def entries(self, examined: Set[ListedFile]) -> list[ListedFile]:
        """All files of the directory, and those of the spool that have not been `examined`."""
        entries = []
        for name in record_names(_names(self._directory, self._on_error)):
            path = self._directory / name
            with suppress(OSError):
                status = path.lstat()
                growth = () if is_live(name) else (status.st_size, status.st_mtime_ns)
                entries.append(
                    ListedFile(path, is_live(name), (status.st_dev, status.st_ino), *growth)
                )
        for folder in self._spools:
            entries += folder.unexamined(examined)
        return entries


class _SpoolFolder:
    """A spool holds thousands of files and never reuses a name, so each is offered only once."""

    def __init__(self, path: Path, on_error: OnError) -> None:
        self._path = path
        self._on_error = on_error
        self._listed_mtime: int | None = None
        self._known: set[str] = set()
        self._waiting: list[ListedFile] = []

    def unexamined(self, examined: Set[ListedFile]) -> list[ListedFile]:
        self._waiting = [entry for entry in self._waiting if entry not in examined]
        try:
            mtime = self._path.stat().st_mtime_ns
        except OSError:
            return []
        if mtime != self._listed_mtime:
            # A folder that changed just now can change again and keep its time, so list it again.
            is_recent = abs(time.time() - mtime / 1e9) <= _MTIME_RESOLUTION
            self._listed_mtime = None if is_recent else mtime
            names = _names(self._path, self._on_error)
            new = record_names(names, self._known)
            self._known = (self._known & names).union(new)
            self._waiting = [entry for entry in self._waiting if entry.path.name in names]
            self._waiting += (ListedFile(self._path / name) for name in new)
        return self._waiting


def _names(folder: Path, on_error: OnError) -> set[str]:
    try:
        return set(os.listdir(folder))
    except FileNotFoundError:
        pass
    except OSError as error:
        on_error(folder, error)
    return set()
