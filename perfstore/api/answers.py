"""Records and rows as chunks of JSON Lines, CSV or Parquet, for a route or for a file."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from perflog.internal.cli.output import record_lines, row_lines
from perflog.internal.query.summary import Row
from perfstore.http.streaming import Chunks
from perfstore.index import Selection
from perfstore.query.export import write_parquet
from perfstore.questions.view import View

_T = TypeVar("_T")

_CHUNK = 2**17


def record_chunks(view: View, selection: Selection, format: str) -> Chunks:
    """The selected records as `json`, `csv` or `parquet`."""
    if format == "parquet":
        return _parquet(view, selection)
    return _text(view.records(selection), partial(record_lines, format=format))


def summary_rows(
    view: View, selection: Selection, by: Sequence[str], step: timedelta | None, approximate: bool
) -> Iterable[Row]:
    """Exact rows from the records, or rows with the same fields from the roll-ups."""
    if not approximate:
        return view.summary(selection, by, step)
    rows = view.rollup(selection, by, step)
    if "failed" not in by:
        for row in rows:
            del row["failed"]
    return rows


def row_chunks(rows: Iterable[dict[str, Any]], format: str) -> Chunks:
    return _text(rows, partial(row_lines, format=format))


def _text(items: Iterable[_T], lines: Callable[[Iterable[_T]], Iterator[str]]) -> Chunks:
    with closing(items) if isinstance(items, Generator) else nullcontext():
        chunk = bytearray()
        for line in lines(items):
            chunk += line.encode(errors="backslashreplace")
            if len(chunk) >= _CHUNK:
                yield bytes(chunk)
                chunk.clear()
        if chunk:
            yield bytes(chunk)


def _parquet(view: View, selection: Selection) -> Chunks:
    with (
        tempfile.TemporaryDirectory(prefix=".export-", dir=view.scratch) as directory,
        closing(view.records(selection)) as records,
    ):
        path = Path(directory, "records.parquet")
        write_parquet(records, path, Path(directory))
        file = path.open("rb")
    with file:
        yield from iter(partial(file.read, _CHUNK), b"")
