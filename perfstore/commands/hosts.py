"""`perfstore hosts`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import click

from perflog.internal.cli.options import format_option, since_option, until_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import say
from perflog.internal.errors import UsageError
from perflog.internal.records.units import readable
from perfstore.commands._options import Source, source_options

_TIMES = ("last_upload", "last_record", "received")
#: Too wide for a table, and still there in the other formats.
_WIDE = ("subject", "offset")


@click.command("hosts")
@click.argument("host", required=False)
@source_options
@click.option("--rejected", is_flag=True, help="List the lines that gave no record instead.")
@since_option
@until_option
@format_option
def command(host: str | None, source: Source, rejected: bool, format: str, **period: Any) -> None:
    """List the hosts that have published, or the lines of theirs that were rejected.

    HOST narrows either list to one host. --since and --until go by when the store received a
    rejected line.

    \b
    Example:
      perfstore hosts --url https://store.example.org:8443
      perfstore hosts --url https://store.example.org:8443 --rejected ce1.example.org
    """
    if any(period.values()) and not rejected:
        raise UsageError("--since and --until go with --rejected")
    if host and not host.isprintable():
        raise UsageError(f"{host!r} is not a host name")
    with source.reader() as reader:
        rows: Iterable[dict[str, Any]]
        if rejected:
            rows = reader.rejected(host, **period)
        else:
            rows = [row for row in reader.hosts() if not host or row["host"] == host.lower()]
        if not print_lines(row_lines(map(_brief, rows) if format == "table" else rows, format)):
            say("no rejected lines" if rejected else "no hosts")


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    brief = {name: value for name, value in row.items() if name not in _WIDE}
    brief.update({name: row[name][:19] + "Z" for name in _TIMES if row.get(name)})
    if "bytes" in row:
        brief["bytes"] = readable(row["bytes"], "B")
    return brief
