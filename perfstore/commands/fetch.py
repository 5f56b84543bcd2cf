"""`perfstore fetch`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import json_line, print_lines, row_lines
from perflog.internal.cli.program import warn
from perflog.internal.records.units import readable
from perfstore.commands._options import Source, client_options


@click.command("fetch")
@click.argument("metrics", metavar="METRIC...", nargs=-1, required=True)
@click.option(
    "--wait",
    type=click.FloatRange(0, 60),
    metavar="SECONDS",
    help="How long to wait for a slow node. Default: 5.",
)
@format_option
@client_options
def command(metrics: tuple[str, ...], wait: float | None, format: str, source: Source) -> None:
    """Show the current value of a host metric on every node.

    The nodes are those that run `perforator agent`, and the metrics are systemdata's.

    \b
    Example:
      perfstore fetch loadavg memavailable --url https://store.example.org:8443
    """
    with source.reader() as client:
        answers = [client.fetch(metric, wait=wait) for metric in metrics]
    if format == "json":
        print_lines(map(json_line, answers))
    else:
        rows_of = _table_rows if format == "table" else _rows
        print_lines(row_lines((row for answer in answers for row in rows_of(answer)), format))
    for answer in answers:
        if answer["partial"]:
            warn(f"{answer['metric']} is partial: not every node gave all its values")


def _rows(answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for host, node in answer["nodes"].items():
        for instance in node["instances"] or [{"params": {}, "value": None}]:
            yield {
                "host": host,
                "metric": answer["metric"],
                "status": node["status"],
                "age": node["age"],
                "value": instance["value"],
                "unit": answer["unit"],
                "params": instance["params"],
                "error": node["error"],
            }


def _table_rows(answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for row in _rows(answer):
        value, unit, params, error = map(row.pop, ("value", "unit", "params", "error"))
        details = [f"{key}={text}" for key, text in params.items()] + ([error] if error else [])
        yield {
            **row,
            "age": None if row["age"] is None else f"{row['age']:.1f} s",
            "value": None if value is None else readable(value, unit),
            "details": "; ".join(details),
        }
