"""`perfstore explain`."""

from __future__ import annotations

from typing import Any

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import printable, warn
from perflog.internal.query.summary import Row
from perflog.internal.records.units import readable
from perflog.internal.times import find_zone
from perflog.internal.words import sentence
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.findings import Finding
from perfstore.findings.paragraphs import paragraphs
from perfstore.query.releases.sentences import describe


@click.command("explain")
@source_options
@click.option("--host", metavar="NAME", help="Rank what slowed on this host.")
@click.option("--metric", metavar="NAME", help="With no --host, compare its hosts and releases.")
@selection_options
@format_option
def command(
    source: Source, host: str | None, timezone: str | None, format: str, **asked: Any
) -> None:
    """Say which timings slowed on a host, since when, and which host samples moved with them.

    The period is the last day by default, and is held against what is usual for the host. This
    shows correlation, not cause. 'perfstore findings' also tells what stopped or began to fail.

    \b
    Example:
      perfstore explain --host ce1.example.org --since 6h
      perfstore explain --metric SCAN-JOBS --since 7d
    """
    with source.reader() as reader:
        rows = reader.explain(host, **asked)
    if format != "table":
        print_lines(row_lines(rows, format))
        warn(*rows.doubts())
    elif host:
        told = paragraphs(map(Finding.from_row, rows), find_zone(timezone))
        lines = [*told, *map(sentence, rows.doubts())]
        well = f"Nothing on {host} was slower than is usual for it, as far as its records show."
        print_lines(printable(line) + "\n" for line in lines or [well])
    elif not rows:
        click.echo("No records of that metric lie in the period.")
    else:
        print_lines(row_lines((_compared(row) for row in rows if row["host"]), format))
        changes = [change for row in rows for change in row.get("changes", ())]
        print_lines(f"\n{printable(describe(change))}\n" for change in changes)


def _compared(row: Row) -> Row:
    return {
        "host": row["host"],
        "version": row["version"] or "unknown",
        "count": row["count"],
        **{name: readable(row[name], row["unit"]) for name in ("p50", "p95")},
        "against the median host": row["ratio"] and f"x {readable(row['ratio'], 'count')}",
    }
