"""Making a summary's row from an engine's figures for one group."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any

from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, plain_number
from perfstore.decoding.rows import from_micros

SHARES = (0.5, 0.95, 0.99)
_MIDDLE = ("mean", "p50", "p95", "p99")

#: Values are multiplied by this before they are added, which is exact. One host's absurd values
#: then cannot overflow a sum, and so fail a summary of all hosts.
SCALE = 2.0**-64


def summary_row(
    by: Sequence[str],
    step: timedelta | None,
    keys: Sequence[Any],
    count: int,
    scaled_sum: float,
    percentiles: Sequence[float],
    maximum: float,
) -> Row:
    """`keys` has a label for each of `by`, the start of the step if there is one, and the unit."""
    row: Row = dict(zip(by, keys))
    if step:
        row["time"] = _time_text(keys[-2])
    row["unit"] = keys[-1]
    row["count"] = count
    total = scaled_sum / SCALE
    row["sum"] = plain_number(total) if math.isfinite(total) else None
    for name, figure in zip(_MIDDLE, (scaled_sum / count / SCALE, *percentiles)):
        # Rounding must not put a figure above the maximum.
        row[name] = plain_number(min(figure, maximum)) if math.isfinite(figure) else None
    row["max"] = plain_number(maximum) if math.isfinite(maximum) else None
    return row


@lru_cache(maxsize=4096)
def _time_text(micros: int) -> str:
    """Every group has the same steps."""
    return format_time(from_micros(micros))
