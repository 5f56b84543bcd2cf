"""`perfstore findings`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import printable, warn
from perflog.internal.errors import UsageError
from perflog.internal.query.slips import why_empty
from perflog.internal.times import find_zone
from perflog.internal.words import plural, sentence
from perfstore.client._judged import Judged
from perfstore.commands import _nagios
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.commands._warnings import collecting_warnings
from perfstore.findings import Finding, paragraphs

#: The usual limit of a plug-in, and one just under the 60 s after which Nagios kills a check.
_NAGIOS_SECONDS, _NAGIOS_SECONDS_FOR_FILES = 10, 50


@click.command("findings", cls=_nagios.PluginCommand)
@source_options
@click.option("--host", metavar="NAME", help="Only this host. Default: all that you may see.")
@selection_options
@format_option
@click.option("--nagios", is_flag=True, help="Answer as a Nagios plug-in.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help=f"Give up after this long. Default with --nagios: {_NAGIOS_SECONDS}, or "
    f"{_NAGIOS_SECONDS_FOR_FILES} with --local or --data.",
)
def command(
    source: Source,
    host: str | None,
    timezone: str | None,
    format: str,
    nagios: bool,
    timeout: float | None,
    **asked: Any,
) -> None:
    """Say what slowed, stopped or began to fail, since when, and what moved with it.

    The period is the last day by default. A host's own certificate gets that host's findings, and
    --local needs no store at all. With --nagios, the exit status is 2 if a critical incident lasts
    and is not muted, 1 for a warning, 0 if there is neither, and 3 if it could not tell.

    \b
    Example:
      perfstore findings --local
      perfstore findings --url https://store.example.org:8443 --since 7d
      perfstore findings --url https://store.example.org:8443 --host ce1.example.org --nagios
    """
    zone = find_zone(timezone)

    def ask() -> Judged:
        with source.reader() as reader:
            rows = reader.findings(host, **asked)
        return Judged([], 0, 1, source.why_empty) if source.why_empty else rows

    if nagios:
        if format != "table":
            raise UsageError("give --nagios or --format, not both")
        usual = _NAGIOS_SECONDS if source.is_remote else _NAGIOS_SECONDS_FOR_FILES
        with collecting_warnings() as warnings, _nagios.time_limit(timeout or usual):
            rows = ask()
        _nagios.report(rows, warnings, zone, asked["until"])
    with _nagios.time_limit(timeout):
        rows = ask()
    if not rows.judged:
        warn(*why_empty(asked["where"]))
    if format == "table":
        print_lines(printable(line) + "\n" for line in (*_sentences(rows, zone), *source.notes))
    else:
        print_lines(row_lines(rows, format))
        warn(*rows.doubts())


def _sentences(rows: Judged, zone: tzinfo) -> Iterator[str]:
    yield from paragraphs.paragraphs(map(Finding.from_row, rows), zone)
    well = rows.judged - len({row["host"] for row in rows} - rows.reasons.keys())
    closing = list(map(sentence, rows.doubts()))
    if well > 0:
        where = plural(well, "other host" if rows or closing else "host")
        closing.insert(0, f"Nothing slowed, stopped or began to fail on {where}.")
    if rows and closing:
        yield ""
    yield from closing
