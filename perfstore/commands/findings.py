"""`perfstore findings`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

import click

from perflog.internal.cli.options import format_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import configuration, printable, warn
from perflog.internal.errors import UsageError
from perflog.internal.query.slips import why_empty
from perflog.internal.times import find_zone
from perfstore.client._judged import Judged
from perfstore.commands import _nagios
from perfstore.commands._local import filled_copy, history, why_empty_copy
from perfstore.commands._options import (
    Source,
    any_source_options,
    selection,
    selection_options,
    start_of_findings,
)
from perfstore.commands._warnings import collecting_warnings
from perfstore.findings import Finding, paragraphs

if TYPE_CHECKING:
    from perfstore.store import Store

#: The usual limit of a plug-in, and one just under the 60 s after which Nagios kills a check.
_NAGIOS_SECONDS, _NAGIOS_SECONDS_FOR_FILES = 10, 50


@click.command("findings", cls=_nagios.PluginCommand)
@any_source_options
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
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    timezone: str | None,
    format: str,
    nagios: bool,
    timeout: float | None,
) -> None:
    """Say what slowed, stopped or began to fail, since when, and what moved with it.

    The period is the last day by default. A host's own certificate gets that host's findings, and
    --local needs no store at all. With --nagios, the exit status is 0 if nothing is wrong now, 1
    for a slowdown, 2 for one of ten times or anything silent, stopped or failing, and 3 if it
    could not tell.

    \b
    Example:
      perfstore findings --local
      perfstore findings --url https://store.example.org:8443 --since 7d
      perfstore findings --url https://store.example.org:8443 --host ce1.example.org --nagios
    """
    zone, notes = find_zone(timezone), []
    host = host and host.strip().removesuffix(".")

    def judge(store: Store, host: str | None) -> Judged:
        from perfstore.api.findings import judged
        from perfstore.questions.view import View

        return judged(View(store), selection(where, since, until), host)

    def ask() -> Judged:
        if source.local:
            config = configuration(source.config_path)
            with filled_copy(config) as copy:
                if copy.is_empty():
                    return Judged([], 0, 1, {host or copy.host: why_empty_copy(config, copy)})
                notes.append(history(config, copy))
                return judge(copy.store, host or copy.host)
        if source.data:
            with source.store(host, start_of_findings(since, until)) as store:
                return judge(store, host)
        with source.client() as client:
            return client.findings(host, where=where, since=since, until=until)

    if nagios:
        if format != "table":
            raise UsageError("give --nagios or --format, not both")
        usual = _NAGIOS_SECONDS_FOR_FILES if source.local or source.data else _NAGIOS_SECONDS
        with collecting_warnings() as warnings, _nagios.time_limit(timeout or usual):
            rows = ask()
        now = datetime.now(zone)
        _nagios.report(rows, warnings, zone, min(until or now, now))
    with _nagios.time_limit(timeout):
        rows = ask()
    for guess in why_empty(where) if where and not rows.judged else ():
        warn(guess)
    if format == "table":
        print_lines(printable(line) + "\n" for line in (*_sentences(rows, zone), *notes))
    else:
        print_lines(row_lines(rows, format))
        for doubt in rows.doubts():
            warn(doubt)


def _sentences(rows: Judged, zone: tzinfo) -> Iterator[str]:
    yield from paragraphs.paragraphs(map(Finding.from_row, rows), zone)
    well = rows.judged - len({row["host"] for row in rows} - rows.reasons.keys())
    closing = [f"{doubt[0].upper()}{doubt[1:]}." for doubt in rows.doubts()]
    if well > 0:
        where = _nagios.hosts(well).replace(" ", " other " if rows or closing else " ")
        closing.insert(0, f"Nothing slowed, stopped or began to fail on {where}.")
    if rows and closing:
        yield ""
    yield from closing
