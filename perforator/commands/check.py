"""`perforator check`"""

from __future__ import annotations

from pathlib import Path

import click

from perflog.internal.cli.program import config_option, printable
from perflog.internal.config.load import read_config
from perflog.internal.errors import PerflogError, TryLaterError, UsageError


@click.command("check")
@click.option("--send-test", is_flag=True, help="Send a test to those who are told of incidents.")
@config_option
@click.pass_context
def command(context: click.Context, send_test: bool, config_path: Path | None) -> None:
    """Check all that publishing needs, and give the remedy for each fault.

    It goes through the configuration, the directory, the schedule, the certificate and its key,
    the CA directory, the clock, a connection to the store, and which of ARC's writers are silent.
    It also looks afresh at A-REX, its web service, the disks, memory and CRLs, as the store judges
    them, and at the way by which messages go. It changes nothing. The exit status is only about
    publishing: 'perforator status' is the one to fail on a critical vital sign.

    \b
    Example:
      perforator check --config /etc/arc.conf
    """
    from perforator.checks.run import run_checks

    statuses = set()
    for check in run_checks(read_config(config_path, local=False), send_test=send_test):
        click.echo(printable(f"{check.verdict:<8} {check.topic:<14} {check.text}"))
        statuses.add(check.exit_status)
    for kind in (UsageError, PerflogError, TryLaterError):
        if kind.exit_status in statuses:
            context.exit(kind.exit_status)
