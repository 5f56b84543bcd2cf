"""Questions about records, and about who uploaded them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from perflog.internal.cli.output import record_lines
from perflog.internal.query.summary import DEFAULT_BY
from perflog.internal.records.record import Record
from perflog.internal.words import plural
from perfstore.index import Selection
from perfstore.query.export import write_parquet
from perfstore.questions.answer import CHUNK_BYTES, Answer
from perfstore.questions.view import View


def records(view: View, selection: Selection) -> Answer:
    return Answer(view.records(selection), selection.since, encode=record_lines)


def summary(
    view: View,
    selection: Selection,
    by: Sequence[str] = DEFAULT_BY,
    step: timedelta | None = None,
    percentiles: str = "exact",
) -> Answer:
    """Exact rows from the records, or rows with the same fields from the roll-ups."""
    if percentiles == "exact":
        return Answer(view.summary(selection, by, step), selection.since)
    notes = []
    if step and (kept := view.finest_step(selection, by, step)) != step:
        step, minutes = kept, kept // timedelta(minutes=1)
        length = plural(minutes, "minute") if minutes % 60 else plural(minutes // 60, "hour")
        notes.append(f"Steps are {length} long: retention has left no finer ones of this period.")
    rows = view.rollup(selection, by, step)
    if "failed" not in by:
        for row in rows:
            del row["failed"]
    return Answer(rows, selection.since, notes=notes)


def export(view: View, selection: Selection, format: str = "parquet") -> Answer:
    name = f"records.{'jsonl' if format == 'json' else format}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    answer = records(view, selection)._replace(headers=headers)
    if format == "parquet":
        return answer._replace(encode=lambda rows, _: _parquet(rows, view.scratch))
    return answer


def hosts(view: View) -> Answer:
    # The archive's catalogue has these rows, so a damaged segment takes nothing from them.
    return Answer(view.hosts(), since=datetime.now(UTC))


def rejected(
    view: View,
    host: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Answer:
    return Answer(view.rejected(host, since, until))


def _parquet(selected: Iterable[Record], scratch: Path) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix=".export-", dir=scratch) as directory:
        path = Path(directory, "records.parquet")
        write_parquet(selected, path, Path(directory))
        file = path.open("rb")
    with file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
