"""`perfstore export`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from perflog.internal.cli.program import say
from perflog.internal.cli.progress import progress
from perflog.internal.errors import UsageError
from perflog.internal.records.units import readable
from perfstore.commands._options import Source, selection_options, source_options
from perfstore.commands._warnings import tell_of_no_match

_FORMATS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "json", ".json": "json"}
_SMALL_PARQUET = 4096


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, readable=False), default="-")
@source_options
@selection_options
@click.option(
    "--format",
    type=click.Choice(["parquet", "csv", "json"], case_sensitive=False),
    help="Parquet, CSV or JSON Lines. Default: by the ending of FILE, or else Parquet.",
)
def command(
    file: str, source: Source, timezone: str | None, format: str | None, **asked: Any
) -> None:
    """Write the records that match to FILE, for pandas and the like.

    FILE appears only once it is whole. Without it, or with -, they go to standard output.

    \b
    Example:
      perfstore export --url https://store.example.org:8443 --since 7d week.parquet
    """
    format = format or _FORMATS.get(Path(file).suffix.lower(), "parquet")
    if file == "-" and format == "parquet" and os.isatty(1):
        raise UsageError("Parquet is not for a terminal; give a FILE, or --format csv or json")
    if file.endswith("/") or not file:
        raise UsageError(f"{file!r} is not a file's name")
    size = 0

    def wrote(more: int) -> None:
        nonlocal size
        size += more
        advance(more)

    with source.reader() as reader:
        with progress("exporting", "bytes") as advance:
            output = sys.stdout.buffer if file == "-" else file
            reader.export(output, **asked, format=format, progress=wrote)
            sys.stdout.flush()
        # A Parquet file has a size even with no record in it.
        records = reader.records(**asked)
        if not size or (format == "parquet" and size < _SMALL_PARQUET and not next(records, None)):
            tell_of_no_match(asked["where"])
    if file != "-":
        say(f"wrote {readable(size, 'B')} to {file}")
