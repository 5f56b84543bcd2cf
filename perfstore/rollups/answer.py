"""Figures from merged cells, and the two forms in which they are handed out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perflog.internal.errors import UsageError
from perflog.internal.query.summary import Row, in_order
from perfstore.index.statistics import SCALE, SHARES, summary_row
from perfstore.rollups.cells import (
    SLOT_BITS,
    SLOT_MICROS,
    SLOT_SECONDS,
    Cells,
    Floats,
    Ints,
    starts,
)
from perfstore.rollups.question import Aggregation, Curve

#: A label for each name in `by`, and then the unit.
Labels = tuple[str | None, ...]

#: An answer is held in memory, where a row takes about 500 bytes, and a curve's point 70.
MAX_ROWS, MAX_POINTS = 250_000, 1_500_000
TOO_LARGE = "the answer is too large: ask for a shorter period, a longer step or fewer groups"


class Figures(NamedTuple):
    """Columns, with an entry for each group and step."""

    group: Ints
    #: The step's first slot.
    slot: Ints
    records: Ints
    failed: Ints
    total: Floats
    most: Floats
    p50: Floats
    p95: Floats
    p99: Floats

    @classmethod
    def of(cls, apart: Cells) -> Figures:
        """From merged cells whose series is twice the group's number, plus one if they failed."""
        failures = apart.where(apart.series & 1 == 1)
        cells = apart._replace(series=apart.series >> 1).merged()
        places = np.searchsorted(
            cells.series << SLOT_BITS | cells.slot,
            failures.series >> 1 << SLOT_BITS | failures.slot,
        )
        failed = np.bincount(places, failures.records, len(cells.slot)).astype(np.int64)
        return cls._make((*cells[:3], failed, cells.total, cells.most, *cells.percentiles(SHARES)))

    @classmethod
    def joined(cls, parts: Sequence[Figures]) -> Figures:
        """Each part is in order, and a group's steps are later in a later part."""
        if len(parts) == 1:
            return parts[0]
        order = np.concatenate([part.group for part in parts]).argsort(kind="stable")
        return cls._make(np.concatenate(column)[order] for column in zip(*parts, strict=True))


class Aggregates(NamedTuple):
    question: Aggregation
    #: Those of each group.
    labels: list[Labels]
    figures: Figures

    def curves(self) -> list[Curve]:
        figures, by = self.figures, self.question.by
        with np.errstate(over="ignore"):
            scaled = figures._replace(slot=figures.slot * SLOT_SECONDS, total=figures.total / SCALE)
        firsts = starts(figures.group).tolist()
        found = [
            (self.labels[figures.group[first]], [column[first:end] for column in scaled[1:]])
            for first, end in zip(firsts, [*firsts[1:], None], strict=False)
        ]
        found.sort(key=lambda each: in_order(each[0]))
        return [Curve._make((dict(zip(by, labels)), labels[-1], *own)) for labels, own in found]

    def rows(self) -> list[Row]:
        figures, by, step = self.figures, self.question.by, self.question.step
        if len(figures.group) > MAX_ROWS:
            raise UsageError(TOO_LARGE)
        names = sorted({labels[:-1] for labels in self.labels}, key=in_order)
        rank = {labels: number for number, labels in enumerate(names)}
        ranks = np.array([rank[labels[:-1]] for labels in self.labels], np.int64)
        units = np.unique([labels[-1] or "" for labels in self.labels], return_inverse=True)[1]
        order = np.lexsort((units[figures.group], figures.slot, ranks[figures.group]))
        rows = []
        for group, slot, count, failed, total, most, *percentiles in zip(
            *(column[order].tolist() for column in figures), strict=True
        ):
            *labels, unit = self.labels[group]
            keys = [*labels, slot * SLOT_MICROS, unit]
            row = summary_row(by, step, keys, count, total, percentiles, most)
            row["failed"] = failed
            rows.append(row)
        return rows
