"""`perfstore export`."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import click

from perflog.internal.cli.program import say
from perflog.internal.errors import UsageError
from perflog.internal.records.record import Record
from perflog.internal.records.units import readable
from perfstore.commands._options import Source, selection, selection_options, source_options
from perfstore.commands._progress import progress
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
    file: str,
    source: Source,
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    timezone: str | None,
    format: str | None,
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
    with ExitStack() as stack:
        chunks: Generator[bytes, None, None]
        records: Iterator[Record]
        if source.data:
            store = stack.enter_context(source.store(since=since))
            from perfstore.api.answers import record_chunks
            from perfstore.questions.view import View

            view, selected = View(store), selection(where, since, until)
            chunks = record_chunks(view, selected, format)
            records = stack.enter_context(closing(view.records(selected, limit=1)))
        else:
            client = stack.enter_context(source.client())
            chunks = client._exported(where, since, until, format)
            records = client.records(where, since=since, until=until)
        with closing(chunks), _output(file) as output, progress("exporting", "bytes") as advance:
            for chunk in chunks:
                size += output.write(chunk)
                advance(len(chunk))
        # A Parquet file has a size even with no record in it.
        if not size or (format == "parquet" and size < _SMALL_PARQUET and not next(records, None)):
            tell_of_no_match(where)
    if file != "-":
        say(f"wrote {readable(size, 'B')} to {file}")


@contextmanager
def _output(file: str) -> Iterator[BinaryIO]:
    from perfstore.client._output_file import output_file

    if file == "-":
        yield sys.stdout.buffer
        sys.stdout.flush()
    else:
        with output_file(Path(file)) as output:
            yield output
