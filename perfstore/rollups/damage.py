"""Noticing damage to the roll-ups. SQLite checks the structure of its file, but not the values.

Blocks carry zstd's own checksum. The rows that give a block its meaning, which are those of
`kinds` and `hosts`, end in a checksum of ours.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

from perflog.internal.errors import PerflogError


class RollupsDamagedError(PerflogError):
    """The roll-ups must be made again."""


def with_checksum(*row: object) -> tuple[object, ...]:
    return *row, _checksum(row)


def checked(row: Sequence[Any], table: str) -> Sequence[Any]:
    """A row without its checksum, which must be right."""
    if _checksum(row[:-1]) != row[-1]:
        raise RollupsDamagedError(f"the roll-ups cannot be read: a row of {table} is damaged")
    return row[:-1]


def _checksum(row: Sequence[object]) -> int:
    parts = (value if isinstance(value, bytes) else str(value).encode() for value in row)
    return zlib.crc32(b"\0".join(parts))
