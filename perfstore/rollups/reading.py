"""Answering a question from the roll-ups, with the coarsest cells that fit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from perflog.internal.query.filter import Filter, matcher
from perflog.internal.query.summary import Row
from perfstore.index.statistics import SCALE, SHARES, summary_row
from perfstore.rollups import versions
from perfstore.rollups.blocks import Block, decode_cells
from perfstore.rollups.cells import (
    DAY,
    FINE,
    HOUR,
    SLOT_BITS,
    SLOT_MICROS,
    SLOT_SECONDS,
    Cells,
    Ints,
    numbered,
    starts,
)
from perfstore.rollups.question import (
    END,
    FAILED,
    NOTHING,
    Curve,
    Question,
    derived_in,
    given,
    in_order,
    label_getter,
)
from perfstore.rollups.tables import ALL_HOSTS, SPANS, Host, Session

#: A label for each name in `by`, and then the unit.
Labels = tuple[str | None, ...]

# Blocks are decoded in rounds of this many compressed bytes, so that the work stays in the cache.
_ROUND_BYTES = 1 << 20
_MAX_UNMERGED_BUCKETS = 2_000_000

_has_failed = matcher(FAILED)


class Answer(NamedTuple):
    """Merged cells, whose `series` is a place in `labels` and whose `slot` starts a step."""

    question: Question
    labels: list[Labels]
    cells: Cells
    failed: Ints

    def curves(self) -> list[Curve]:
        cells, by = self.cells, self.question.by
        with np.errstate(over="ignore"):
            figures = (cells.slot * SLOT_SECONDS, cells.records, self.failed, cells.total / SCALE)
        columns = (*figures, cells.most, *cells.percentiles(SHARES))
        firsts = starts(cells.series).tolist()
        found = [
            (self.labels[cells.series[first]], [column[first:end] for column in columns])
            for first, end in zip(firsts, [*firsts[1:], None], strict=False)
        ]
        found.sort(key=lambda each: in_order(each[0]))
        return [Curve._make((dict(zip(by, labels)), labels[-1], *own)) for labels, own in found]

    def rows(self) -> list[Row]:
        cells, by, step = self.cells, self.question.by, self.question.step
        names = sorted({labels[:-1] for labels in self.labels}, key=in_order)
        rank = {labels: number for number, labels in enumerate(names)}
        ranks = np.array([rank[labels[:-1]] for labels in self.labels], np.int64)
        units = np.unique([labels[-1] or "" for labels in self.labels], return_inverse=True)[1]
        order = np.lexsort((units[cells.series], cells.slot, ranks[cells.series]))
        columns = (*cells[:5], self.failed, *cells.percentiles(SHARES))
        rows = []
        for series, slot, count, total, most, failed, *percentiles in zip(
            *(column[order].tolist() for column in columns), strict=True
        ):
            *labels, unit = self.labels[series]
            keys = [*labels, slot * SLOT_MICROS, unit]
            row = summary_row(by, step, keys, count, total, percentiles, most)
            row["failed"] = failed
            rows.append(row)
        return rows


class _Piece(NamedTuple):
    """A block, and what is wanted of it."""

    block: Block
    #: The slots that are wanted.
    low: int
    high: int
    #: The place of its host and version among the reader's scopes.
    scope: int


class _Scope(NamedTuple):
    """One host while it ran one version."""

    #: The host and the version, each only if it is in `by`.
    labels: dict[str, str | None]
    #: What the filter still asks of a kind.
    where: Filter


def answer(session: Session, question: Question, check: Callable[[], None]) -> Answer:
    """`check` is called now and then, and may raise to stop the work."""
    reader = _Reader(session, question)
    parts: list[Cells] = []
    unmerged = 0
    for pieces in _rounds(reader.pieces()):
        check()
        parts.append(reader.cells(pieces))
        unmerged += len(parts[-1].buckets)
        if unmerged > max(_MAX_UNMERGED_BUCKETS, len(parts[0].buckets)):
            parts, unmerged = [Cells.joined(parts).merged()], 0
    # A group's failed records were kept apart, under the odd number after the group's even one.
    apart = Cells.joined(parts)
    failures = apart.where(apart.series & 1 == 1)
    cells = apart._replace(series=apart.series >> 1)
    cells = cells if len(parts) == 1 and not len(failures.slot) else cells.merged()
    places = np.searchsorted(
        cells.series << SLOT_BITS | cells.slot, failures.series >> 1 << SLOT_BITS | failures.slot
    )
    failed = np.bincount(places, failures.records, len(cells.slot)).astype(np.int64)
    return Answer(question, list(reader.groups), cells, failed)


def _rounds(pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    some: list[_Piece] = []
    size = 0
    for piece in pieces:
        some.append(piece)
        size += len(piece.block[0]) + len(piece.block[1])
        if size > _ROUND_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


class _Reader:
    def __init__(self, session: Session, question: Question) -> None:
        self._session = session
        self._question = question
        self._step = min(
            END, question.step // timedelta(seconds=SLOT_SECONDS) if question.step else END
        )
        self._resolutions = [
            each for each in (DAY, HOUR, FINE) if not question.step or self._step % each == 0
        ]
        self._derived = derived_in(question.where)
        self._getters = [label_getter(name) for name in (*question.by, "unit")]
        self._scopes: list[_Scope] = []
        #: For each filter, whether it selects each kind: 1, 0, or -1 until that is needed.
        self._verdicts: dict[Filter, Ints] = {}
        self._families = np.array(session.kinds.families, np.int64)
        self._kind_labels: dict[int, tuple[list[str | None], bool]] = {}
        #: The number of each group.
        self.groups: dict[Labels, int] = {}

    def pieces(self) -> Iterator[_Piece]:
        question, database = self._question, self._session.database
        by_version = question.names_version
        for host in self._hosts():
            of_host = given(question.where, host=host.name)
            changes = [
                (slot // HOUR * HOUR if slot < host.thinned else slot, name)
                for slot, name in (host.versions if by_version else ())
            ]
            for version, low, high in versions.spans(changes, *question.slots):
                where = given(of_host, version=version) if by_version else of_host
                if where == NOTHING or high <= host.oldest or low > host.newest:
                    continue
                if not (families := self._wanted_families(host, where)):
                    continue
                scope = len(self._scopes)
                self._scopes.append(_Scope({"host": host.name, "version": version}, where))
                low, high = self._widened(host, low, high)
                query = "SELECT cells, buckets FROM fresh WHERE host = ?"
                for block in database.execute(query, [host.number]):
                    yield _Piece(block, low, high, scope)
                for resolution, first, end in _cover(low, high, self._resolutions):
                    for block in database.execute(
                        f"""SELECT cells, buckets FROM blocks WHERE resolution = ? AND host = ?
                            AND family IN ({families}) AND start > ? AND start < ?""",
                        [resolution, host.number, first - SPANS[resolution], end],
                    ):
                        yield _Piece(block, first, end, scope)

    def _hosts(self) -> list[Host]:
        """One host stands for all, if the question tells none apart. It has no derived metrics."""
        question, allowed = self._question, self._question.selection.hosts
        tells_apart = question.names_version or ("host", False) in question.names
        if allowed is None and not tells_apart and not self._derived:
            return self._session.hosts([ALL_HOSTS])
        return [host for host in self._session.hosts(allowed) if host.name != ALL_HOSTS]

    def cells(self, pieces: Sequence[_Piece]) -> Cells:
        """The wanted cells, merged by group and step."""
        cells, lengths = decode_cells([piece.block for piece in pieces])
        low, high, scope = np.repeat(np.array([piece[1:] for piece in pieces]).T, lengths, axis=1)
        width, first = len(self._families), pieces[0].scope
        pairs, place = numbered((scope - first) * width + cells.series)
        groups = [self._group(*divmod(pair + first * width, width)) for pair in pairs.tolist()]
        series = np.array(groups, np.int64)[place]
        is_wanted = (series >= 0) & (cells.slot >= low) & (cells.slot < high)
        return cells._replace(series=series).where(is_wanted).coarsened(self._step)

    def _group(self, scope: int, kind: int) -> int:
        """Twice the number of the group, plus one for failed records; or -1 if it is not wanted."""
        labels, where = self._scopes[scope]
        if self._verdicts[where][kind] != 1:
            return -1
        if kind not in self._kind_labels:
            example = self._session.kinds.examples[kind]
            self._kind_labels[kind] = [get(example) for get in self._getters], _has_failed(example)
        own, has_failed = self._kind_labels[kind]
        key = (*map(labels.get, self._question.by, own), own[-1])
        return 2 * self.groups.setdefault(key, len(self.groups)) + has_failed

    def _wanted_families(self, host: Host, where: Filter) -> str:
        """The families of the host's kinds that the filter selects, as a list for SQL."""
        if (verdicts := self._verdicts.get(where)) is None:
            verdicts = self._verdicts[where] = np.full(len(self._families), -1)
        if untried := host.kinds[verdicts[host.kinds] < 0].tolist():
            selects, known = matcher(where), self._session.kinds
            for number in untried:
                kind = known.kinds[number]
                is_hidden = kind.is_derived and kind.metric not in self._derived
                verdicts[number] = not is_hidden and selects(known.examples[number])
        wanted = self._families[host.kinds[verdicts[host.kinds] == 1]]
        return ", ".join(map(str, sorted(set(wanted.tolist()))))

    def _widened(self, host: Host, low: int, high: int) -> tuple[int, int]:
        """Move each end outwards where that adds no record, or where only hours are left."""
        first, end = self._question.slots
        if low <= host.oldest:
            low = 0
        elif low == first and low < host.thinned:
            low = low // HOUR * HOUR
        if high > host.newest:
            high = END // DAY * DAY
        elif high == end and high < host.thinned:
            high = -(-high // HOUR) * HOUR
        return low, high


def _cover(low: int, high: int, resolutions: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Cut a period into stretches, each with the coarsest resolution that fits it."""
    if low >= high:
        return
    resolution, *finer = resolutions
    first, end = -(-low // resolution) * resolution, high // resolution * resolution
    if first >= end:
        yield from _cover(low, high, finer)
    else:
        yield from _cover(low, first, finer)
        yield resolution, first, end
        yield from _cover(end, high, finer)
