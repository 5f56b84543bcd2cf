from __future__ import annotations

from datetime import timedelta
from typing import Any

import click

from perflog.commands._sources import Sources, files_argument
from perflog.internal.cli.options import (
    by_option,
    format_option,
    since_option,
    step_option,
    timezone_option,
    until_option,
    where_option,
)
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import config_option
from perflog.internal.query.summary import summarise


@click.command("summary")
@files_argument
@where_option
@since_option
@until_option
@by_option
@step_option
@timezone_option
@format_option
@config_option
def command(by: tuple[str, ...], step: timedelta | None, format: str, **asked: Any) -> None:
    """Print counts, sums and percentiles of records.

    With no FILE, read all of this host's, rotated and spooled ones included. A FILE may be plain,
    gzip or zstd, a directory, or - for standard input. Different units are never added up. The exit
    status is 1 if any data had to be skipped.

    \b
    Example:
      perflog summary --where 'metric = lrmscalltiming' --by command --step 1h
    """
    sources = Sources(**asked)
    print_lines(row_lines(summarise(sources.records(progress=True), by, step), format))
    sources.conclude()
