"""Making a summary's row from an engine's figures for one group."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from perflog.internal.query.summary import STATISTICS, Row
from perflog.internal.records.record import format_time, plain_number
from perfstore.decoding.rows import from_micros

SHARES = (0.5, 0.95, 0.99)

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
        row["time"] = format_time(from_micros(keys[-2]))
    row["unit"] = keys[-1]
    # Rounding must not put a figure above the maximum.
    middle = [
        min(figure, maximum) if math.isfinite(figure) else figure
        for figure in (scaled_sum / count / SCALE, *percentiles)
    ]
    for name, figure in zip(STATISTICS, (count, scaled_sum / SCALE, *middle, maximum)):
        row[name] = plain_number(figure) if math.isfinite(figure) else None
    return row
