"""Finding the segments that name a job, through a B-tree of short hashes of its ids.

Two ids may share a hash. That costs one more segment to read, since the filter is still applied.
"""

from __future__ import annotations

import re
import sqlite3
import zlib
from collections.abc import Iterable

from perflog.internal.query.filter import And, Comparison, Filter, Not
from perflog.internal.records.units import Quantity, as_number
from perfstore.index.extract import JOB_IDS

#: All keys, in parts that are small enough for one transaction.
KEY_RANGES = [range(start, start + 2**25) for start in range(-(2**31), 2**31, 2**25)]

#: If more segments than this name a job, a scan is as quick.
_MAX_SEGMENTS = 5000
_STEM = re.compile(r"([^*?.]*)(\.|\Z)")


def add(database: sqlite3.Connection, jobs: Iterable[tuple[str, int]]) -> None:
    """An id such as `123.server` is also kept under `123`, for the filter `localid ~ "123.*"`."""
    rows = sorted(
        (_key(name), segment) for text, segment in jobs for name in {text, text.partition(".")[0]}
    )
    database.executemany("INSERT OR IGNORE INTO jobs VALUES (?, ?)", rows)


def expire(database: sqlite3.Connection, keys: range, horizon: int) -> None:
    query = "DELETE FROM jobs WHERE key >= ? AND key < ? AND segment <= ?"
    database.execute(query, [keys.start, keys.stop, horizon])


def required(where: Filter | None) -> set[int] | None:
    """The hashes of ids, if every record that `where` selects has one of them."""
    if where is None or isinstance(where, Not):
        return None
    if isinstance(where, Comparison):
        if not (where.is_param and where.name in JOB_IDS):
            return None
        operand = where.operand
        if where.operator == "~":
            stem = _STEM.match(str(operand))
            return {_key(stem[1])} if stem else None
        if where.operator != "=":
            return None
        return {_key(repr(operand.value) if isinstance(operand, Quantity) else str(operand))}
    known = [keys for keys in map(required, where.terms) if keys is not None]
    if isinstance(where, And):
        return min(known, key=len, default=None)
    return set().union(*known) if known and len(known) == len(where.terms) else None


def segments(database: sqlite3.Connection, keys: Iterable[int]) -> list[int] | None:
    listed = ", ".join(map(str, keys))
    query = f"SELECT DISTINCT segment FROM jobs WHERE key IN ({listed}) LIMIT {_MAX_SEGMENTS + 1}"
    found = sorted(segment for (segment,) in database.execute(query))
    return found if len(found) <= _MAX_SEGMENTS else None


def _key(text: str) -> int:
    """An unquoted `jobid = 17` also matches 17.0, so all spellings of a number share a key."""
    number = None if text[:1].isalpha() else as_number(text)
    spelled = text if number is None else repr(number + 0.0)
    return zlib.crc32(spelled.encode(errors="replace")) - 2**31
