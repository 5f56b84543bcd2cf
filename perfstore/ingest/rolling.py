"""Adding the archive's segments to the roll-ups, a step at a time."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from perflog.internal.errors import PerflogError
from perfstore.archive import Archive
from perfstore.index import Index, ShortOfMemoryError
from perfstore.index.embedded import DuckDBIndex
from perfstore.index.extract import Extract
from perfstore.index.temporary import temporary_index
from perfstore.ingest import reconciling
from perfstore.rollups import (
    Crowding,
    Position,
    Rollups,
    RollupsDamagedError,
    RollupsUnavailableError,
)

_log = logging.getLogger(__name__)

#: With more records or segments than this still to add, queries do not wait for the roll-ups.
MAX_BACKLOG_RECORDS, MAX_BACKLOG_SEGMENTS = 3_000_000, 20_000


#: A transfer's size is part of the derived metrics up to this long after its record.
_REACH = timedelta(days=1)


class Loss(NamedTuple):
    """A segment that answers lack, because it is damaged or cannot be indexed."""

    host: str
    records: int
    #: The time of its latest record, if that is known.
    last: datetime | None

    def bears_on(self, since: datetime | None) -> bool:
        """Whether the answer for a period that starts at `since` may be different without it."""
        return since is None or self.last is None or self.last + _REACH >= since


class Roller:
    """The writer's steps on the roll-ups, and what answers lack. Any thread may read the latter.

    Unlike the index, the roll-ups would count a segment twice if it were added twice. So they
    keep their own `Position`, and move it in the transaction that adds the segments. That also
    lets several processes share them: of two that take the same step, only the first has an effect.
    """

    def __init__(self, archive: Archive, index: Index, rollups: Rollups, scratch: Path) -> None:
        self._archive, self._index, self._rollups, self._scratch = archive, index, rollups, scratch
        #: The segments that the index or the roll-ups could not take.
        self.losses: dict[int, Loss] = {}
        #: For each host, the records that were past the limit of series.
        self.crowded: dict[str, Crowding] = {}
        #: Why the roll-ups cannot be used, if that is so.
        self.failure = ""
        self._share_built: float | None = None
        self._is_compared = False
        #: Where the roll-ups stood when a step last found nothing to do.
        self._at_rest: Position | None = None

    @property
    def building(self) -> float | None:
        """The share of the roll-ups that is built, or `None` if queries can use them."""
        return (self._share_built or 0.0) if self.failure else self._share_built

    def has_reached(self, last: int) -> bool:
        """Whether no step is needed to reach `last`. It reads the file, which may be a new one."""
        position = self._rollups.position()
        return position == self._at_rest and position.through >= last and self.building is None

    def note_failure(self, error: RollupsUnavailableError) -> None:
        if str(error) != self.failure:
            _log.warning("answers come from the records, because %s", error)
        self.failure = str(error)

    def discard(self, cause: RollupsDamagedError) -> None:
        self._share_built = 0.0
        with suppress(RollupsUnavailableError):
            aside = self._rollups.set_aside()
            _log.warning("%s; they are built again, and the old ones are now in %s", cause, aside)

    def leave_out(self, counts: Mapping[int, int]) -> None:
        """Pass over these segments until `retry`, and have answers say so."""
        for sequence, records in counts.items():
            host, last = self._archive.host_and_last(sequence)
            self.losses = self.losses | {sequence: Loss(host or "an unknown host", records, last)}

    def retry(self) -> None:
        counts = {sequence: loss.records for sequence, loss in self.losses.items()}
        still = reconciling.index_segments(self._archive, self._index, counts, self._scratch)
        self._at_rest, self.losses = None, {sequence: self.losses[sequence] for sequence in still}

    def forget(self) -> None:
        """Assume nothing more of the archive or the index, since one has lost something."""
        self._at_rest, self.losses, self._is_compared = None, {}, False

    def assess(self) -> bool:
        """Whether the roll-ups are near enough to the archive's end to wait for."""
        if not self._is_compared:
            self._compare()
            self._is_compared = True
        archive, through = self._archive, self._rollups.position().through
        waiting = archive.counts(through, MAX_BACKLOG_SEGMENTS)
        if len(waiting) < MAX_BACKLOG_SEGMENTS and sum(waiting.values()) <= MAX_BACKLOG_RECORDS:
            self._share_built = None
        else:
            self._share_built = archive.tally(through) / max(1, archive.tally(archive.newest()))
        self.crowded = self._rollups.crowded()
        return self._share_built is None

    def _compare(self) -> None:
        """Begin again if the archive has lost or regained segments, as after a restore."""
        archive, position = self._archive, self._rollups.position()
        through, horizon = position.through, archive.horizon()
        if through <= horizon:
            return
        is_same = position.horizon != horizon or position.segments == archive.tally(through)
        if not (is_same and archive.has(through)) and archive.horizon() == horizon:
            self.reset()

    def reset(self) -> None:
        """Begin again, keeping the days that have a record from an expired segment."""
        # An archive that has lost a `.ends` file no longer knows how far retention had come.
        expired = self._rollups.last_expired()
        if oldest := self._archive.after(0, 1):
            expired = min(expired, oldest[0] - 1)
        self._rollups.reset(max(expired, self._archive.horizon()))

    def step(self, last: int) -> int | None:
        """Add some segments up to `last`. Returns their records, or `None` if there are no more.

        If that fails, half as many are tried, down to the one segment that is at fault. That one
        is left out, and noted in the position as missing, so that it holds up no other.
        """
        start, most = self._rollups.position(), reconciling.WINDOW
        while True:
            end, counts = self._plan(start, last, most)
            try:
                records = self._add(start, end, counts)
                break
            except Exception as error:
                is_general = isinstance(error, (PerflogError, OSError))
                if not counts or (is_general and not isinstance(error, ShortOfMemoryError)):
                    raise
                if len(counts) > 1:
                    most = len(counts) // 2
                    continue
                self.leave_out(counts)
                message = "segment %d is left out of the roll-ups: %s"
                _log.error(message, *counts, error, exc_info=None if is_general else error)
        if records is None:
            self._at_rest = start
        else:
            self.assess()
        return records

    def _plan(self, start: Position, last: int, most: int) -> tuple[Position, dict[int, int]]:
        """The position if none of the next segments is added, and their numbers of records."""
        archive, through, missing, skip = self._archive, start.through, start.missing, self.losses
        if through < last:
            counts = _first_step(archive.counts(through, most), last, start)
            through, missing = max(counts, default=last), missing.union(counts)
        else:
            missing = frozenset(each for each in missing if each in skip or archive.has(each))
            ready = [sequence for sequence in sorted(missing) if sequence not in skip][:most]
            counts = _first_step({each: _records(archive, each) for each in ready}, last, start)
        counts = {sequence: count for sequence, count in counts.items() if sequence not in skip}
        return start._replace(through=through, missing=missing), counts

    def _add(self, start: Position, end: Position, counts: Mapping[int, int]) -> int | None:
        archive = self._archive
        with self._extract(counts) as extract:
            if extract:
                end = end._replace(missing=end.missing - extract.segments)
                unread = filter(archive.has, counts.keys() - extract.segments)
                self.leave_out({sequence: counts[sequence] for sequence in unread})
            if end == start:
                return 0 if counts else None
            horizon, tally = archive.horizon(), archive.tally(end.through)
            # `_compare` tells a restored archive by its number of segments, which retention also
            # changes. So the number is kept with its horizon, or with none if that has just moved.
            horizon = horizon if horizon == archive.horizon() else -1
            self._rollups.add(start, end._replace(horizon=horizon, segments=tally), extract)
        return sum(counts.values())

    @contextmanager
    def _extract(self, counts: Mapping[int, int]) -> Iterator[Extract | None]:
        if not counts:
            yield None
        elif isinstance(self._index, DuckDBIndex):
            with self._index.extract(list(counts)) as extract:
                yield extract
        else:  # Decoding the segments again is much quicker than reading them from OpenSearch.
            with temporary_index(self._scratch) as index:
                reconciling.index_segments(self._archive, index, counts, self._scratch)
                with index.extract(list(counts)) as extract:
                    yield extract


def _first_step(counts: Mapping[int, int], last: int, start: Position) -> dict[int, int]:
    """The first segments. No step has some that the kept days hold, and some that they do not."""
    if min(counts, default=last) <= start.kept_through:
        last = min(last, start.kept_through)
    return reconciling.first_step(counts, last)


def _records(archive: Archive, sequence: int) -> int:
    return archive.counts(sequence - 1, 1).get(sequence, 0)
