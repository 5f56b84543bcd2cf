"""`perforator setup`"""

from __future__ import annotations

import os
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration
from perforator import schedules
from perforator.enabling import installation


@click.command("setup")
@click.argument("scheduler", type=click.Choice(["cron", "systemd", "helper"]))
@config_option
def command(scheduler: str, config_path: Path | None) -> None:
    """Print the configuration that samples every 5 minutes and publishes every 15.

    cron gives a file for /etc/cron.d. systemd gives six units, each under a comment with its
    path. helper gives the line for arc.conf with which A-REX runs `perforator agent`.
    Use one of the three. Nothing is installed: `perforator enable` does that.

    \b
    Example:
      perforator setup cron > /etc/cron.d/arc-perflog
    """
    config = configuration(config_path, local=False)
    commands = installation.scheduled(config)
    user = installation.owner_of(config.directory).pw_name
    if scheduler == "cron":
        text = schedules.cron(*commands, user, schedules.minute_of(config.hostname))
    elif scheduler == "systemd":
        units = schedules.systemd_units(*commands, user)
        text = "\n".join(f"# /etc/systemd/system/{name}\n{unit}" for name, unit in units.items())
    else:
        named = os.path.abspath(config_path) if config_path else None
        text = schedules.helper(installation.program("perforator"), named)
    click.echo(text, nl=False)
