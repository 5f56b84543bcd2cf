"""The series behind a finding, for its chart."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from perfstore.findings.arrays import Floats, Ints, medians
from perfstore.findings.history import DAY, History

#: A lasting finding's chart keeps this much.
_MAX_SECONDS = 31 * DAY

Line = list[float | None]


@dataclass(frozen=True)
class Chart:
    """Each line has a value for each of `times`, or `None` where there are no records."""

    times: list[datetime]
    #: `s` for a timing, `ratio` for the share that failed, and `count` for the records in a step.
    unit: str
    observed: Line
    usual: Line
    #: The usual range.
    low: Line
    high: Line
    #: A line for each of the finding's leads, in its own unit. An upgrade's line is empty.
    leads: list[Line]


@dataclass(frozen=True)
class Evidence:
    start: int
    step: int
    unit: str
    #: Rows for observed, usual, low, high and then each lead, with NaN in steps without records.
    lines: NDArray[np.float32]

    @classmethod
    def of(
        cls, history: History, unit: str, lines: Sequence[tuple[Ints, Floats]], first: int
    ) -> Evidence:
        """Each line is its steps and their values. Steps before `first` are left out."""
        rows = np.full((len(lines), history.size), np.nan, np.float32)
        for row, (at, values) in zip(rows, lines, strict=True):
            row[at] = np.clip(values, -1e38, 1e38)
        return cls(history.start + first * history.step, history.step, unit, rows[:, first:].copy())

    def continued(self, later: Evidence) -> Evidence:
        """These lines, up to where those of `later` begin, and then those."""
        offset = (later.start - self.start) // self.step
        is_alike = (later.step, later.unit, len(later.lines)) == (
            self.step,
            self.unit,
            len(self.lines),
        )
        most = _MAX_SECONDS // self.step
        if not is_alike or not 0 < offset < self.lines.shape[1] + most:
            return later
        earlier = np.full((len(self.lines), offset), np.nan, np.float32)
        earlier[:, : self.lines.shape[1]] = self.lines[:, :offset]
        lines = np.hstack((earlier, later.lines))
        cut = max(0, lines.shape[1] - most)
        return replace(self, start=self.start + cut * self.step, lines=lines[:, cut:])

    def typical(self) -> list[float]:
        """The medians of the usual level, and of the low and the high end of its range."""
        known = (row[~np.isnan(row)] for row in self.lines[1:4])
        return [float(np.median(row)) if len(row) else math.nan for row in known]

    def packed(self) -> bytes:
        head = json.dumps([self.start, self.step, self.unit, len(self.lines)]).encode()
        return zlib.compress(head + b"\n" + self.lines.astype("<f4").tobytes(), 1)

    @classmethod
    def unpacked(cls, packed: bytes) -> Evidence:
        head, _, lines = zlib.decompress(packed).partition(b"\n")
        start, step, unit, rows = json.loads(head)
        return cls(start, step, unit, np.frombuffer(lines, "<f4").reshape(rows, -1))

    def chart(self, since: datetime, until: datetime, points: int = 300) -> Chart:
        """At most `points` points of the period, each the median of the steps that it covers."""
        first, end = ((time.timestamp() - self.start) / self.step for time in (since, until))
        first, end = max(0, math.floor(first)), max(0, math.ceil(end))
        rows = self.lines[:, first:end].astype(np.float64)
        width = max(1, math.ceil(rows.shape[1] / points))
        times = [
            datetime.fromtimestamp(self.start + (first + step) * self.step, UTC)
            for step in range(0, rows.shape[1], width)
        ]
        # A median of several steps scatters less, though not as if they were independent.
        rows[2:4] = rows[1] + (rows[2:4] - rows[1]) / width**0.4
        observed, usual, low, high, *leads = (_line(row, width, len(times)) for row in rows)
        return Chart(times, self.unit, observed, usual, low, high, leads)


def _line(row: Floats, width: int, points: int) -> Line:
    line: Line = [None] * points
    if len(at := np.flatnonzero(~np.isnan(row))):
        middles = medians(at // width, row[at], points)
        for point in np.unique(at // width):
            line[point] = float(f"{middles[point]:.4g}")
    return line
