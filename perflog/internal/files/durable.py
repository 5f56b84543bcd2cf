"""Writes that survive a crash whole, or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

TEMPORARY_SUFFIX = ".tmp"


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, on disk, when the block ends well.

    A crash can leave a hidden file that ends in `TEMPORARY_SUFFIX` beside it.
    """
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}{TEMPORARY_SUFFIX}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)  # A-REX runs its helpers under umask 077.
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    sync_directory(path.parent)


def write_durably(
    path: Path, content: bytes, mode: int = 0o600, *, for_owner: bool = False
) -> None:
    """Replace `path` with `content`. With `for_owner`, root gives it to its directory's owner."""
    with replacing(path, mode) as file:
        if for_owner and os.geteuid() == 0:
            os.fchown(file.fileno(), path.parent.stat().st_uid, -1)
        file.write(content)


def sync_directory(path: Path) -> None:
    """Put the directory's creations, renames and removals on disk."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
