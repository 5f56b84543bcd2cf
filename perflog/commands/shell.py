"""`perflog shell`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from perflog.commands._arguments import subsystem_option
from perflog.internal.cli.program import config_option, configuration
from perflog.internal.config.load import Config, read_config
from perflog.internal.errors import PerflogError
from perflog.internal.hooks.shell import shell_functions


@click.command("shell")
@subsystem_option
@config_option
def command(subsystem: str | None, config_path: Path | None) -> None:
    """Print functions that log from a shell script, for eval.

    In bash 5 they start no process; dash and older versions of bash call date. They keep the exit
    status, are safe under set -eu, and log nothing while reporting is off.

    \b
      perflog_time SYSTEM METRIC [KEY=VALUE]... -- COMMAND [ARG]...
      perflog_start SPAN
      perflog_stop SPAN SYSTEM METRIC [KEY=VALUE]...
      perflog_log SYSTEM METRIC VALUE [KEY=VALUE]...

    \b
    Example:
      eval "$(perflog shell --subsystem scan-slurm-job)"
      perflog_time backends lrmscalltiming lrms=slurm command=squeue -- squeue -a
    """
    try:
        _print(configuration(config_path), subsystem)
    except (PerflogError, OSError):
        # The script calls the functions whatever happened here, and perflog_time runs its commands.
        _print(replace(read_config(config_path), enabled=False), subsystem)
        raise


def _print(config: Config, subsystem: str | None) -> None:
    sys.stdout.buffer.write(os.fsencode(shell_functions(config, subsystem)))
    sys.stdout.buffer.flush()
