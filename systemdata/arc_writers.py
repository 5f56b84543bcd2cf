"""Which of ARC's own perflog writers are silent on this host, and why."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

import psutil

from perflog.internal.config.arcconf import ArcConf, read_arcconf
from perflog.internal.config.fields import DEFAULT_DIRECTORY
from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from systemdata.probes import arcversion
from systemdata.sampler import Sampler

_UNTIMED_BACK_ENDS = ("boinc", "fork", "slurmpy")
_SOURCE_HOOK = (
    "source share/arc-perflog/etc/arc-arex.sh from /etc/default/arc-arex or"
    " /etc/sysconfig/arc-arex, and restart A-REX"
)


class Silence(NamedTuple):
    """Why a writer writes nothing."""

    cause: str
    #: What the administrator can do, or `None` if this version of ARC cannot be made to write.
    remedy: str | None = None


class ArcWriter(NamedTuple):
    """One part of ARC that can write records by itself."""

    name: str
    #: `None` while it is writing.
    silence: Silence | None


def arc_writers(config: Config) -> list[ArcWriter]:
    """Each writer of the running A-REX, whose settings may be older than arc.conf's, if any."""
    if config.controldir is None:
        return []
    version = _version(config)
    if "arex" in config.arc.blocks:
        service, scripts = _silences_since_arc6(config)
        staging = service
    else:
        service, staging, scripts = _silences_in_arc5(config, version)
    if config.lrms in _UNTIMED_BACK_ENDS:
        scripts = Silence(f"ARC's {config.lrms} back end has no timers")
    scanner = scripts
    if config.lrms == "condor" and version >= (7,):
        scanner = Silence("ARC 7 has no timers in its HTCondor scanner")
    if scripts is None and config.group is None:
        scripts = Silence(
            "submit scripts run as the job's user, who may not write to the perflog directory",
            "set perflog_group to a group that holds the job users",
        )
    infosys = Silence("ARC's converter from profiles to records has done nothing since ARC 6.4")
    return [
        ArcWriter("A-REX", service),
        ArcWriter("data staging", staging),
        ArcWriter("batch system scanner", scanner),
        ArcWriter("job submission", scripts),
        ArcWriter("information system", infosys),
    ]


def _version(config: Config) -> tuple[int, ...]:
    """The installed ARC's version, such as `(6, 17, 0)`, or `()` if it is not known."""
    (outcome,) = Sampler(config, [arcversion.PROBE]).sample()
    text = "".join(value.params["version"] for value in outcome.values)
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def _silences_in_arc5(
    config: Config, version: tuple[int, ...]
) -> tuple[Silence | None, Silence | None, Silence | None]:
    switch = config.arc.value("enable_perflog_reporting", "common")
    directory = config.arc.value("perflogdir", "common")
    off = Silence(
        "ARC 5 reads its switch from [common] alone",
        'set enable_perflog_reporting="yes" in [common], and restart A-REX',
    )
    service = _other_directory(config, directory) if switch in ("yes", "expert-debug-on") else off
    staging = service if switch == "yes" else off
    if version and version < (5, 2, 2):
        return service, staging, staging
    if switch == "expert-debug-on":
        return service, staging, service
    unsafe = "it needs expert-debug-on, with which ARC 5 lets every user write to the directory"
    return service, staging, Silence(unsafe)


class _RunningArex(NamedTuple):
    """The settings, environment and user that A-REX was started with."""

    settings: ArcConf
    environ: dict[str, str]
    uid: int


def _silences_since_arc6(config: Config) -> tuple[Silence | None, Silence | None]:
    arex = _find_arex(config)
    if isinstance(arex, Silence):
        return arex, arex

    def script_setting(name: str) -> str | None:
        return arex.settings.value(name, "common") or arex.environ.get(f"CONFIG_{name}")

    def silence(switched_on: bool, directory: str | None) -> Silence | None:
        if switched_on:
            return _other_directory(config, directory) or _not_writable(config.directory, arex.uid)
        if not config.enabled:
            return Silence("reporting is switched off", "set enable_perflog_reporting = yes")
        return Silence("A-REX was started without this writer", _SOURCE_HOOK)

    block = "common/perflog"
    return (
        silence(bool(arex.settings.blocks.get(block)), arex.settings.value("perflogdir", block)),
        silence(
            script_setting("enable_perflog_reporting") == "expert-debug-on",
            script_setting("perflogdir"),
        ),
    )


def _find_arex(config: Config) -> _RunningArex | Silence:
    pidfile = Path(config.arc.value("pidfile", "arex") or "/run/arched-arex.pid")
    try:
        process = _arex_process(config, pidfile)
        # The start script expands arc.conf into this file, and A-REX reads only that.
        settings = read_arcconf(pidfile.with_suffix(".cfg"))
        return _RunningArex(settings, process.environ(), process.uids().effective)
    except (PermissionError, psutil.AccessDenied):
        return Silence("cannot tell how A-REX was started", "run this as root")
    except (FileNotFoundError, ValueError, psutil.Error):
        return Silence("A-REX is not running", "start A-REX")
    except OSError as error:
        return Silence(f"cannot tell how A-REX was started: {describe(error)}", "restart A-REX")


def _arex_process(config: Config, pidfile: Path) -> psutil.Process:
    user = (config.arc.value("user", "arex") or "root").partition(":")[0]
    if user == "root" or pidfile.exists():
        candidates = [psutil.Process(int(pidfile.read_text()))]
    else:  # A-REX gives up root first, and then may not write its pid file in /run.
        everyone = psutil.process_iter(["username"])
        candidates = [process for process in everyone if process.info["username"] == user]
    # ARC 6's web service is an arched too, but never has the batch scripts' settings.
    archeds = (process for process in candidates if process.name() == "arched")
    return max(archeds, key=lambda process: "CONFIG_perflogdir" in process.environ())


def _other_directory(config: Config, directory: str | None) -> Silence | None:
    directory = directory or str(DEFAULT_DIRECTORY)
    if os.path.realpath(directory) == os.path.realpath(config.directory):
        return None
    return Silence(
        f"it writes to {directory}, and {config.directory} is what is published",
        "give perflogdir one value, and restart A-REX",
    )


def _not_writable(directory: Path, uid: int) -> Silence | None:
    """Check that A-REX owns the directory: it drops records in silence if it cannot write."""
    try:
        owner = directory.stat().st_uid
    except OSError as error:
        return Silence(describe(error), "run systemdata once, which makes the directory")
    if uid in (0, owner):
        return None
    return Silence(
        f"A-REX runs as uid {uid}, and {directory} belongs to uid {owner}",
        "give the directory and its files to A-REX's user",
    )
