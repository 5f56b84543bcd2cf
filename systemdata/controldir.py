"""Reading A-REX's control directory, in the layouts of ARC 5, 6 and 7, while A-REX changes it."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from perflog.internal.files.directory import open_regular
from perflog.internal.records.metrics import JOB_STATES
from systemdata.probe import Context, NoDataError

# UNDEFINED is ARC's own word for a job whose status file holds none of the other states.
UNDEFINED, *STATES = JOB_STATES
UNFINISHED_STATES = [state for state in STATES if state not in ("FINISHED", "DELETED")]

# These are scanned in the order in which jobs move, so a job that moves meanwhile is still seen.
_STATUS_DIRECTORIES = ("restarting", "accepting", "processing", "finished")
_ENTRIES_BETWEEN_CHECKS = 10_000
_KNOWN = {state: state for state in STATES}  # One string for each state, not one for each job.
_STATUS_NAME = re.compile(r"(?:job\.)?([0-9A-Za-z]{1,128})\.status")
_MAX_JOB_FILE_BYTES = 2**20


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
    return Counter(_states(context, _STATUS_DIRECTORIES).values())


def unfinished_jobs(context: Context) -> dict[str, tuple[str, int]]:
    """Each job's state, and the Unix time at which A-REX wrote that."""
    times: dict[str, int] = {}
    return {
        name[1]: (state, times[file])
        for file, state in _states(context, _STATUS_DIRECTORIES[:-1], times).items()
        if state in UNFINISHED_STATES and (name := _STATUS_NAME.fullmatch(file))
    }


def _states(
    context: Context, names: Sequence[str], times: dict[str, int] | None = None
) -> dict[str, str]:
    """The state in each status file of the directories `names`. Its time goes into `times`."""
    root = _controldir(context)
    directories = [path for name in names if _exists(path := f"{root}/{name}")]
    if not directories:
        raise NoDataError(f"{root} has no status directories: A-REX has not run there")
    states: dict[str, str] = {}
    # A-REX removes a status file before it writes the next, and a restarted job moves backwards.
    # The second pass reads only what the first one missed.
    for directory in directories * 2:
        for entry in _status_files(directory):
            if states.get(entry.name, UNDEFINED) == UNDEFINED:
                context.time_left()
                if state := _read_state(entry, times):
                    states[entry.name] = state
    return states


def heartbeat_age(controldir: Path) -> float | None:
    """Seconds since A-REX's main loop last went round, or `None` before its first round."""
    try:
        touched = (controldir / "gm-heartbeat").stat().st_mtime
    except FileNotFoundError:
        return None
    return time.time() - touched


def read_job_file(controldir: Path, jobid: str, kind: str) -> str:
    """The text of a job's file, such as `failed`. It is empty once the job has been cleaned."""
    if not jobid.isalnum():
        return ""
    in_arc7 = "/".join(("jobs", jobid[:3], jobid[3:6], jobid[6:9], jobid[9:], kind))
    for name in (in_arc7, f"job.{jobid}.{kind}"):
        with suppress(OSError), open(open_regular(controldir / name), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return file.read(min(size, _MAX_JOB_FILE_BYTES)).decode("latin-1")
    return ""


def read_end_of(path: Path, size: int) -> str:
    """The last `size` bytes of one of A-REX's logs, or nothing if it cannot be read."""
    with suppress(OSError), open(open_regular(path), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - size))
        return file.read(size).decode("latin-1")
    return ""


def _controldir(context: Context) -> str:
    if not _exists(path := str(context.controldir)):
        raise NoDataError(f"{path} does not exist")
    return path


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


def _read_state(entry: os.DirEntry[str], times: dict[str, int] | None) -> str | None:
    try:
        descriptor = os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        text = os.read(descriptor, 64).decode("latin-1")
        if times is not None:
            # The job's user can set any time.
            times[entry.name] = int(min(max(0, os.fstat(descriptor).st_mtime), time.time()))
    finally:
        os.close(descriptor)
    # The file is the job user's, so its content must not become a parameter unchecked.
    return _KNOWN.get(text.strip().removeprefix("PENDING:"), UNDEFINED)
