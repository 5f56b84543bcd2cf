"""Where this installation keeps its commands and files, and whom they run as."""

from __future__ import annotations

import importlib.util
import os
import pwd
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from perflog.internal.cli.program import warn
from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError, UsageError

SYSTEM_ARCCONF = "/etc/arc.conf"
STORE_NEEDED = (
    "no message is sent until the store's package is on this host; install arc-perflog-store, "
    "or with pip the `store` extra"
)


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


def run_as(owner: pwd.struct_passwd, words: list[str], **options: Any) -> tuple[int, str]:
    """Run a command with the schedule's permissions, and return its exit status and output."""
    options.update(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, cwd="/")
    if owner.pw_uid and not os.geteuid():
        groups = os.getgrouplist(owner.pw_name, owner.pw_gid)
        options.update(user=owner.pw_uid, group=owner.pw_gid, extra_groups=groups)
    environment = {name: value for name, value in os.environ.items() if name != "PERFLOG_DIR"}
    try:
        result = subprocess.run(words, env=environment, **options)
    except OSError as error:
        warn(f"{owner.pw_name} cannot run {words[0]}: {error.strerror}")
        return 1, ""
    return result.returncode, os.fsdecode(result.stdout)


def has_store() -> bool:
    """The store's code is in every wheel, but its libraries come only with the `store` extra."""
    if program("perfstore") == ["/usr/bin/perfstore"]:
        return os.path.exists("/usr/bin/perfstore")
    return bool(importlib.util.find_spec("duckdb"))


def _script_directories() -> list[str]:
    return [os.path.dirname(os.path.abspath(sys.argv[0])), sysconfig.get_path("scripts")]
