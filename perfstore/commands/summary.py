"""`perfstore summary`."""

from __future__ import annotations

from datetime import datetime, timedelta

import click

from perflog.internal.cli.options import by_option, format_option, step_option
from perflog.internal.cli.output import print_lines, row_lines
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.commands._warnings import tell_of_no_match


@click.command("summary")
@source_options
@selection_options
@by_option
@step_option
@click.option(
    "--approximate",
    is_flag=True,
    help="Read the roll-ups: far quicker, with percentiles within 2 %, over whole 5 minutes.",
)
@format_option
def command(
    source: Source,
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    timezone: str | None,
    by: tuple[str, ...],
    step: timedelta | None,
    approximate: bool,
    format: str,
) -> None:
    """Print counts, sums and percentiles for each group of records.

    \b
    Example:
      perfstore summary --url https://store.example.org:8443 --since yesterday \\
        --where 'metric = lrmscalltiming' --by host,lrms --step 1h
    """
    with source.reader() as reader:
        rows = reader.summary(
            where, since=since, until=until, by=by, step=step, approximate=approximate
        )
    if not print_lines(row_lines(rows, format)):
        tell_of_no_match(where)
