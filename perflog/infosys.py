"""Timers for the information system, written to `infosys.perflog`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

from perflog.internal.writing.command_line import CommandLine
from perflog.internal.writing.logger import get_logger
from perflog.internal.writing.timer import Timer

__all__ = ["controldir_read", "lrms_call"]

_log = get_logger("infosys")


def controldir_read(
    scope: Literal["all", "file", "job"] = "all", target: str | os.PathLike[str] | None = None
) -> Timer:
    """Time reading the control directory, one file or one job's files. `target` says which."""
    return _log.timer("controldirreadtiming", scope=scope, target=target)


def lrms_call(lrms: str, command: str | Sequence[object]) -> Timer:
    """Time one batch system command, given as text or as its arguments."""
    return _log.timer("lrmscalltiming", lrms=lrms, command=CommandLine(command))
