"""Files in the perflog directory that look as if they hold records, but that no run takes."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perflog.internal.config.load import Config
from perflog.internal.files.directory import SUFFIX
from perflog.internal.files.names import is_live, is_rotated
from perforator.old_logs import old_logs, old_times, why_kept
from perforator.spool import Spool, names_in

#: Someone's own copy, which is meant to stay.
_COPY = re.compile(r".*(?:\.(?:orig|bak|backup|copy|save|keep|swp)|~)", re.S)
_REMEDY = "to publish it, unpack it into {} as NAME.perflog.1"


class Stray(NamedTuple):
    path: Path
    reason: str
    #: Whether it is meant to stay: someone's copy, or one of the site's old logs.
    is_copy: bool = False


def strays(config: Config) -> list[Stray]:
    """This looks in the directory, the spool, and folders such as logrotate's `olddir`."""
    directory = config.directory
    spool, remedy = Spool(directory), _REMEDY.format(directory)
    old = list(old_logs(config))
    found = [Stray(oldest, why_kept(len(old)), is_copy=True) for oldest in old[:1]]
    for name in sorted(names_in(directory)):
        path = directory / name
        if is_live(name) or is_rotated(name) or path == spool.path:
            continue
        if os.path.isdir(path):
            with suppress(PermissionError):  # Such as lost+found.
                inside = [each for each in sorted(names_in(path)) if SUFFIX in each]
                found += [Stray(path / each, f"it is in a folder; {remedy}") for each in inside]
        elif _COPY.fullmatch(name) and SUFFIX in name:
            found.append(Stray(path, "its name is that of a copy", is_copy=True))
        elif SUFFIX in name and not name.startswith("."):
            found.append(Stray(path, f"its name or compression is unknown; {remedy}"))
    queued = {file.name for file in spool.files()}
    for name in sorted(names_in(spool.path)):
        if SUFFIX in name and not name.startswith(".") and name.removesuffix(".zst") not in queued:
            found.append(Stray(spool.path / name, f"no spool file has such a name; {remedy}"))
    times = old_times(config)
    return [each for each in found if each.is_copy or _modified_ns(each.path) not in times]


def _modified_ns(path: Path) -> int | None:
    try:
        return os.lstat(path).st_mtime_ns
    except FileNotFoundError:
        return None
