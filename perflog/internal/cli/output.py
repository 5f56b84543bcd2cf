"""Records and summary rows as a table, JSON Lines or CSV.

Whatever a field holds stays text: no format can drive a terminal or start a spreadsheet's formula.
Only JSON gives every character back exactly.
"""

from __future__ import annotations

import io
import json
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from perflog.internal.cli.program import printable
from perflog.internal.query.summary import STATISTICS
from perflog.internal.records.record import Record, format_time
from perflog.internal.records.units import as_number, readable

FORMATS = ("table", "json", "csv")

_RECORD_COLUMNS = ("time", "host", "system", "subsystem", "metric", "value", "params")
#: Column widths for a live table, which cannot look at its rows in advance.
_USUAL_WIDTHS = (24, 16, 8, 16, 20, 9, 0)
#: A longer cell pushes its own line out of step, rather than widening every line.
_MAX_COLUMN_WIDTH = 64
_LOOKAHEAD = 1000


def record_lines(records: Iterable[Record], format: str, *, live: bool = False) -> Iterator[str]:
    """Stream records, a line each. With `live`, no line waits for the next record."""
    if format == "table":
        return _table(_RECORD_COLUMNS, map(_record_cells, records), {"value"}, live)
    fields = (record.as_dict() for record in records)
    return map(json_line, fields) if format == "json" else _csv(Record._fields, fields)


def row_lines(rows: Iterable[Mapping[str, Any]], format: str) -> Iterator[str]:
    """Stream rows that all have the same keys. A table shows a summary's in readable units."""
    rows = iter(rows)
    first = next(rows, None)
    if first is None:
        return
    rows = chain([first], rows)
    if format == "json":
        yield from map(json_line, rows)
    elif format == "csv":
        yield from _csv(list(first), rows)
    else:
        is_summary = first.keys() >= {"unit", *STATISTICS}
        columns = [name for name in first if not (is_summary and name == "unit")]
        cells = ([_row_cell(row, name, is_summary) for name in columns] for row in rows)
        numeric = {name for name in columns if isinstance(first[name], (int, float))}
        yield from _table(columns, cells, numeric, live=False)


def json_line(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields) + "\n"


def print_lines(lines: Iterable[str], *, live: bool = False) -> int:
    """Write to standard output, with `live` a line at a time, and return how many there were."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    count = 0
    for line in lines:
        sys.stdout.write(line)
        count += 1
        if live:
            sys.stdout.flush()
    sys.stdout.flush()
    return count


def _record_cells(record: Record) -> list[str]:
    return [
        format_time(record.time)[:-4] + "Z",
        record.host or "-",
        record.system,
        "/".join(filter(None, (record.subsystem, record.subsubsystem))) or "-",
        record.metric,
        readable(record.value, record.unit),
        "; ".join(f"{key}={text}" for key, text in record.params.items()),
    ]


def _row_cell(row: Mapping[str, Any], name: str, is_summary: bool) -> str:
    value = row[name]
    if value is None:
        return "-"
    if is_summary and name == "time":
        return str(value).replace(".000000Z", "Z")
    if is_summary and name in STATISTICS[1:]:
        return readable(value, row["unit"])
    return str(value)


def _table(
    columns: Sequence[str], rows: Iterator[list[str]], numeric: Collection[str], live: bool
) -> Iterator[str]:
    heading = [[name.upper() for name in columns]]
    widths = list(_USUAL_WIDTHS) if live else [0] * len(columns)
    while batch := list(islice(rows, 1 if live else _LOOKAHEAD)):
        batch, heading = [list(map(printable, cells)) for cells in heading + batch], []
        for index, cells in enumerate(zip(*batch)):
            widths[index] = max(widths[index], min(max(map(_width, cells)), _MAX_COLUMN_WIDTH))
        for row in batch:
            padded = []
            for name, width, cell in zip(columns, widths, row):
                padding = " " * (width - _width(cell))
                padded.append(padding + cell if name in numeric else cell + padding)
            yield "  ".join(padded).rstrip(" ") + "\n"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield ",".join(map(_csv_cell, columns)) + "\n"
    for row in rows:
        yield ",".join([_csv_cell(row[name]) for name in columns]) + "\n"


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, (dict, list, tuple)):
        text = json.dumps(value, ensure_ascii=False)
        text = text if text.isprintable() else json.dumps(value)
    else:
        text = printable(str(value))
    if text.lstrip().startswith(tuple("=+-@＝＋－＠")) and as_number(text) is None:
        text = "'" + text
    if not text or "," in text or '"' in text or ";" in text:
        return '"' + text.replace('"', '""') + '"'
    return text
