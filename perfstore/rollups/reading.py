"""Answering a question from the roll-ups, with the coarsest cells that fit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import FAILED, NOTHING, given
from perflog.internal.query.filter import Filter, comparisons, matcher
from perflog.internal.query.summary import label_getter
from perfstore.batching import batches
from perfstore.rollups import versions
from perfstore.rollups.answer import MAX_POINTS, TOO_LARGE, Aggregates, Figures, Labels
from perfstore.rollups.blocks import Block, Opened
from perfstore.rollups.cells import (
    DAY_SLOTS,
    FINE,
    HOUR_SLOTS,
    SLOT_SECONDS,
    Cells,
    Ints,
    Mask,
    numbered,
)
from perfstore.rollups.kinds import LOCAL
from perfstore.rollups.question import END, Aggregation, derived_in
from perfstore.rollups.tables import ALL_HOSTS, SPANS, Host, Session

# Blocks are decoded in rounds of this many compressed bytes, so that the work stays in the cache.
ROUND_BYTES = 256 << 10
#: Histograms are merged, and the finished ones made into figures, once they have so many buckets.
MERGE_BUCKETS = 300_000
_MAX_BUCKETS = 3_000_000

_OF_ONE_HOST = {("host", False), ("version", False), *((name, True) for name in LOCAL)}
_has_failed = matcher(FAILED)


class _Piece(NamedTuple):
    """A block, and what is wanted of it."""

    block: Block
    #: The slots that are wanted.
    low: int
    high: int
    #: The place of its host and version among the reader's scopes.
    scope: int
    #: The host's later pieces have nothing before this slot.
    since: int


class _Scope(NamedTuple):
    """One host while it ran one version."""

    #: The host and the version.
    labels: dict[str, str | None]
    #: Whether the rest of the filter selects each kind: 1, 0, or -1 if no host has had it yet.
    verdicts: Ints


def answer(session: Session, question: Aggregation, check: Callable[[], None]) -> Aggregates:
    """`check` is called now and then, and may raise to stop the work."""
    reader = _Reader(session, question)
    finished: list[Figures] = []
    parts: list[Cells] = []
    unmerged = points = 0
    for pieces in batches(reader.pieces(), lambda piece: sum(map(len, piece.block)), ROUND_BYTES):
        check()
        parts.append(reader.cells(pieces))
        unmerged += len(parts[-1].buckets)
        if unmerged >= max(MERGE_BUCKETS, len(parts[0].buckets)):
            cells = Cells.joined(parts).merged()
            is_finished = reader.is_finished(cells, pieces[-1])
            finished.append(Figures.of(cells.where(is_finished)))
            parts, unmerged = [cells.where(~is_finished)], 0
            points += len(finished[-1].group)
            if points > MAX_POINTS or len(parts[0].buckets) > _MAX_BUCKETS:
                raise UsageError(TOO_LARGE)
    finished.append(Figures.of(Cells.joined(parts).merged()))
    return Aggregates(question, list(reader.groups), Figures.joined(finished))


class _Reader:
    def __init__(self, session: Session, question: Aggregation) -> None:
        self._session = session
        self._question = question
        self._step = min(
            END, question.step // timedelta(seconds=SLOT_SECONDS) if question.step else END
        )
        self._resolutions = [
            each
            for each in (DAY_SLOTS, HOUR_SLOTS, FINE)
            if not question.step or self._step % each == 0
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
        #: The first host in each group.
        self._group_hosts: list[str | None] = []
        self._hosts = self._chosen_hosts()

    def pieces(self) -> Iterator[_Piece]:
        question, database = self._question, self._session.database
        by_version, slots = question.names_version, question.slots
        filtered = {each.name for each in comparisons(question.where) if not each.is_param}
        filters_host, filters_version = "host" in filtered, "version" in filtered
        for host in self._hosts:
            of_host = given(question.where, host=host.name) if filters_host else question.where
            changes = [
                (slot // HOUR_SLOTS * HOUR_SLOTS if slot < host.thinned else slot, name)
                for slot, name in (host.versions if by_version else ())
            ]
            for version, low, high in versions.spans(changes, *slots):
                where = given(of_host, version=version) if filters_version else of_host
                if where == NOTHING or high <= host.oldest or low > host.newest:
                    continue
                if not (families := self._wanted_families(host, where)):
                    continue
                scope = len(self._scopes)
                self._scopes.append(
                    _Scope({"host": host.name, "version": version}, self._verdicts[where])
                )
                low, high = self._widened(host, low, high)
                query = "SELECT cells, buckets FROM fresh WHERE host = ?"
                for block in database.execute(query, [host.number]):
                    yield _Piece(block, low, high, scope, low)
                for resolution, first, end in _cover(low, high, self._resolutions):
                    for start, block in self._blocks(host, families, resolution, first, end):
                        yield _Piece(block, first, end, scope, max(start, first))

    def is_finished(self, cells: Cells, last: _Piece) -> Mask:
        """Which of the cells no piece after this one can add to."""
        if len(self._hosts) > 1 and "host" not in self._question.by:
            return np.zeros(len(cells.slot), np.bool_)
        host = self._scopes[last.scope].labels["host"]
        is_earlier = np.array([each != host for each in self._group_hosts], np.bool_)
        is_finished: Mask = is_earlier[cells.series >> 1] | (cells.slot + self._step <= last.since)
        return is_finished

    def _blocks(
        self, host: Host, families: str, resolution: int, first: int, end: int
    ) -> Iterator[tuple[int, Block]]:
        """In order of their first slots. SQLite would sort the blocks themselves, on disk."""
        database = self._session.database
        listed = database.execute(
            f"""SELECT start, rowid FROM blocks WHERE resolution = ? AND host = ?
                AND family IN ({families}) AND start > ? AND start < ?""",
            [resolution, host.number, first - SPANS[resolution], end],
        )
        for start, row in sorted(listed):
            query = "SELECT cells, buckets FROM blocks WHERE rowid = ?"
            yield start, database.execute(query, [row]).fetchone()

    def _chosen_hosts(self) -> list[Host]:
        """One host stands for all, if the question tells none apart. It has no derived metrics."""
        question, allowed = self._question, self._question.selection.hosts
        tells_apart = not question.names.isdisjoint(_OF_ONE_HOST)
        if allowed is None and not tells_apart and not self._derived:
            return self._session.hosts([ALL_HOSTS])
        return [host for host in self._session.hosts(allowed) if host.name != ALL_HOSTS]

    def cells(self, pieces: Sequence[_Piece]) -> Cells:
        """The wanted cells, merged by group and step."""
        opened = Opened([piece.block for piece in pieces])
        bounds = np.array([piece[1:4] for piece in pieces]).T
        low, high, scope = np.repeat(bounds, opened.lengths, axis=1)
        scopes = self._scopes[pieces[0].scope : pieces[-1].scope + 1]
        verdicts = (each == 1 for each in {id(own): own for _, own in scopes}.values())
        is_wanted = (
            reduce(or_, verdicts)[opened.series] & (opened.slot >= low) & (opened.slot < high)
        )
        cells, scope = opened.cells(is_wanted), scope[is_wanted]
        width, first = len(self._families), pieces[0].scope
        pairs, place = numbered((scope - first) * width + cells.series)
        groups = [self._group(*divmod(pair + first * width, width)) for pair in pairs.tolist()]
        series = np.array(groups, np.int64)[place]
        return cells._replace(series=series).where(series >= 0).coarsened(self._step)

    def _group(self, scope: int, kind: int) -> int:
        """Twice the number of the group, plus one for failed records; or -1 if it is not wanted."""
        labels, verdicts = self._scopes[scope]
        if verdicts[kind] != 1:
            return -1
        if kind not in self._kind_labels:
            example = self._session.kinds.examples[kind]
            self._kind_labels[kind] = [get(example) for get in self._getters], _has_failed(example)
        own, has_failed = self._kind_labels[kind]
        key = (*map(labels.get, self._question.by, own), own[-1])
        if key not in self.groups:
            self.groups[key] = len(self.groups)
            self._group_hosts.append(labels["host"])
        return 2 * self.groups[key] + has_failed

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
            low = low // HOUR_SLOTS * HOUR_SLOTS
        if high > host.newest:
            high = END // DAY_SLOTS * DAY_SLOTS
        elif high == end and high < host.thinned:
            high = -(-high // HOUR_SLOTS) * HOUR_SLOTS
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
