"""Which parts of ARC are not being timed on this host, and why."""

from __future__ import annotations

import grp
import os
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perflog.internal.config.fields import DEFAULT_DIRECTORY
from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from systemdata.controldir import heartbeat_age
from systemdata.probes import jobusers
from systemdata.running_arex import (
    STALL_SECONDS,
    RunningArex,
    find_arex,
    staging_writes,
    wakeup_period,
)

#: A-REX's start script reads the first of these that exists.
START_FILES = ("etc/sysconfig/arc-arex", "etc/default/arc-arex")

_SCRIPTS = ("batch system scanner", "job submission")
#: The functions below list their silences in this order.
_NAMES = ("A-REX", "data staging", *_SCRIPTS, "information system")
_UNTIMED_BACK_ENDS = ("boinc", "fork", "slurmpy")
# Where `etc/arc-arex.sh` notes, in A-REX's copy of arc.conf, what it was told to do.
_HOOK_BLOCK = "custom:perflog-origin"
_READ_THE_LOG = "read A-REX's log, and restart A-REX if it hangs"


class Silence(NamedTuple):
    """Why a writer writes nothing."""

    cause: str
    #: What the administrator can do, or `None` if it cannot be timed or was switched off by choice.
    remedy: str | None = None
    #: Whether A-REX runs with older settings than the host's, so that a restart is the remedy.
    needs_restart: bool = False


def arc_writers(config: Config) -> dict[str, Silence | None]:
    """Each part of ARC that writes records, by itself or through a hook, with `None` if it does.

    This goes by the running A-REX, whose settings may be older than arc.conf's.
    """
    if config.controldir is None:
        return {}
    silences = _since_arc6(config) if "arex" in config.arc.blocks else _in_arc5(config)
    writers = dict(zip(_NAMES, silences))
    if config.lrms in _UNTIMED_BACK_ENDS:
        untimed = Silence(f"ARC's {config.lrms} back end has no timers")
        writers.update(dict.fromkeys(_SCRIPTS, untimed))
    return writers


def _since_arc6(config: Config) -> list[Silence | None]:
    try:
        arex = find_arex(config)
        if arex is not None:
            return _of_running(config, arex)
        silence = Silence("A-REX is not running", "start A-REX")
    except PermissionError:
        silence = Silence("cannot tell how A-REX was started", "run this as root")
    except OSError as error:
        silence = Silence(f"cannot tell how A-REX was started: {describe(error)}", "restart A-REX")
    return [silence] * len(_NAMES)


def _of_running(config: Config, arex: RunningArex) -> list[Silence | None]:
    if shared := _shared_silence(config, arex):
        return [shared] * len(_NAMES)
    service, staging = _stalls(config, arex)
    is_hooked = re.search(r"(?m)^_perflog_lrms='\w", arex.hook("scan_common.sh"))
    scripts = None if is_hooked else _unhooked(arex, "PERFLOG_BATCH_SCRIPTS")
    provider = None if arex.hook("CEinfo.pl") else _unhooked(arex, "PERFLOG_INFOSYS")
    # A-REX starts the scripts and the provider, so they stop when it does.
    submission = scripts or service or _closed_channel(config, arex)
    return [service, staging, scripts or service, submission, provider or service]


def _shared_silence(config: Config, arex: RunningArex) -> Silence | None:
    if not arex.settings.blocks.get("common/perflog"):
        if not config.enabled:
            return Silence("reporting is switched off", "set enable_perflog_reporting = yes")
        if _is_hook_in_start_script():
            cause = "A-REX was started before reporting was on"
            return Silence(cause, "restart A-REX when it suits you", needs_restart=True)
        remedy = "run `perforator enable`, which adds that, and restart A-REX"
        return Silence("A-REX's start script does not read arc-arex.sh", remedy, needs_restart=True)
    if not (arex.location / "share/arc").is_dir():
        return Silence(f"{arex.location} is gone, so A-REX can submit no job", "restart A-REX")
    if arex.is_suspended:
        return Silence("A-REX's process is suspended", "send it SIGCONT, or restart A-REX")
    directory = arex.settings.value("perflogdir", "common/perflog")
    return _other_directory(config, directory) or _not_writable(config.directory, arex.uid)


def _is_hook_in_start_script() -> bool:
    for path in START_FILES:
        with suppress(FileNotFoundError):
            return bool(re.search(rb"(?m)^[^#\n]*/arc-arex\.sh", Path("/", path).read_bytes()))
    return False


def _stalls(config: Config, arex: RunningArex) -> tuple[Silence | None, Silence | None]:
    """Whether A-REX's main loop and its data staging, which are two threads, have stopped."""
    staging = None
    if not staging_writes(config.directory):
        cause = f"{config.directory}/data.perflog has had no line from it for {STALL_SECONDS} s"
        staging = Silence(cause, f"check that the disk has room, {_READ_THE_LOG}")
    # An idle main loop sleeps for its wakeupperiod, unless the whole process is in doubt.
    limit = STALL_SECONDS + (0 if staging else 2 * wakeup_period(arex.settings))
    age = heartbeat_age(config.controldir) if config.controldir else None
    if age is None:
        return staging, staging
    if age > limit:
        return Silence(f"A-REX's last heartbeat was {age:.0f} s ago", _READ_THE_LOG), staging
    return None, staging


def _unhooked(arex: RunningArex, switch: str) -> Silence:
    setting = arex.settings.value(switch.lower(), _HOOK_BLOCK)
    if setting == "no":
        return Silence(f"A-REX was started with {switch}=no")
    if setting is None:
        cause = "A-REX was started with an earlier release's hook, which has none for this"
        return Silence(cause, "restart A-REX", needs_restart=True)
    remedy = "mend what A-REX's start script printed after `arc-perflog:`, and restart A-REX"
    return Silence("its hook could not be installed when A-REX started", remedy)


def _closed_channel(config: Config, arex: RunningArex) -> Silence | None:
    if arex.holds(jobusers.channel_of(config) / "pipe"):
        return None
    return Silence("the job users' channel is closed", "restart A-REX")


def _in_arc5(config: Config) -> list[Silence | None]:
    service, staging, scripts = _switches_in_arc5(config)
    provider = Silence("the information provider is timed only in ARC 6 and 7")
    return [service, staging, scripts, scripts or _shut_out_users(config), provider]


def _shut_out_users(config: Config) -> Silence | None:
    """A-REX runs a submit script as the job's user, without that user's supplementary groups."""
    try:
        group = grp.getgrnam(config.group or "")
        if all(pwd.getpwnam(name).pw_gid == group.gr_gid for name in group.gr_mem):
            return None
    except KeyError:
        pass
    return Silence(
        "submit scripts run as the job's user, who may not write to the perflog directory",
        "set perflog_group to the job users' primary group",
    )


def _switches_in_arc5(config: Config) -> tuple[Silence | None, Silence | None, Silence | None]:
    switch = config.arc.value("enable_perflog_reporting", "common")
    directory = config.arc.value("perflogdir", "common")
    off = Silence(
        "ARC 5 reads its switch from [common] alone",
        'set enable_perflog_reporting="yes" in [common], and restart A-REX',
    )
    service = _other_directory(config, directory) if switch in ("yes", "expert-debug-on") else off
    staging = service if switch == "yes" else off
    if switch == "expert-debug-on":
        return service, staging, service
    unsafe = "it needs expert-debug-on, with which ARC 5 lets every user write to the directory"
    return service, staging, Silence(unsafe)


def _other_directory(config: Config, directory: str | None) -> Silence | None:
    directory = directory or str(DEFAULT_DIRECTORY)
    if os.path.realpath(directory) == os.path.realpath(config.directory):
        return None
    return Silence(
        f"it writes to {directory}, and {config.directory} is what is published",
        "give perflogdir one value, and restart A-REX",
        needs_restart=True,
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
