"""What the four commands share: finding subcommands, common options, and reporting errors."""

from __future__ import annotations

import importlib
import io
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from perflog.internal.config.load import Config, load_config
from perflog.internal.errors import PerflogError, describe
from perflog.internal.version import __version__

version_option = click.version_option(__version__, message="%(prog)s (arc-perflog) %(version)s")

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path, readable=False),  # Our loader has the clearer error.
    metavar="FILE",
    help="The arc.conf to read. Default: $ARC_CONFIG, $ARC_LOCATION/etc/arc.conf or /etc/arc.conf.",
)


class Program(click.Command):
    """A top-level command: an expected error ends it with one line and its exit status."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("prog_name", self.name)
        for name, mode in (("stdin", "r"), ("stdout", "w")):
            if getattr(sys, name) is None:  # Closed by the daemon that started us.
                setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        try:
            return super().main(*args, **kwargs)
        except PerflogError as error:
            message, status = str(error), error.exit_status
        except OSError as error:
            message, status = describe(error), 1
        click.echo(f"{self.name}: {printable(message)}", err=True)
        sys.exit(status)


class ProgramGroup(Program, click.Group):
    """A program with a module in `package` for each subcommand, imported only when it runs."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(module.name.rstrip("_") for module in modules if module.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"{self._package}.{module}").command
        if not any(parameter.name == "version" for parameter in command.params):
            version_option(command)
        return command


def configuration(path: Path | None, *, local: bool = True) -> Config:
    """Load a command's configuration, and show the lines of it that could not be read."""
    config = load_config(path, local=local)
    warn(*config.arc.unreadable)
    return config


def say(message: str) -> None:
    """Tell a person at a terminal what was done. Under cron, success prints nothing."""
    if os.isatty(2):
        click.echo(printable(message), err=True)


def warn(*messages: str) -> None:
    """Report on standard error what the command carries on past, a line for each message."""
    context = click.get_current_context(silent=True)
    prefix = f"{context.find_root().info_name}: " if context else ""
    try:
        for message in messages:
            click.echo(prefix + printable(message), err=True)
    except OSError:  # A full disk or a closed pipe. Python would fail on it again at exit.
        sys.stderr = io.StringIO()


def printable(text: str) -> str:
    """Spell out control characters, so that others' text cannot drive a terminal or add a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
