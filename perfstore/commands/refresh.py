"""`perfstore refresh`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration
from perflog.internal.errors import PerflogError
from perfstore.commands._extras import require_store
from perfstore.commands._local import filled_copy
from perfstore.commands._signals import cleaning_up_on_signals


@click.command("refresh")
@config_option
def command(config_path: Path | None) -> None:
    """Take this host's new records into its local store, so that --local answers at once.

    cron or a systemd timer runs it every 15 minutes. It silently does nothing while reporting is
    switched off, or if the store's libraries are missing and it has no terminal.

    \b
    Example:
      perfstore refresh
    """
    config = configuration(config_path)
    try:
        require_store()
    except PerflogError:
        if os.isatty(2):
            raise
        return
    if config.enabled and config.directory.exists():
        # `perforator status` reports a damaged file. A word from here would be mailed every run.
        with cleaning_up_on_signals(), filled_copy(config, lambda _: None) as copy:
            from perfstore.incidents.service import Incidents

            with Incidents(copy.store) as incidents:
                incidents.catch_up()
