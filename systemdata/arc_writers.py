"""Which of ARC's own perflog writers are silent on this host, and why."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from perflog.internal.config.arcconf import ArcConf, read_arcconf
from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from systemdata.probes import arcversion
from systemdata.sampler import Sampler

_DEFAULT_DIRECTORY = "/var/log/arc/perfdata"
_UNTIMED_BACK_ENDS = ("boinc", "fork", "slurmpy")
_SOURCE_HOOK = (
    "source share/arc-perflog/etc/arc-arex.sh from /etc/default/arc-arex or"
    " /etc/sysconfig/arc-arex, and restart A-REX"
)


class Silence(NamedTuple):
    """Why a writer writes nothing."""

    cause: str
    #: `None` where this version of ARC leaves no way.
    remedy: str | None = None


class ArcWriter(NamedTuple):
    """One part of ARC that can write records by itself."""

    name: str
    #: `None` while it is switched on.
    silence: Silence | None


def arc_writers(config: Config) -> list[ArcWriter]:
    """Judge by the A-REX that is running, which may be older than arc.conf. Empty without one."""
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
    infosys = Silence(
        "only ARC's perferator turns its profiles into lines, and from ARC 6.4 that does nothing"
    )
    return [
        ArcWriter("A-REX", service),
        ArcWriter("data staging", staging),
        ArcWriter("batch system scanner", scanner),
        ArcWriter("job submission", scripts),
        ArcWriter("information system", infosys),
    ]


def _version(config: Config) -> tuple[int, ...]:
    """Empty if it is not known."""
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
    service = _elsewhere(config, directory) if switch in ("yes", "expert-debug-on") else off
    staging = service if switch == "yes" else off
    if version and version < (5, 2, 2):
        return service, staging, staging
    if switch == "expert-debug-on":
        return service, staging, service
    unsafe = "it needs expert-debug-on, with which ARC 5 lets every user write to the directory"
    return service, staging, Silence(unsafe)


@dataclass(frozen=True)
class _Running:
    """A-REX as it was started."""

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
            return _elsewhere(config, directory) or _shut_out(config.directory, arex.uid)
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


def _find_arex(config: Config) -> _Running | Silence:
    pidfile = Path(config.arc.value("pidfile", "arex") or "/run/arched-arex.pid")
    try:
        process = _arex_process(config, pidfile)
        # The start script expands arc.conf into this file, and A-REX reads only that.
        settings = read_arcconf(pidfile.with_suffix(".cfg"))
        return _Running(settings, process.environ(), process.uids().effective)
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
    else:  # It gives up root before it writes the pid file, and then cannot.
        everyone = psutil.process_iter(["username"])
        candidates = [process for process in everyone if process.info["username"] == user]
    # ARC 6's web service is an arched too, but never has the batch scripts' settings.
    archeds = (process for process in candidates if process.name() == "arched")
    return max(archeds, key=lambda process: "CONFIG_perflogdir" in process.environ())


def _elsewhere(config: Config, directory: str | None) -> Silence | None:
    directory = directory or _DEFAULT_DIRECTORY
    if os.path.realpath(directory) == os.path.realpath(config.directory):
        return None
    return Silence(
        f"it writes to {directory}, and {config.directory} is what is published",
        "give perflogdir one value, and restart A-REX",
    )


def _shut_out(directory: Path, uid: int) -> Silence | None:
    """ARC drops a record without a word when it cannot open the file."""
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
