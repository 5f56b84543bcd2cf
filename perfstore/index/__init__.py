"""The index: a copy of the archive's records that can be queried, and built again at any time."""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple, Protocol

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.query.filter import And, Comparison, Filter, Or
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record

if TYPE_CHECKING:
    from perfstore.decoding import Batch
    from perfstore.index.columns import Columns


class IndexUnavailableError(TryLaterError):
    """The index cannot be reached, or cannot do the work just now."""


class ShortOfMemoryError(IndexUnavailableError):
    """A query ran out of memory or spill space. It may succeed when it runs alone."""


class IndexDamagedError(PerflogError):
    """The index must be built again from the archive."""


@dataclass(frozen=True)
class Selection:
    """The records that `where` selects, from `since` up to but not including `until`."""

    where: Filter | None = None
    since: datetime | None = None
    until: datetime | None = None
    #: The only hosts whose records the caller may see. `None` is all of them.
    hosts: Collection[str] | None = None
    #: A hint: no other segment has a selected record.
    segments: Collection[int] | None = None

    def as_filter(self) -> Filter:
        """The whole selection as one filter. An empty `And` is true, and an empty `Or` false."""
        limits = ((">=", self.since), ("<", self.until))
        terms: list[Filter] = [Comparison("time", False, op, at) for op, at in limits if at]
        if self.hosts is not None:
            terms.append(Or(tuple(Comparison("host", False, "=", host) for host in self.hosts)))
        if self.where is not None:
            terms.append(self.where)
        return And(tuple(terms))


class Indexed(NamedTuple):
    """What the index knows of a segment."""

    sequence: int
    digest: str
    records: int


class Decoded(NamedTuple):
    """A segment that is ready for the index."""

    sequence: int
    digest: str
    batch: Batch


class Extent(NamedTuple):
    """How many segments an index has, and the last of their sequence numbers."""

    segments: int
    last: int


class Index(Protocol):
    """What both engines do. Any thread may call any method."""

    def add(self, segments: Sequence[Decoded]) -> None:
        """Make the records of these segments queryable. Many at once cost less than one by one.

        Adding a segment again changes nothing. Another digest under the same number, as after
        the archive is restored from a backup, replaces the segment.
        """

    def generation(self) -> str:
        """A name for this copy of the index. It changes when the index is cleared or deleted."""

    def segments(self, first: int = 0, last: int | None = None) -> Iterator[Indexed]:
        """The segments from `first` to `last` that are wholly indexed, in order."""

    def tally(self) -> Extent:
        """All zeros if the index is empty."""

    def recount(self) -> Iterator[tuple[int, int]]:
        """Each sequence number that has records, in order, with a fresh count of them."""

    def remove(self, sequences: Collection[int]) -> None:
        """Forget these segments and their records."""

    def clear(self) -> None:
        """Forget everything."""

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        """Records in order of time, and then of their place in the archive.

        With `slowest`, the largest values come first.
        """

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        """The latest `limit` records as arrays, in the order of `records`.

        A record is left out if `ends` selects one of the same host and `jobid` that is later, or at
        most `END_SLACK_MICROS` earlier. That leaves those of jobs that have not ended.
        """

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> Generator[Row, None, None]:
        """The rows that `summarise` would make of the selected records."""

    def interrupt(self) -> None:
        """Cancel every query, now and from now on. Segments can still be added."""

    def close(self) -> None: ...
