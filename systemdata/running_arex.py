"""The running A-REX of ARC 6 and 7: how it was started, and whether it still works."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from perflog.internal.config.arcconf import ArcConf, read_arcconf
from perflog.internal.config.load import Config
from perflog.internal.records.record import parse_time
from perflog.internal.vitals.samples import DEFAULT_WAKEUP_SECONDS
from systemdata.controldir import read_end_of

#: Data staging writes a line each second, even when it is idle. This many without one is a stall.
STALL_SECONDS = 30
_WAIT_SECONDS = 3
_TAIL_BYTES = 2**18
_STAGING_LINE = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\t", re.MULTILINE)


class RunningArex(NamedTuple):
    """What A-REX was started with, which may be older than arc.conf."""

    settings: ArcConf
    environ: dict[str, str]
    uid: int
    #: Whether a signal or a debugger has stopped it.
    is_suspended: bool
    pid: int

    @property
    def location(self) -> Path:
        """Where it finds its scripts: ARC's own directory, or the hooks' mirror of that."""
        return Path(self.environ.get("ARC_LOCATION", "/usr"))

    def holds(self, path: Path) -> bool:
        """Whether it has `path` open. Opening the job users' pipe to find out could hang."""
        wanted = os.path.realpath(path)
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(descriptor) == wanted:
                    return True
        return False

    def hook(self, name: str) -> str:
        """The text of the file of ours that A-REX runs for ARC's file `name`, or none."""
        path = self.location / "share/arc" / name
        is_ours = (self.location / "perflog").is_dir() and path.is_file() and not path.is_symlink()
        return path.read_text(errors="replace") if is_ours else ""


def find_arex(config: Config) -> RunningArex | None:
    """Raises `OSError` if that cannot be told, as `PermissionError` for a user who is not root."""
    pidfile = Path(config.arc.value("pidfile", "arex") or "/run/arched-arex.pid")
    try:
        process = _arex_process(config, pidfile)
        # The start script expands arc.conf into this file, and A-REX reads only that.
        settings = read_arcconf(pidfile.with_suffix(".cfg"))
        is_suspended = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        uid = process.uids().effective
        return RunningArex(settings, process.environ(), uid, is_suspended, process.pid)
    except psutil.AccessDenied as error:
        raise PermissionError from error
    except (FileNotFoundError, ValueError, psutil.Error):
        return None


def _arex_process(config: Config, pidfile: Path) -> psutil.Process:
    user = (config.arc.value("user", "arex") or "root").partition(":")[0]
    if user == "root" or pidfile.exists():
        candidates = [psutil.Process(int(pidfile.read_text()))]
    else:  # A-REX gives up root first, and then may not write its pid file in /run.
        everyone = psutil.process_iter(["username"])
        candidates = [process for process in everyone if process.info["username"] == user]
    # ARC's web service is an arched too, but it never runs from the hooks' mirror.
    archeds = (process for process in candidates if process.name() == "arched")
    return max(archeds, key=lambda one: "arc-perflog" in one.environ().get("ARC_LOCATION", ""))


def wakeup_period(settings: ArcConf) -> int:
    """The seconds for which an idle A-REX sleeps."""
    period = settings.value("wakeupperiod", "arex", "grid-manager") or ""
    return int(period) if re.fullmatch("[0-9]{1,9}", period) else DEFAULT_WAKEUP_SECONDS


def staging_writes(directory: Path) -> bool:
    """Whether data staging has just written a line. After a rotation, this waits for the next."""
    deadline = time.monotonic() + _WAIT_SECONDS
    # A line from the future is as stale: the clock has been set back since it was written.
    while abs(time.time() - _last_staging_time(directory / "data.perflog")) > STALL_SECONDS:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def _last_staging_time(path: Path) -> float:
    # `systemdata` appends to this file too, so the file's own time says nothing.
    stamps = _STAGING_LINE.findall(read_end_of(path, _TAIL_BYTES))
    return parse_time(stamps[-1]).timestamp() if stamps else 0
