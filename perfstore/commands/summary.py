"""`perfstore summary`."""

from __future__ import annotations

from typing import Any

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
def command(source: Source, timezone: str | None, format: str, **asked: Any) -> None:
    """Print counts, sums and percentiles for each group of records.

    \b
    Example:
      perfstore summary --url https://store.example.org:8443 --since yesterday \\
        --where 'metric = lrmscalltiming' --by host,lrms --step 1h
    """
    with source.reader() as reader:
        rows = reader.summary(**asked)
    if not print_lines(row_lines(rows, format)):
        tell_of_no_match(asked["where"])
