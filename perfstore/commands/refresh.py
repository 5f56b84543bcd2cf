"""`perfstore refresh`."""

from __future__ import annotations

import os
from contextlib import nullcontext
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
    """Take this host's new records into its local store, and tell of its incidents.

    cron or a systemd timer runs it every 15 minutes, so that --local answers at once. Messages go
    to perflog_mail and perflog_notify in arc.conf. It silently does nothing while reporting is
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
    if not (config.enabled and config.directory.exists()):
        return
    from perfstore.incidents.service import Incidents
    from perfstore.notifying.local import watched_run

    watch = watched_run(config) if config.mail or config.notify else nullcontext(None)
    # `perforator status` reports a damaged file. A word from here would be mailed every run.
    with (
        cleaning_up_on_signals(),
        watch as tell,
        filled_copy(config, lambda _: None) as copy,
        Incidents(copy.store) as incidents,
    ):
        incidents.catch_up()
        if tell:
            tell(incidents)
