"""`perfstore records`."""

from __future__ import annotations

from typing import Any

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, record_lines
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.commands._warnings import tell_of_no_match


@click.command("records")
@source_options
@selection_options
@format_option
def command(source: Source, timezone: str | None, format: str, **asked: Any) -> None:
    """Print every record that matches, in order of time.

    \b
    Example:
      perfstore records --url https://store.example.org:8443 --since 2h --where 'value > 1s'
    """
    with source.reader() as reader:
        records = reader.records(**asked)
        if not print_lines(record_lines(records, format)):
            tell_of_no_match(asked["where"])
