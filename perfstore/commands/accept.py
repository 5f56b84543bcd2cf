"""`perfstore accept`."""

from __future__ import annotations

import click

from perflog.internal.cli.program import printable
from perfstore.commands._options import Source, note_option, source_options


@click.command("accept")
@click.argument("incident")
@note_option
@source_options
def command(source: Source, incident: str, note: str | None) -> None:
    """End an incident that will not be mended.

    INCIDENT is the id that 'perfstore findings' shows. A slow timing's new level becomes the usual
    one, and a silent host is retired until it uploads again. A critical vital sign, such as a dead
    A-REX or a full disk, can only be muted.

    \b
    Example:
      perfstore accept k7qx2mpa --note 'the new scanner is slower' --local
    """
    with source.reader() as reader:
        row = reader.accept(incident, note=note)
    click.echo(
        printable(f"Incident {row['incident']} on {row['host']} is accepted, and has ended.")
    )
