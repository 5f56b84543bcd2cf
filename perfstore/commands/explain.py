"""`perfstore explain`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import printable, warn
from perflog.internal.query.summary import Row
from perflog.internal.records.units import readable
from perflog.internal.times import find_zone
from perfstore.commands._options import (
    Source,
    selection,
    selection_options,
    source_options,
    start_of_findings,
)
from perfstore.findings import Finding, Lead
from perfstore.findings.sentences import describe_lead, when

if TYPE_CHECKING:
    from perfstore.client._judged import Judged
    from perfstore.index import Selection
    from perfstore.store import Store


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
    """Say which timings slowed on a host, since when, and which host samples moved with them.

    The period is the last day by default, and is held against what is usual for the host. This
    shows correlation, not cause. 'perfstore findings' also tells what stopped or began to fail.

    \b
    Example:
      perfstore explain --host ce1.example.org --since 6h
      perfstore explain --metric SCAN-JOBS --since 7d
    """
    host = host and host.removesuffix(".")
    if source.data:
        with source.store(host, start_of_findings(since, until)) as store:
            rows = _explained(store, selection(where, since, until), host, metric)
            known = store.hosts() if host and not rows else None
    else:
        with source.client() as client:
            rows = client.explain(host, metric=metric, where=where, since=since, until=until)
            known = client.hosts() if host and not rows else None
    doubts = rows.doubts()
    if host and known is not None and host.lower() not in (each["host"] for each in known):
        doubts = [f"could not tell for {host}"]
        warn(f"no host has uploaded under the name {host}; 'perfstore hosts' lists those that have")
    if format != "table":
        print_lines(row_lines(rows, format))
        for doubt in doubts:
            warn(doubt)
    elif host:
        lines = _report(host, rows, doubts, find_zone(timezone))
        print_lines(printable(line) + "\n" for line in lines)
    elif not print_lines(row_lines(map(_compared, rows), format)):
        click.echo("No records of that metric lie in the period.")


def _explained(store: Store, selected: Selection, host: str | None, metric: str | None) -> Judged:
    from perfstore.client._judged import Judged
    from perfstore.findings.explanation import explain, untold
    from perfstore.findings.service import Findings

    findings = Findings(store)
    reasons = untold(findings, selected, host, metric)
    rows = explain(findings, selected, host, metric)
    return Judged(rows, 1 - len(reasons), len(reasons), reasons)


def _report(host: str, findings: list[Row], doubts: list[str], zone: tzinfo) -> Iterator[str]:
    for finding in findings:
        before, after, statistic = finding["before"], finding["after"], finding["statistic"]
        name = " ".join([finding["metric"], *finding.get("params", {}).values()])
        yield (
            f"{finding['system']} {name}: {finding['ratio']:.1f} times slower, "
            f"{statistic} {readable(before[statistic], 's')} -> {readable(after[statistic], 's')} "
            f"({before['count']:,} and {after['count']:,} records)"
        )
        if "onset" in finding:  # An older store gives none.
            yield f"    {when(Finding.from_row(finding), zone)}"
        yield from (f"    {_lead(lead)}" for lead in finding["moved_with"])
        if not finding["moved_with"]:
            yield "    no host sample moved with it"
    if findings:
        yield from ("", "This shows correlation, not cause.")
    elif not doubts:
        yield f"Nothing on {host} was slower than is usual for it, as far as its records show."
    yield from (f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts)


def _lead(lead: Row) -> str:
    if lead["metric"] == "arcversion":
        return describe_lead(Lead(**lead))
    levels = " -> ".join(readable(lead[side], lead["unit"]) for side in ("before", "after"))
    return (
        f"{' '.join([lead['metric'], *lead['params'].values()]):<28} {levels:<24} "
        f"correlation {lead['correlation']:+.2f} over {lead['steps']} steps"
        + (", in step" if lead["in_step"] else "")
    )


def _compared(row: Row) -> Row:
    return {
        "version": row["version"] or "unknown",
        "host": row["host"] or f"(median of {row['hosts']})",
        "count": row["count"],
        **{name: readable(row[name], row["unit"]) for name in ("p50", "p95")},
        "against usual": row["ratio"] and f"x {readable(row['ratio'], 'count')}",
    }
