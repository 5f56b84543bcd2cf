"""`perfstore releases`."""

from __future__ import annotations

from typing import Any

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.query.summary import Row
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.query.releases import sentences


@click.command("releases")
@source_options
@selection_options
@format_option
def command(source: Source, timezone: str | None, format: str, **asked: Any) -> None:
    """Say which timings each change of ARC's version made slower or quicker, the largest first.

    Each host is held against itself, before and after its change, at like hours and like load. The
    ratio is after over before, and has a 95 % interval once five hosts have made the change. The
    period is the last 90 days by default.

    \b
    Example:
      perfstore releases
      perfstore releases --where 'command = squeue' --since 30d
    """
    with source.reader() as reader:
        rows = reader.releases(**asked)
    print_lines(row_lines(map(_for_people, rows) if format == "table" else rows, format))


def _for_people(row: Row) -> Row:
    return {
        **{name: row[name] for name in ("from", "to", "system", "metric", "hosts")},
        "ratio": sentences.factor(row["ratio"]),
        "95 % interval": sentences.interval(row) or None,
        "result": sentences.outcome(row),
        "timing": sentences.timing(row),
    }
