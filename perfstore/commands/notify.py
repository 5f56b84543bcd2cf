"""`perfstore notify`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from perflog.internal.cli.program import config_option, configuration, printable
from perflog.internal.errors import PerflogError, UsageError
from perfstore.commands._extras import require_store


@click.command("notify")
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--test", is_flag=True, help="Send each receiver a test message.")
@config_option
@click.pass_context
def command(
    context: click.Context, file: Path | None, test: bool, config_path: Path | None
) -> None:
    """Check who is told of incidents, or send them a test.

    FILE has Apprise URLs, as for 'perfstore serve --notify'. Without it, the receivers are this
    host's perflog_mail and perflog_notify in arc.conf. The exit status is 1 if any of them fails.

    \b
    Example:
      perfstore notify --test /etc/perfstore/receivers
      perfstore notify --test
    """
    require_store()
    from perfstore.notifying.ledger import Ledger
    from perfstore.notifying.local import receivers_of
    from perfstore.notifying.message import trial
    from perfstore.notifying.notifier import key_of
    from perfstore.notifying.receivers import read_receivers

    if file:
        receivers, problem, host, accounts = read_receivers(file), None, os.uname().nodename, {}
    else:
        config = configuration(config_path)
        (receivers, problem), host = receivers_of(config), config.hostname
        accounts = Ledger(config.directory).state.accounts
    if not (receivers or problem):
        remedy = f"put a URL in {file}" if file else "run: perforator enable --mail ADDRESS"
        raise UsageError(f"no one is told of incidents; {remedy}")
    results = [("FAILED", str(problem))] if problem else []
    for each in receivers:
        try:
            found, account = each.check(), accounts.get(key_of(each))
            if test:
                each.send(trial(host))
                found = "a test was sent"
            elif account and account.failure:
                raise PerflogError(f"the last message was not delivered: {account.failure}")
            results.append(("ok", f"{each.name}: {found}"))
        except PerflogError as error:
            results.append(("FAILED", f"{each.name}: {error}"))
    for verdict, text in results:
        click.echo(printable(f"{verdict:<8} {text}"))
    context.exit(int(any(verdict != "ok" for verdict, _ in results)))
