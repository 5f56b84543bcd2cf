"""Records as a Parquet file, shaped for a data frame."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb

from perflog.internal.errors import PerflogError
from perflog.internal.records.record import Record
from perfstore import cancelling
from perfstore.database import connect, spill_path
from perfstore.decoding.rows import Series, to_micros

#: Only this many parameters, the commonest, get a column of their own.
MAX_COLUMNS = 64

_MAX_COUNTED = 10_000
_MAX_KEY = 128

_SCHEMA = f"""
    CREATE TABLE records (
        time BIGINT, {", ".join(f"{name} TEXT" for name in Series._fields)},
        value DOUBLE, params TEXT)"""


def write_parquet(records: Iterable[Record], path: Path, scratch: Path | None = None) -> int:
    """Write `records` to `path`, in their order, and return how many there were.

    There is a column for each field, with `time` in UTC. Parameters follow as text columns under
    their own keys, and `params` has all of a record's parameters as a JSON object, those too
    that have no column: the rare ones, and those named like a field.
    """
    keys: Counter[str] = Counter()
    target = os.path.abspath(path)
    try:
        with (
            connect(None, spill_path(scratch), 128 << 20, threads=1, writes=target) as database,
            cancelling.current().interrupting(database.interrupt),
        ):
            database.execute(_SCHEMA)
            with database.appender("records") as table:
                table.append_rows(_rows(records, keys))
            # The keys reach DuckDB as the bound description of a structure, and never as SQL.
            structure = json.dumps(dict.fromkeys(_columns(keys), "VARCHAR"))
            has_columns = structure != "{}"
            written = database.execute(
                f"""COPY (
                        SELECT make_timestamptz(time) AS time, host, version, system, subsystem,
                            subsubsystem, metric, value, unit,
                            {"unnest(from_json(params, $2))," if has_columns else ""} params
                        FROM records)
                    TO $1 (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)""",
                [target, structure] if has_columns else [target],
            )
            return int(written.fetchall()[0][0])
    except duckdb.Error as error:
        raise PerflogError(f"cannot write {path}: {str(error).splitlines()[0]}") from error


def _rows(records: Iterable[Record], keys: Counter[str]) -> Iterator[tuple[object, ...]]:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    cancellation = cancelling.current()
    for record in records:
        cancellation.check()
        for key in record.params:
            if key in keys or (len(keys) < _MAX_COUNTED and len(key) <= _MAX_KEY):
                keys[key] += 1
        time = to_micros(record.time)
        yield (time, *record[1:7], record.unit, float(record.value), encode(record.params))


def _columns(keys: Counter[str]) -> list[str]:
    # DuckDB, like many readers of Parquet, takes `JobID` and `jobid` for the same column.
    chosen: dict[str, str] = {}
    for key, _ in keys.most_common():
        if key and key.isprintable() and key.lower() not in Record._fields:
            chosen.setdefault(key.lower(), key)
    return sorted(list(chosen.values())[:MAX_COLUMNS])
