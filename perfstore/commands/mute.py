"""`perfstore mute`."""

from __future__ import annotations

import re

import click

from perflog.internal.cli.options import timezone_option
from perflog.internal.cli.program import printable
from perflog.internal.errors import UsageError
from perflog.internal.records.record import parse_time
from perflog.internal.times import find_zone, moment
from perfstore.commands._options import Source, note_option, source_options


@click.command("mute")
@click.argument("incident", required=False)
@click.option("--host", metavar="NAME", help="Mute this whole host instead, as for a downtime.")
@click.option(
    "--for", "duration", required=True, metavar="TIME", help="Such as 2h or 3d. 0 ends the mute."
)
@note_option
@source_options
@timezone_option
def command(
    source: Source,
    incident: str | None,
    host: str | None,
    duration: str,
    note: str | None,
    timezone: str | None,
) -> None:
    """Let an incident alert no one for a while. It stays listed.

    INCIDENT is the id that 'perfstore findings' shows. Its mute also ends if it gets worse. A
    host's mute does the same for each of the host's incidents, and also holds for any that begin.

    \b
    Example:
      perfstore mute k7qx2mpa --for 2h --note 'the batch admins know' --local
      perfstore mute --host ce1.example.org --for 1d --url https://store.example.org:8443
    """
    # To the API a bare number is seconds, and nobody who types --for 2 means that.
    if re.fullmatch(r"[0-9.]+", number := duration.strip()) and number.strip("0."):
        raise UsageError(f"--for needs a unit, as in {number[:10]}h or {number[:10]}d")
    with source.reader() as reader:
        row = reader.mute(incident, host=host, duration=duration, note=note)
    what = f"Incident {row['incident']} on {row['host']}" if row["incident"] else row["host"]
    until = moment(parse_time(row["until"]), find_zone(timezone))
    state = "no longer muted" if row["until"] == row["time"] else f"muted until {until}"
    click.echo(printable(f"{what} is {state}."))
