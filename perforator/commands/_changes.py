"""What `enable` and `disable` share."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING

import click

from perflog.internal.cli.program import printable

if TYPE_CHECKING:
    from perforator.enabling.plan import Plan

dry_run_option = click.option("--dry-run", is_flag=True, help="Print each change, and make none.")


def carry_out(plan: Plan, *, dry_run: bool) -> None:
    """Make the changes, and then print them."""
    if not plan.changes:
        click.echo("Nothing to change.")
        return
    if not dry_run:
        for number in (signal.SIGTERM, signal.SIGHUP):  # Undo the changes, as for Ctrl-C.
            signal.signal(number, signal.default_int_handler)
        plan.carry_out()
    click.echo("Would make these changes:" if dry_run else "Made these changes:")
    for change in plan.changes:
        for line in change.describe():
            click.echo(printable(f"  {line.expandtabs()}"))


def tell(paragraph: str) -> None:
    click.echo(f"\n{printable(paragraph)}")
