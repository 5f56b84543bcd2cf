"""The site's old logs: files that were in the perflog directory before reporting was on.

They may hold anything, and may be the site's only copy. So they stay where they are, and are
neither sent nor deleted, until the administrator asks with `perforator --take-old-logs`.

An old log is known by its time of modification. logrotate keeps that time when it renames or
compresses a file, and the time changes as soon as a writer adds a line, which makes the file ours.
The times are noted when reporting goes on, so no later jump of the clock can hold a record back.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from perflog.internal.config.arcconf import OWN_BLOCK, files_of
from perflog.internal.config.load import Config
from perflog.internal.files.directory import SUFFIX, open_regular
from perflog.internal.files.durable import write_durably
from perflog.internal.files.names import is_live, is_rotated
from perflog.internal.words import plural
from perforator.health import Health
from perforator.spool import STILL_SECONDS, Spool, names_in

FORMAT = 1
#: The file in the perflog directory that lists the times. Reporting was on when it was written.
NOTE = ".old-logs"


def old_logs(config: Config) -> dict[Path, os.stat_result]:
    """The old logs that a run could take, oldest first."""
    times, directory = old_times(config), config.directory
    return {
        path: status
        for path, status in sorted(_logs(directory), key=lambda log: log[1].st_mtime)
        if status.st_size and status.st_mtime_ns in times and path.parent == directory
        if is_live(path.name) or is_rotated(path.name)
    }


def why_kept(count: int) -> str:
    others = f"and {plural(count - 1, 'other file')} were" if count > 1 else "was"
    return (
        f"it {others} there before reporting was on; `perforator --take-old-logs` has old logs "
        "published and pruned like any others"
    )


def old_times(config: Config) -> set[int]:
    """The old logs' times in nanoseconds: those that are noted, and those that are yet to be."""
    noted = _read_note(config.directory)
    if not config.enabled:
        is_old = _written_while_off(config)
    elif noted is None and not is_begun(config):
        is_old = _written_before_the_switch(config)
    else:
        return noted or set()
    times = {status.st_mtime_ns for _, status in _logs(config.directory) if is_old(status.st_mtime)}
    # An old logrotate keeps only the whole seconds.
    return (noted or set()) | times | {each - each % 10**9 for each in times}


def is_begun(config: Config) -> bool:
    """Whether old logs have been told from new ones here, by `enable` or by a run."""
    return os.path.lexists(config.directory / NOTE) or os.path.lexists(Spool(config.directory).path)


def write_note(directory: Path, times: Iterable[int]) -> None:
    note = json.dumps({"format": FORMAT, "modified": sorted(times)})
    write_durably(directory / NOTE, note.encode(), 0o644, for_owner=True)


def _read_note(directory: Path) -> set[int] | None:
    try:
        with open(open_regular(directory / NOTE), "rb") as file:
            saved = json.load(file)
        if saved["format"] != FORMAT:
            raise OSError(0, "of a later release; upgrade arc-perflog", str(directory / NOTE))
        return set(map(int, saved["modified"]))
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError) as error:
        raise OSError(
            0,
            "damaged; move away the logs that must not be published or pruned, and remove it",
            str(directory / NOTE),
        ) from error


def _written_before_the_switch(config: Config) -> Callable[[float], bool]:
    """The test for a host that was switched on by hand, at a time that nobody noted.

    A file of the last hour is still being written. So is one that is newer than our block in
    arc.conf. ARC 5's switch in [common] tells nothing, since it may have been on for years.
    """
    since = time.time() - STILL_SECONDS
    if config.path and config.arc.value("enable_perflog_reporting", OWN_BLOCK):
        files = filter(os.path.isfile, files_of(config.path))
        since = min(since, max((file.stat().st_ctime for file in files), default=since))
    return lambda modified: modified < since


def _written_while_off(config: Config) -> Callable[[float], bool]:
    """The test for a host that is off. What it left unpublished when it was last on is ours."""
    was_on = [Health.load(Spool(config.directory)).last_run]
    with suppress(FileNotFoundError):
        was_on.append(os.lstat(config.directory / NOTE).st_mtime)
    if not (was_on := list(filter(None, was_on))):
        return lambda modified: True
    first, last = min(was_on) - STILL_SECONDS, max(was_on) + STILL_SECONDS
    return lambda modified: not first <= modified <= last


def _logs(directory: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Whatever looks like a log, also in a folder such as logrotate's `olddir`."""
    folders = (directory / name for name in names_in(directory))
    for folder in (directory, *(each for each in folders if each != Spool(directory).path)):
        for path in folder.glob(f"[!.]*{SUFFIX}*") if os.path.isdir(folder) else ():
            with suppress(FileNotFoundError):  # logrotate was quicker.
                yield path, os.lstat(path)
