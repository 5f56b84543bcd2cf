"""Reading A-REX's control directory, in the layouts of ARC 5, 6 and 7, while A-REX changes it."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from perflog.internal.files.directory import open_regular
from perflog.internal.records.metrics import JOB_STATES
from systemdata.probe import Context, NoDataError

# UNDEFINED is ARC's own word for a job whose status file holds none of the other states.
UNDEFINED, *STATES = JOB_STATES

# These are scanned in the order in which jobs move, so a job that moves meanwhile is still seen.
_STATUS_DIRECTORIES = ("restarting", "accepting", "processing", "finished")
_ENTRIES_BETWEEN_CHECKS = 10_000
_KNOWN = {state: state for state in STATES}  # One string for each state, not one for each job.

# A-REX logs a failed delivery itself. These are its messages for the steps before and after one.
_UNTIMED_FAILURE = re.compile(
    rb"^Failed in data staging: (?:Failed checking source replica|Metadata of replica"
    rb"|Could not (?:resolve|pre-register|post-register)|Failed to (?:pre-clean|prepare)"
    rb"|Stage request for|Failed to link/copy cache file)",
    re.M,
)
_MAX_FAILURE_TEXT = 2**20


def count_files(context: Context) -> int:
    """Count everything but directories, at any depth. No file is opened, and no link followed."""
    # The path is in bytes, since decoding every name would take a sixth of the time.
    return _count_files(context, os.fsencode(_controldir(context)))


def _count_files(context: Context, directory: bytes) -> int:
    files = 0
    with os.scandir(directory) as entries:
        while True:
            context.time_left()
            entry = None
            for entry in islice(entries, _ENTRIES_BETWEEN_CHECKS):
                if not entry.is_dir(follow_symlinks=False):
                    files += 1
                    continue
                try:  # noqa: SIM105 (ARC 7 has a directory for each job, and `suppress` is slow)
                    files += _count_files(context, entry.path)
                except FileNotFoundError:
                    pass
            if entry is None:
                return files


def count_jobs(context: Context) -> Counter[str]:
    """Count each job once, by its state. A job that waits to leave a state counts in that state."""
    root = _controldir(context)
    directories = [path for name in _STATUS_DIRECTORIES if _exists(path := f"{root}/{name}")]
    if not directories:
        raise NoDataError(f"{root} has no status directories: A-REX has not run there")
    states: dict[str, str] = {}
    # A-REX removes a status file before it writes the next, and a restarted job moves backwards.
    # The second pass reads only what the first one missed.
    for directory in directories * 2:
        for entry in _status_files(directory):
            if states.get(entry.name, UNDEFINED) == UNDEFINED:
                context.time_left()
                if state := _read_state(entry.path):
                    states[entry.name] = state
    return Counter(states.values())


def heartbeat_age(controldir: Path) -> float | None:
    """Seconds since A-REX's main loop last went round, or `None` before its first round."""
    try:
        touched = (controldir / "gm-heartbeat").stat().st_mtime
    except FileNotFoundError:
        return None
    return time.time() - touched


def count_untimed_failures(controldir: Path, jobid: str) -> int:
    """How many of a job's files failed outside delivery. It is 0 once the job has been cleaned."""
    if not jobid.isalnum():
        return 0
    in_arc7 = Path("jobs", jobid[:3], jobid[3:6], jobid[6:9], jobid[9:], "failed")
    for name in (in_arc7, Path(f"job.{jobid}.failed")):
        with suppress(OSError), open(open_regular(controldir / name), "rb") as file:
            return len(_UNTIMED_FAILURE.findall(file.read(_MAX_FAILURE_TEXT)))
    return 0


def _controldir(context: Context) -> str:
    path = context.config.controldir
    if path is None:
        raise NoDataError("no A-REX is configured")
    if not _exists(str(path)):
        raise NoDataError(f"{path} does not exist")
    return str(path)


def _exists(path: str) -> bool:
    """Unlike `os.path.exists`, this raises for what it may not look at."""
    try:
        os.stat(path)
    except FileNotFoundError:
        return False
    return True


def _status_files(directory: str) -> Iterator[os.DirEntry[str]]:
    """A status file is named `job.ID.status` up to ARC 6, and `ID.status` in ARC 7."""
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith(".status") and entry.is_file(follow_symlinks=False):
                yield entry


def _read_state(path: str) -> str | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        text = os.read(descriptor, 64).decode("latin-1")
    finally:
        os.close(descriptor)
    # The file is the job user's, so its content must not become a parameter unchecked.
    return _KNOWN.get(text.strip().removeprefix("PENDING:"), UNDEFINED)
