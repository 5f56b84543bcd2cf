"""A job's files, in a directory that every user can write to."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perflog.internal.errors import UsageError, checked
from perflog.internal.files.directory import closing_descriptor
from perflog.internal.files.locks import lock_by
from perflog.internal.jobfiles import toml
from perflog.internal.jobfiles.merge import Update, merge

DEFAULT_DIRECTORY = Path("/dev/shm/jobmon")
KINDS = ("config", "progress", "env")
#: The other files that writers keep for a job.
SCRATCH = ("lock", "tmp")

_MAX_STEM = 240


def stem_of(jobid: str) -> str:
    """A job id as the start of a file name: percent-encoded, so it stays in its directory."""
    stem = quote(os.fsencode(jobid), safe="[]")
    stem = f"%2E{stem[1:]}" if stem.startswith(".") else stem
    if len(stem) > _MAX_STEM:
        raise UsageError(f"a job id is at most {_MAX_STEM} bytes")
    return stem


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The values in a job file, by dotted key. Raises `OSError` or `ValueError`."""
    with open(open_job_file(os.fspath(path), os.O_RDONLY), "rb") as file:
        return toml.parse(file.read(toml.MAX_FILE + 1))


def open_job_file(name: str, flags: int, directory: int | None = None) -> int:
    """Open a file that another user may have swapped for a link or a FIFO."""
    flags |= os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    descriptor = os.open(name, flags, 0o600, dir_fd=directory)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        os.close(descriptor)
        raise OSError(errno.EPERM, "Not a regular file with one name", name)
    return descriptor


@contextmanager
def opened_job_directory(path: Path, *, shared: bool) -> Iterator[int]:
    """Open a job directory, making it if need be: for every user if `shared`, else for this one."""
    if "\0" in str(path):
        raise OSError(errno.EINVAL, "A path cannot hold a NUL")
    try:
        os.mkdir(path, 0o700)
        made = True
    except FileExistsError:
        made = False
    flags = os.O_RDONLY | os.O_DIRECTORY | (os.O_NOFOLLOW if shared else 0)
    with closing_descriptor(os.open(path, flags)) as descriptor:
        if made and shared:
            os.fchmod(descriptor, 0o1777)
        yield descriptor


def commit(
    path: Path, stem: str, kind: str, updates: dict[str, Update], timeout: float
) -> list[str]:
    """Lock, read, merge and rename, and empty `updates`. Returns why any were refused."""
    name, temporary = f"{stem}.{kind}", f"{stem}.tmp"
    shared = path == DEFAULT_DIRECTORY
    with opened_job_directory(path, shared=shared) as directory, _locked(directory, stem, timeout):
        before = b""
        with suppress(FileNotFoundError), open(_open_own(name, os.O_RDONLY, directory), "rb") as it:
            before = it.read(toml.MAX_FILE + 1)
        values = checked(_rewritable, before)
        refusals = merge(values, updates)
        after = toml.dump(values)
        if after != before:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=directory)
            # No sync: the files are meant for memory, and do not outlive their job.
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(open_job_file(temporary, flags, directory), "wb") as output:
                output.write(after)
            os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
        updates.clear()
    return refusals


def _rewritable(content: bytes) -> dict[str, Any]:
    """The values of a file, which someone may have edited, if our own form can hold them all."""
    try:
        values = toml.parse(content)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    for key, value in values.items():
        toml.check_key(key)
        toml.check_value(value)
        if any(key[:end] in values for end, character in enumerate(key) if character == "."):
            raise ValueError(f"{key}: no key can be both a value and a table")
    return values


@contextmanager
def _locked(directory: int, stem: str, timeout: float) -> Iterator[None]:
    name = f"{stem}.lock"
    with closing_descriptor(_open_own(name, os.O_RDWR | os.O_CREAT, directory)) as descriptor:
        if not lock_by(descriptor, time.monotonic() + timeout, pause=0.002):
            raise BlockingIOError(errno.EAGAIN, "Held by another process", name)
        try:
            os.utime(descriptor)  # The sampler removes files that have not changed for long.
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a child was forked.


def _open_own(name: str, flags: int, directory: int) -> int:
    descriptor = open_job_file(name, flags, directory)
    if os.fstat(descriptor).st_uid != os.geteuid():
        os.close(descriptor)
        raise OSError(errno.EPERM, "Belongs to another user", name)
    return descriptor
