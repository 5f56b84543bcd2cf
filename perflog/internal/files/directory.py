"""The perflog directory: who may write there, and how a file in it is opened without trusting it.

Root appends to fixed names here, so whoever else could put a link under one would have root.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from perflog.internal.errors import UsageError, require_errno

if TYPE_CHECKING:
    from perflog.internal.config.load import Config

SUFFIX = ".perflog"
VERSION_FILE = "arc-version"

#: What the members of `perflog_group` may append to.
GROUP_FILES = ("backends.perflog", "submission.perflog")

_DIRECTORY_MODE = 0o750
_FILE_MODE = 0o640
_GROUP_FILE_MODE = 0o660

# Do not follow a link, wait for a FIFO's other end, or take a terminal.
_CAUTIOUS = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class UnsafePathError(OSError):
    """A path that another user may control. `strerror` has the cause and the remedy."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(errno.EPERM, reason, str(path))


@contextmanager
def closing_descriptor(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def opened_directory(path: Path, *, create: bool = False) -> Iterator[int]:
    """Yield a descriptor for `dir_fd=`, once sure that only the owner can write to `path`."""
    if create and not _exists(path):
        _create_directory(path, _DIRECTORY_MODE)
    link = os.lstat(path)
    is_link = stat.S_ISLNK(link.st_mode)
    if is_link and link.st_uid not in (0, os.geteuid()):
        raise UnsafePathError(path, "another user's link; set perflogdir to the directory itself")
    flags = os.O_RDONLY | os.O_DIRECTORY | (0 if is_link else os.O_NOFOLLOW)
    with closing_descriptor(os.open(path, flags)) as descriptor:
        if os.fstat(descriptor).st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise UnsafePathError(path, "others than its owner can write to it; chmod it to 0750")
        yield descriptor


def open_regular(path: Path, flags: int = os.O_RDONLY, *, dir_fd: int | None = None) -> int:
    """Open a regular file that has one name, and refuse anything else without waiting.

    `dir_fd` is the directory that holds `path`.
    """
    name = path if dir_fd is None else path.name
    try:
        # Looking first, as merely opening a device or a FIFO has effects.
        check_regular(path, os.lstat(name, dir_fd=dir_fd))
        descriptor = os.open(name, flags | _CAUTIOUS, dir_fd=dir_fd)
    except OSError as error:
        require_errno(error)
        error.filename = str(path)
        raise
    try:
        check_regular(path, os.fstat(descriptor))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def check_regular(path: Path, status: os.stat_result) -> None:
    """Refuse what `status` shows to be a link of either kind, a FIFO, a device or a directory."""
    if stat.S_ISLNK(status.st_mode):
        raise UnsafePathError(path, "a symbolic link; remove it")
    if not stat.S_ISREG(status.st_mode):
        raise UnsafePathError(path, "not a regular file; remove it")
    if status.st_nlink > 1:
        raise UnsafePathError(path, "has another hard link; remove one of them")


def open_for_append(path: Path) -> int:
    """Open `DIRECTORY/SYSTEM.perflog`, creating the directory and the file as needed."""
    with opened_directory(path.parent, create=True) as directory:
        # A rotation or another writer can come between any two steps.
        for _ in range(100):
            try:
                return open_regular(path, os.O_WRONLY | os.O_APPEND, dir_fd=directory)
            except FileNotFoundError:
                with suppress(FileExistsError):
                    return _create_file(path, directory, _FILE_MODE)
        return open_regular(path, os.O_WRONLY | os.O_APPEND, dir_fd=directory)


def prepare_directory(config: Config) -> None:
    """Create the directory and, as its owner or root, open or close it to `perflog_group`.

    This may ask a name server for the group, so it is for commands and not for loggers.
    """
    with opened_directory(config.directory, create=True) as directory:
        status = os.fstat(directory)
        if config.local or os.geteuid() not in (0, status.st_uid):
            return
        group = group_id(config)
        if group is not None:
            if status.st_gid != group:
                _give_to_group(directory, group, config)
            if stat.S_IMODE(status.st_mode) & _DIRECTORY_MODE != _DIRECTORY_MODE:
                os.fchmod(directory, stat.S_IMODE(status.st_mode) | _DIRECTORY_MODE)
        for name in GROUP_FILES:
            # The next program to write or publish the file reports these errors.
            with suppress(UnsafePathError, FileNotFoundError, PermissionError):
                _share(config.directory / name, directory, group)


def create_group_file(path: Path, group: int) -> None:
    """Create an empty file that `group` may append to, for a rotation to swap into place."""
    with opened_directory(path.parent) as directory:
        os.close(_create_file(path, directory, _GROUP_FILE_MODE, group))


def group_id(config: Config) -> int | None:
    """The number of `perflog_group`, if there is one. This may ask a name server."""
    if config.group is None:
        return None
    import grp

    try:
        return grp.getgrnam(config.group).gr_gid
    except (KeyError, ValueError):
        if config.group.isascii() and config.group.isdigit() and int(config.group) < 2**32 - 1:
            return int(config.group)
    raise UsageError(f"{config.path}: perflog_group = {config.group}: there is no such group")


def read_version(directory: Path) -> str | None:
    """The `version` field that `systemdata` left for the writers, such as `ARC 6.17.0`."""
    try:
        with open(open_regular(directory / VERSION_FILE), "rb") as file:
            return file.readline(100).decode(errors="replace").strip() or None
    except OSError as error:
        require_errno(error)
        return None


def write_version(directory: Path, version: str) -> None:
    """Leave the `version` field for the writers, unless it is there already."""
    from perflog.internal.files.durable import write_durably  # Loggers need not load it.

    if read_version(directory) != version:
        with opened_directory(directory, create=True):
            write_durably(directory / VERSION_FILE, f"{version}\n".encode(), 0o644)


def _exists(path: Path) -> bool:
    # Not `os.path.lexists`, which would swallow a signal handler's `TimeoutError`.
    return os.access(path, os.F_OK, effective_ids=True, follow_symlinks=False)


def _create_directory(path: Path, mode: int) -> None:
    if not _exists(path.parent):
        _create_directory(path.parent, 0o755)
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        return
    with closing_descriptor(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)) as made:
        os.fchmod(made, mode)  # A-REX runs its helpers under umask 077.


def _create_file(path: Path, directory: int, mode: int, group: int = -1) -> int:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL
    try:
        descriptor = os.open(path.name, flags, 0o600, dir_fd=directory)
    except OSError as error:
        require_errno(error)
        error.filename = str(path)
        raise
    try:
        # A file of root's would shut out an A-REX that runs as the directory's owner.
        owner = os.fstat(directory).st_uid if os.geteuid() == 0 else 0
        if owner or group != -1:
            os.fchown(descriptor, owner or -1, group)
        os.fchmod(descriptor, mode)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _give_to_group(directory: int, group: int, config: Config) -> None:
    try:
        os.fchown(directory, -1, group)
    except PermissionError:
        raise UsageError(
            f"cannot give {config.directory} to perflog_group {config.group}:"
            " add the directory's owner to that group"
        ) from None


def _share(path: Path, directory: int, group: int | None) -> None:
    if group is not None:
        with suppress(FileExistsError):
            os.close(_create_file(path, directory, _GROUP_FILE_MODE, group))
    with closing_descriptor(open_regular(path, dir_fd=directory)) as descriptor:
        status = os.fstat(descriptor)
        mode = stat.S_IMODE(status.st_mode)
        if group is None and mode == _GROUP_FILE_MODE:
            os.fchmod(descriptor, _FILE_MODE)
        elif group is not None and (status.st_gid, mode) != (group, _GROUP_FILE_MODE):
            os.fchown(descriptor, -1, group)
            os.fchmod(descriptor, _GROUP_FILE_MODE)
