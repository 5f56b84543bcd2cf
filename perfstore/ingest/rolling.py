"""Adding the archive's segments to the roll-ups, a step at a time."""

from __future__ import annotations

import logging
from collections.abc import Collection, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from perflog.internal.errors import PerflogError
from perfstore.archive import Archive
from perfstore.index import Index, ShortOfMemoryError
from perfstore.index.embedded import DuckDBIndex
from perfstore.index.extract import Extract
from perfstore.index.temporary import temporary_index
from perfstore.ingest import reconciling
from perfstore.rollups import Position, Rollups

_log = logging.getLogger(__name__)

#: A step takes segments until it has this many records.
STEP_RECORDS = 400_000
#: With more records or segments than this still to add, queries do not wait for the roll-ups.
MAX_BACKLOG_RECORDS, MAX_BACKLOG_SEGMENTS = 3_000_000, 20_000


class Roller:
    """One thread at a time may take steps. Other processes may take them too."""

    def __init__(self, archive: Archive, index: Index, rollups: Rollups, scratch: Path) -> None:
        self._archive = archive
        self._index = index
        self._rollups = rollups
        self._scratch = scratch
        #: The segments that could not be added, with their records. Empty it to try them again.
        self.refused: dict[int, int] = {}

    def check(self) -> None:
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

    def share_built(self) -> float | None:
        """How much is done, if the rest is too much to wait for."""
        through = self._rollups.position().through
        waiting = self._archive.counts(through, MAX_BACKLOG_SEGMENTS)
        if len(waiting) < MAX_BACKLOG_SEGMENTS and sum(waiting.values()) <= MAX_BACKLOG_RECORDS:
            return None
        return self._archive.tally(through) / max(1, self._archive.tally(self._archive.newest()))

    def step(self, last: int, skip: Collection[int]) -> int | None:
        """Add some segments up to `last`, but for those in `skip`, which are noted as missing.

        Returns how many records that was, or `None` if there was nothing to do. A segment that
        cannot be added is logged and put in `refused`, so that it holds up no other.
        """
        start, most = self._rollups.position(), reconciling.WINDOW
        while True:
            end, counts = self._plan(start, last, {*skip, *self.refused}, most)
            try:
                return self._add(start, end, counts)
            except Exception as error:
                is_general = isinstance(error, (PerflogError, OSError))
                if not counts or (is_general and not isinstance(error, ShortOfMemoryError)):
                    raise
                if len(counts) > 1:
                    most = len(counts) // 2
                    continue
                self.refused = self.refused | counts
                message = "segment %d is left out of the roll-ups: %s"
                _log.error(message, *counts, error, exc_info=None if is_general else error)

    def _plan(
        self, start: Position, last: int, skip: Container[int], most: int
    ) -> tuple[Position, dict[int, int]]:
        """The position if none of the next segments is added, and their numbers of records."""
        archive, through, missing = self._archive, start.through, start.missing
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
                self.refused = self.refused | {sequence: counts[sequence] for sequence in unread}
            if end == start:
                return 0 if counts else None
            horizon, tally = archive.horizon(), archive.tally(end.through)
            # If retention has run meanwhile, the tally belongs to no horizon.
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
    taken, records = {}, 0
    for sequence, count in counts.items():
        if sequence > last or (records and records + count > STEP_RECORDS):
            break
        taken[sequence] = count
        records += count
    return taken


def _records(archive: Archive, sequence: int) -> int:
    return archive.counts(sequence - 1, 1).get(sequence, 0)
