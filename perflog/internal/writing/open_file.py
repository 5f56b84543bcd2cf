"""A perflog file that a logger keeps open, in a program that may close any descriptor."""

from __future__ import annotations

import fcntl
import os
from _weakref import ref  # `weakref` itself would slow the first record.
from pathlib import Path

from perflog.internal.errors import require_errno
from perflog.internal.files.directory import open_for_append

# A program that closes every descriptor gets the low numbers again, for files of its own.
_LOWEST_DESCRIPTOR = 100

#: For each of our descriptors, the object that uses it and the file that it was opened on.
_descriptors: dict[int, tuple[ref[File], tuple[int, int] | None]] = {}


class File:
    """An open file, or the reason that there is none."""

    descriptor = -1
    error: OSError | None = None
    #: Whether our last write stopped inside a line.
    torn = False
    _identity: tuple[int, int] | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.descriptor = first = open_for_append(Path(path))
            self.descriptor = fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
            os.close(first)
        except OSError as error:
            require_errno(error)
            if self.descriptor < 0:  # Otherwise only the higher number was refused.
                self.error = error.with_traceback(None)
                return
        self._identity = _identify(self.descriptor)
        _descriptors[self.descriptor] = (ref(self), self._identity)

    def is_at(self, path: str) -> bool:
        """Whether `path` names this file, and the descriptor is still ours."""
        return not self.error and _identify(path) == self._identity == _identify(self.descriptor)

    def write(self, lines: bytes) -> int | OSError:
        """Write once, and return the number of bytes written or the error."""
        try:
            return os.write(self.descriptor, lines)
        except OSError as error:
            require_errno(error)
            return error


def close_unused() -> None:
    """Close each file that no thread can still write to.

    This is not left to `__del__`, where Python would discard a signal handler's exception.
    """
    for descriptor, entry in list(_descriptors.items()):
        user, identity = entry
        if user() is None and _descriptors.pop(descriptor, None) is entry:
            try:
                if _identify(descriptor) == identity:
                    os.close(descriptor)
            except OSError as error:  # NFS reports a full disk at `close`.
                require_errno(error)


def _identify(file: str | int) -> tuple[int, int] | None:
    try:
        status = os.fstat(file) if isinstance(file, int) else os.lstat(file)
    except OSError as error:
        require_errno(error)
        return None
    return status.st_ino, status.st_dev
