"""Checks of the perflog directory and the spool."""

from __future__ import annotations

import errno
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perflog.internal.files.directory import group_id
from perforator.backlog import backlog
from perforator.checks.result import Check, failure
from perforator.spool import Spool
from perforator.strays import strays


def check_directory(config: Config) -> Iterator[Check]:
    path = config.directory
    group_id(config)
    if not os.path.lexists(path):
        parent = next(filter(os.path.exists, path.parents))
        if not os.path.isdir(parent) or not os.access(parent, os.W_OK | os.X_OK):
            raise PerflogError(f"{path} cannot be made in {parent}; make it, or change perflogdir")
        yield Check("ok", "directory", f"{path} will be made by whoever writes first")
        return
    Spool(path).verify()
    _try_writing(path)
    if os.path.exists(spool := Spool(path).path):
        _try_writing(spool)
        if spool.stat().st_dev != path.stat().st_dev:
            raise PerflogError(
                f"{spool} is a mount, so no file can be moved in; mount {path} instead"
            )
    problems: list[str] = []
    backlog(config, time.time(), problems)
    status = path.stat()
    described = f"{path}, uid {status.st_uid}, mode {stat.S_IMODE(status.st_mode):04o}"
    yield Check("ok", "directory", described)
    yield from (failure("directory", problem) for problem in problems)
    for stray in strays(config):
        text = f"{stray.path} will not be published: {stray.reason}"
        yield Check("note" if stray.is_copy else "warning", "directory", text)


def _try_writing(directory: Path) -> None:
    """Write to a file that has no name, which shows a read-only mount, a full disk or a quota."""
    try:
        with tempfile.TemporaryFile(dir=directory, prefix=".", buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "make room" if is_full else "chmod it to 0750, or mount it for writing"
        raise PerflogError(f"cannot write in {directory}: {error.strerror}; {remedy}") from error
