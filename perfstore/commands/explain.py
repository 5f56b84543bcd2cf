"""`perfstore explain`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

import click

from perflog.internal.cli.options import (
    format_option,
)
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import printable, warn
from perflog.internal.query.summary import Row
from perflog.internal.records.units import readable
from perfstore.commands._options import Source, selection, selection_options, source_options


@click.command("explain")
@source_options
@click.option("--host", metavar="NAME", help="Rank what slowed on this host.")
@click.option("--metric", metavar="NAME", help="With no --host, compare its versions and hosts.")
@selection_options
@format_option
def command(
    source: Source,
    host: str | None,
    metric: str | None,
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    timezone: str | None,
    format: str,
) -> None:
    """Say which timings slowed on a host, and which host samples moved with them.

    The period is the last day by default, and is held against the one before it. This shows
    correlation, not cause.

    \b
    Example:
      perfstore explain --host ce1.example.org --since 6h
      perfstore explain --metric SCAN-JOBS --since 7d
    """
    if source.data:
        with source.store() as store:
            from perfstore.findings import explain

            rows = list(explain(store, selection(where, since, until), host, metric))
            known = store.hosts() if host and not rows else None
    else:
        with source.client() as client:
            rows = client.explain(host, metric=metric, where=where, since=since, until=until)
            known = client.hosts() if host and not rows else None
    if host and known is not None and host.lower() not in (each["host"] for each in known):
        warn(f"no host has uploaded under the name {host}; 'perfstore hosts' lists those that have")
    if format != "table":
        print_lines(row_lines(rows, format))
    elif host:
        print_lines(printable(line) + "\n" for line in _report(host, rows))
    elif not print_lines(row_lines(map(_compared, rows), format)):
        click.echo("No records of that metric lie in the period.")


def _report(host: str, findings: list[Row]) -> Iterator[str]:
    if not findings:
        yield f"Nothing on {host} slowed against the period before, as far as its records show."
        return
    for finding in findings:
        before, after, statistic = finding["before"], finding["after"], finding["statistic"]
        yield (
            f"{finding['system']} {finding['metric']}: {finding['ratio']:.1f} times slower, "
            f"{statistic} {readable(before[statistic], 's')} -> {readable(after[statistic], 's')} "
            f"({before['count']:,} and {after['count']:,} records)"
        )
        for lead in finding["moved_with"]:
            levels = " -> ".join(readable(lead[side], lead["unit"]) for side in ("before", "after"))
            yield (
                f"    {' '.join([lead['metric'], *lead['params'].values()]):<28} {levels:<24} "
                f"correlation {lead['correlation']:+.2f} over {lead['steps']} steps"
                + (", in step" if lead["in_step"] else "")
            )
        if not finding["moved_with"]:
            yield "    no host sample moved with it"
    yield ""
    yield "This shows correlation, not cause."


def _compared(row: Row) -> Row:
    return {
        "version": row["version"] or "unknown",
        "host": row["host"] or f"(median of {row['hosts']})",
        "count": row["count"],
        **{name: readable(row[name], row["unit"]) for name in ("p50", "p95")},
        "against usual": row["ratio"] and f"x {readable(row['ratio'], 'count')}",
    }
