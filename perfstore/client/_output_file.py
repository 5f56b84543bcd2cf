"""The file that an export goes to. Nothing else changes, even if the export is killed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from perflog.internal.errors import UsageError

_OWN_DESCRIPTORS = "/proc/self/fd"
_MAX_LINKS = 40


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that becomes `path` if the block ends well.

    A pipe, a device or an open descriptor such as /dev/stdout is written to as it is.
    """
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and (descriptor := _descriptor_named(path)) is not None:
        # Opening it again by name would lose the position and the append mode that the shell set.
        with open(descriptor, "wb", closefd=False) as file:
            yield file
    elif old and not stat.S_ISREG(old.st_mode):
        with path.open("wb") as file:
            yield file
    else:
        with _replacement(path.resolve(), old) as file:
            yield file


def _descriptor_named(path: Path) -> int | None:
    folders = {Path(_OWN_DESCRIPTORS).resolve(), Path("/dev/fd")}
    for _ in range(_MAX_LINKS):
        if path.parent.resolve() in folders and path.name.isdigit():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _replacement(path: Path, old: os.stat_result | None) -> Iterator[BinaryIO]:
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} is not a directory")
    for needed in (path, path.parent) if old else (path.parent,):
        if not os.access(needed, os.W_OK):
            raise UsageError(f"{needed} is not writable")
    # `durable.replacing` will not do here, since the mode of a user's file follows the umask.
    partial = path.with_name(f".{os.urandom(4).hex()}.partial")
    try:
        unnamed = _unnamed_file(path.parent)
        with unnamed or partial.open("xb") as file:
            if old:
                with suppress(PermissionError):  # Only root may give a file to another user.
                    os.fchown(file.fileno(), -1, old.st_gid)
                    os.fchown(file.fileno(), old.st_uid, -1)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:  # Python follows the link in /proc only if it is given a descriptor.
                os.link(f"{_OWN_DESCRIPTORS}/{file.fileno()}", partial, src_dir_fd=file.fileno())
        try:
            partial.replace(path)
        except OSError as error:  # A mount point, or another user's file in /tmp.
            remedy = "export to standard output and redirect that"
            raise UsageError(f"{path} cannot be replaced ({error.strerror}); {remedy}") from error
    finally:
        partial.unlink(missing_ok=True)


def _unnamed_file(directory: Path) -> BinaryIO | None:
    """A file that vanishes with its process until it is linked. NFS and macOS have none."""
    if os.path.isdir(_OWN_DESCRIPTORS):
        with suppress(OSError):
            return open(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
