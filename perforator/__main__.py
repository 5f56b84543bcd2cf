"""The `perforator` command."""

from __future__ import annotations

import gc
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perflog.internal.cli.program import (
    ProgramGroup,
    config_option,
    configuration,
    printable,
    say,
    version_option,
    warn,
)
from perflog.internal.cli.progress import ProgressLine
from perflog.internal.config.load import Config
from perflog.internal.records.units import readable
from perflog.internal.words import plural

if TYPE_CHECKING:
    from perforator.outcome import Outcome


@click.group(
    "perforator", cls=ProgramGroup, package="perforator.commands", invoke_without_command=True
)
@config_option
@click.option("--dry-run", is_flag=True, help="Say what would be published, and change nothing.")
@click.option(
    "--take-old-logs",
    is_flag=True,
    help="Also publish and prune the logs that were there before reporting was on.",
)
@version_option
@click.pass_context
def main(
    context: click.Context, config_path: Path | None, dry_run: bool, take_old_logs: bool
) -> None:
    """Rotate this host's perflog files, and publish them to the store at perflog_url.

    Exit status: 0 done or switched off, 1 needs a person, 2 bad usage or configuration,
    75 try again later. Whatever was not published stays in the spool for the next run.

    \b
    Example:
      perforator enable --url https://perfstore.example.org:8443
      perforator --dry-run
      perforator
    """
    if context.invoked_subcommand:
        if dry_run or take_old_logs:
            option = "--dry-run" if dry_run else "--take-old-logs"
            raise click.UsageError(f"{option} does not go with a subcommand")
        context.default_map = {context.invoked_subcommand: {"config_path": config_path}}
        return
    config = configuration(config_path, local=False)
    if not config.enabled:
        tell = click.echo if dry_run else say
        tell("Switched off: enable_perflog_reporting is not yes, so nothing is published.")
    elif dry_run:
        _rehearse(config, take_old_logs)
    else:
        context.exit(_publish(config, take_old_logs))


def _publish(config: Config, take_old_logs: bool) -> int:
    from perforator.publish import publish

    def show(outcome: Outcome) -> None:
        if outcome.segments:
            line.show(f"Publishing: {_amount(outcome)}")

    with closing(ProgressLine()) as line:
        outcome = publish(config, take_old_logs=take_old_logs, report=show)
    gc.freeze()  # Collecting the imported modules at exit takes a tenth of an ordinary run's CPU.
    warn(*outcome.problems, *outcome.notices)
    if outcome.segments:
        rejected = f"; it rejected {outcome.rejected:,} lines" if outcome.rejected else ""
        say(f"Published {_amount(outcome)} to {config.url}{rejected}.")
    if outcome.error:
        warn(f"{outcome.error}; the data stays in the spool")
    elif not config.url:
        say("Rotated and pruned. There is no perflog_url, so nothing is published.")
    elif not outcome.segments:
        say("Nothing new to publish.")
    return outcome.exit_status


def _amount(outcome: Outcome) -> str:
    return f"{plural(outcome.records, 'record')} ({readable(outcome.size, 'B')})"


def _rehearse(config: Config, take_old_logs: bool) -> None:
    from perflog.internal.files.directory import group_id
    from perforator.backlog import Waiting, backlog
    from perforator.old_logs import old_logs
    from perforator.spool import Spool
    from perforator.strays import strays

    group_id(config)
    Spool(config.directory).verify()
    problems: list[str] = []
    waiting = backlog(config, time.time(), problems)
    taken = old_logs(config) if take_old_logs else {}
    waiting[:0] = (Waiting(path, status.st_size, status.st_mtime) for path, status in taken.items())
    left = (each for each in strays(config) if each.path not in taken)
    warn(*problems, *(f"not published: {each.path}: {each.reason}" for each in left))
    for item in waiting:
        click.echo(printable(f"{readable(item.size, 'B'):>10}  {item.path}"))
    total = readable(sum(item.size for item in waiting), "B")
    if not waiting:
        click.echo("Nothing to publish.")
    elif config.url:
        click.echo(printable(f"Would publish {total} to {config.url}."))
    else:
        click.echo(f"Would keep {total} in the spool, as there is no perflog_url to publish to.")


if __name__ == "__main__":
    main()
