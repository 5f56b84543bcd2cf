"""`perforator setup`"""

from __future__ import annotations

import os
import pwd
import sys
import sysconfig
import zlib
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration
from perflog.internal.errors import UsageError
from perforator import schedules


@click.command("setup")
@click.argument("scheduler", type=click.Choice(["cron", "systemd", "helper"]))
@config_option
def command(scheduler: str, config_path: Path | None) -> None:
    """Print the configuration that samples every 5 minutes and publishes every 15.

    cron gives a file for /etc/cron.d. systemd gives four units, each under a comment with its
    path. helper gives the line for arc.conf with which A-REX runs `perforator agent`.
    Use one of the three. Nothing is installed.

    \b
    Example:
      perforator setup cron > /etc/cron.d/arc-perflog
    """
    config = configuration(config_path, local=False)
    # cron and systemd know nothing of this shell's directory or of its $ARC_CONFIG.
    path = os.path.abspath(config.path or "/etc/arc.conf")
    options = [] if path == "/etc/arc.conf" else ["--config", path]
    sample, publish = ([*_program(name), *options] for name in ("systemdata", "perforator"))
    if not all(word.isprintable() for word in publish):
        raise UsageError("a path has a control character in it; rename it")
    user = _owner(config.directory)
    if scheduler == "cron":
        text = schedules.cron(sample, publish, user, zlib.crc32(config.hostname.encode()))
    elif scheduler == "systemd":
        units = schedules.systemd_units(sample, publish, user)
        text = "\n".join(f"# /etc/systemd/system/{name}\n{unit}" for name, unit in units.items())
    else:
        text = schedules.helper(_program("perforator"), path if config_path else None)
    click.echo(text, nl=False)


def _program(name: str) -> list[str]:
    """The command of this installation, whatever is on the PATH."""
    for directory in (os.path.dirname(sys.argv[0]), sysconfig.get_path("scripts")):
        script = os.path.abspath(os.path.join(directory, name))
        if os.path.isfile(script) and os.access(script, os.X_OK):
            return [script]
    return [sys.executable, "-m", name]


def _owner(directory: Path) -> str:
    """Only the directory's owner may publish from it."""
    try:
        return pwd.getpwuid(directory.stat().st_uid).pw_name
    except (OSError, KeyError):
        return "root"
