"""Where this installation keeps its commands and files, and whom they run as."""

from __future__ import annotations

import os
import pwd
import sys
import sysconfig
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, UsageError

SYSTEM_ARCCONF = "/etc/arc.conf"


def program(name: str) -> list[str]:
    """One of this installation's commands, whatever is on the PATH."""
    if name == "perfstore":  # Its package may be installed later.
        *start, last = program("perforator")
        return [*start, last.removesuffix("perforator") + name]
    for directory in _script_directories():
        script = os.path.join(directory, name)
        if os.path.isfile(script) and os.access(script, os.X_OK):
            return [script]
    return [sys.executable, "-m", name]


def command(name: str, config: Config, *arguments: str) -> list[str]:
    """A command line for cron or systemd, which know nothing of this shell's $ARC_CONFIG."""
    path = os.path.abspath(config.path or SYSTEM_ARCCONF)
    words = [*program(name), *arguments, *([] if path == SYSTEM_ARCCONF else ["--config", path])]
    if not all(word.isprintable() for word in words):
        raise UsageError("a path has a control character in it; rename it")
    return words


def scheduled(config: Config) -> tuple[list[str], list[str], list[str]]:
    """The commands that sample, publish, and refresh the local store."""
    sample, publish = (command(name, config) for name in ("systemdata", "perforator"))
    return sample, publish, command("perfstore", config, "refresh")


def shipped(name: str) -> Path:
    """One of this installation's files in etc/."""
    checkout = Path(__file__).parents[2]
    prefixes = [*map(os.path.dirname, _script_directories()), sysconfig.get_path("data")]
    for home in (checkout, *(Path(prefix, "share/arc-perflog") for prefix in prefixes)):
        if (home / "etc" / name).exists():
            return home / "etc" / name
    raise PerflogError(f"share/arc-perflog/etc/{name} is missing; install arc-perflog again")


def owner_of(directory: Path) -> pwd.struct_passwd:
    """The user who may publish from `directory`. For a missing directory, that is root."""
    uid = directory.stat().st_uid if os.path.exists(directory) else 0
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        raise UsageError(f"{directory} belongs to uid {uid}, who has no name; chown it") from None


def _script_directories() -> list[str]:
    return [os.path.dirname(os.path.abspath(sys.argv[0])), sysconfig.get_path("scripts")]
