"""Moving the files that writers append to into the spool."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from perflog.internal.files.directory import (
    GROUP_FILES,
    SUFFIX,
    check_regular,
    create_group_file,
    group_id,
)
from perflog.internal.files.names import is_live
from perforator.old_logs import old_times
from perforator.spool import Spool, names_in, new_name

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def live_files(config: Config, problems: list[str]) -> dict[Path, os.stat_result]:
    """The `*.perflog` files that hold something, less the site's old logs."""
    names = sorted(filter(is_live, names_in(config.directory)))
    found = regular_files((config.directory / name for name in names), problems, old_times(config))
    return {path: status for path, status in found if status.st_size}


def regular_files(
    paths: Iterable[Path], problems: list[str], old: Container[int] = ()
) -> Iterator[tuple[Path, os.stat_result]]:
    """Those of `paths` whose time is not `old`. One that is unsafe adds to `problems` instead."""
    for path in paths:
        try:
            status = os.lstat(path)
            if status.st_mtime_ns in old:
                continue
            check_regular(path, status)
        except FileNotFoundError:
            continue  # logrotate was quicker.
        except OSError as error:
            problems.append(f"not published: {describe(error)}")
        else:
            yield path, status


def rotate(config: Config, spool: Spool, only: Collection[str] | None, problems: list[str]) -> None:
    """Move the live files, or just those named, into the spool."""
    for path in live_files(config, problems):
        if only is not None and path.name not in only:
            continue
        target = spool.path / new_name(path.name.removesuffix(SUFFIX))
        group = group_id(config) if path.name in GROUP_FILES else None
        try:
            if group is None:
                path.rename(target)
            else:
                _swap(path, target, group)
        except FileNotFoundError:
            continue
        except OSError as error:
            problems.append(f"cannot rotate {describe(error)}")


def _swap(path: Path, target: Path, group: int) -> None:
    """Rotate a file that the group's members can append to, but could not create again."""
    # The new file starts under the spool name, so a kill at any point leaves only an empty file.
    create_group_file(target, group)
    if not _exchange(path, target):
        path.rename(target)
        with suppress(FileExistsError):
            create_group_file(path, group)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two names at once. Return False where that cannot be done, as on NFS."""
    import ctypes

    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS):
        return False
    raise OSError(code, os.strerror(code), str(one))
