"""`perfstore local`."""

from __future__ import annotations

import logging
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration, printable, warn
from perfstore.commands._local import filled_copy, history, why_empty_copy
from perfstore.commands._signals import cleaning_up_on_signals


@click.command("local")
@config_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The port on 127.0.0.1. Default: a free one.",
)
def command(config_path: Path | None, port: int) -> None:
    """Serve the dashboard over this host's own files, with no store and no certificate.

    It listens on 127.0.0.1 alone, and prints a URL with a token that lasts until it ends. From
    another machine, forward the port with ssh -L. The files are only read, published or not, and
    new records show as they are written.

    \b
    Example:
      perfstore local --port 8080
    """
    config = configuration(config_path)
    with cleaning_up_on_signals(), filled_copy(config, warn) as copy:
        from perfstore.server.local import run
        from perfstore.server.logs import log_to_stderr

        notice = history(config, copy)
        if copy.is_empty():
            warn(why_empty_copy(config, copy))

        def announce(url: str) -> None:
            click.echo(printable(notice), err=True)
            click.echo(f"The dashboard is at {url} until you press Ctrl-C.")

        log_to_stderr(logging.WARNING)
        run(copy, port, notice, announce)
