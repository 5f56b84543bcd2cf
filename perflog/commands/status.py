"""`perflog status`."""

from __future__ import annotations

import os
import stat
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration, printable, warn
from perflog.internal.config.load import Config
from perflog.internal.errors import describe
from perflog.internal.files.directory import (
    GROUP_FILES,
    SUFFIX,
    UnsafePathError,
    check_regular,
    group_id,
    opened_directory,
    read_version,
)
from perflog.internal.records.units import readable


@click.command("status")
@config_option
def command(config_path: Path | None) -> None:
    """Show which configuration is in force, the switch, and the directory.

    Exits with 1 if reporting is on but this user's records would be lost. Changes nothing.

    \b
    Example:
      perflog status --config /etc/arc.conf
    """
    config = configuration(config_path)
    state, files, problems = _inspect(config)
    rows = [
        ("Configuration", str(config.path or "none found")),
        ("Reporting", _switch(config)),
        ("Directory", f"{config.directory} ({state})"),
        ("Host", config.hostname),
        ("Version", read_version(config.directory) or "unknown until systemdata finds ARC"),
    ]
    if config.group:
        rows.append(("Group", f"{config.group} (id {group_id(config)})"))
    if os.environ.get("PERFLOG_STATSD"):
        rows.append(("statsd", os.environ["PERFLOG_STATSD"]))
    for label, text in (*rows, *(("File", file) for file in files)):
        click.echo(f"{label:<14} {printable(text)}")
    if config.enabled and problems:
        warn(*problems)
        raise SystemExit(1)


def _switch(config: Config) -> str:
    if config.local:
        return "on, by $PERFLOG_DIR; nothing is published"
    if config.enabled:
        return "on"
    return "switched off; set enable_perflog_reporting = yes in [custom:perflog], or $PERFLOG_DIR"


def _inspect(config: Config) -> tuple[str, list[str], list[str]]:
    """The directory's state, its files, and whatever would stop this user from writing."""
    path = config.directory
    if not os.path.lexists(path):
        parent = next(parent for parent in path.parents if os.path.lexists(parent))
        if parent.is_dir() and os.access(parent, os.W_OK | os.X_OK):
            return "the first record creates it", [], []
        return "missing", [], [f"{path}: cannot be created by this user, in {parent}"]
    files, problems = [], []
    try:
        with opened_directory(path) as directory:
            status = os.fstat(directory)
            for name in sorted(name for name in os.listdir(directory) if name.endswith(SUFFIX)):
                try:
                    file = os.lstat(name, dir_fd=directory)
                    check_regular(path / name, file)
                    files.append(f"{name}, {readable(file.st_size, 'B')}")
                except UnsafePathError as error:
                    problems.append(describe(error))
                except FileNotFoundError:  # Rotated just now.
                    continue
    except OSError as error:
        return "unusable", [], [describe(error)]
    if not any(os.access(path / name, os.W_OK) for name in (".", *GROUP_FILES)):
        problems.append(
            f"{path}: not writable by this user; log as its owner, or see perflog_group"
        )
    elif not os.statvfs(path).f_bavail:
        problems.append(f"{path}: the file system is full; free some space")
    return f"mode {stat.S_IMODE(status.st_mode):04o}, owner {status.st_uid}", files, problems
