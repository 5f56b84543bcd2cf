"""`perfstore records`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import datetime

import click

from perflog.internal.cli.options import (
    format_option,
)
from perflog.internal.cli.output import print_lines, record_lines
from perflog.internal.records.record import Record
from perfstore.commands._options import Source, selection, selection_options, source_options
from perfstore.commands._warnings import tell_of_no_match


@click.command("records")
@source_options
@selection_options
@format_option
def command(
    source: Source,
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    timezone: str | None,
    format: str,
) -> None:
    """Print every record that matches, in order of time.

    \b
    Example:
      perfstore records --url https://store.example.org:8443 --since 2h --where 'value > 1s'
    """
    with ExitStack() as stack:
        records: Iterable[Record]
        if source.data:
            store = stack.enter_context(source.store(since=since))
            records = stack.enter_context(closing(store.records(selection(where, since, until))))
        else:
            records = stack.enter_context(source.client()).records(where, since=since, until=until)
        if not print_lines(record_lines(records, format)):
            tell_of_no_match(where)
