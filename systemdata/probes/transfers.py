"""Data transfer requests (DTRs) by state, from the file that A-REX rewrites each second."""

from __future__ import annotations

import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator

from systemdata.probe import Context, NoDataError, Probe, ProbeError, Value

# `ID STATE PRIORITY SHARE [URL HOST]`. A share's name may hold spaces.
_LINE = re.compile(rb"[0-9a-fA-F-]{36} ([A-Z_]{1,40}) \d+ ")
_STALE_SECONDS = 300


def _measure(context: Context) -> Iterator[Value]:
    path = context.config.transfer_state_file
    if path is None:
        raise NoDataError("no A-REX is configured")
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise NoDataError(f"{path} does not exist") from None
    with open(descriptor, "rb") as file:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ProbeError(f"{path} is not a regular file")
        # A time far ahead is as stale: the clock has been set back since the last write.
        if abs(time.time() - status.st_mtime) > _STALE_SECONDS:
            raise NoDataError(f"{path} is stale: A-REX's data staging is not running")
        states = Counter(match[1].decode() for line in file if (match := _LINE.match(line)))
    # Some other lines are to be expected, because a user's file name can hold a newline.
    if status.st_size and not states:
        raise ProbeError(f"{path} has no line of the form 'ID STATE PRIORITY SHARE'")
    for state, count in {"TRANSFER": 0, "TRANSFERRING": 0, **states}.items():
        yield Value("arcdtrs", count, "count", {"state": state})


PROBE = Probe("transfers", ("arcdtrs",), _measure)
