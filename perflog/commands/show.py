from __future__ import annotations

from typing import Any

import click

from perflog.commands._sources import Sources, files_argument
from perflog.internal.cli.options import (
    format_option,
    since_option,
    timezone_option,
    until_option,
    where_option,
)
from perflog.internal.cli.output import print_lines, record_lines
from perflog.internal.cli.program import config_option
from perflog.internal.query.ordering import in_time_order


@click.command("show")
@files_argument
@where_option
@since_option
@until_option
@timezone_option
@format_option
@config_option
def command(files: tuple[str, ...], format: str, **asked: Any) -> None:
    """Print records, ours and ARC's own.

    With no FILE, print all of this host's in time order, rotated and spooled ones included. A FILE
    may be plain, gzip or zstd, a directory, or - for standard input. The exit status is 1 if any
    data had to be skipped.

    \b
    Example:
      perflog show --since 2h --where 'metric ~ "SCAN-*" and value > 250ms'
    """
    sources = Sources(files, **asked)
    records = sources.records(progress=not files)
    print_lines(record_lines(records if files else in_time_order(records), format))
    sources.conclude()
