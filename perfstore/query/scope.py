"""A period of a store's records, which a question narrows and then sums up."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import EVERYTHING, NOTHING, during, given, is_
from perflog.internal.query.filter import And, Comparison, Filter, Not, Or
from perflog.internal.query.summary import STATISTICS, Row
from perflog.internal.records.metrics import names_of
from perflog.internal.records.record import Record
from perflog.internal.records.units import Quantity
from perflog.internal.times import EPOCH
from perfstore.index import Selection
from perfstore.query.reader import Reader
from perfstore.rollups import Curve

#: Figures are clamped to this, so that adding a few of them up cannot overflow.
MAX_FIGURE = 1e300
_DEFAULT_LENGTH = timedelta(days=1)
#: A period longer than the first starts at a whole one of the second.
_CELLS = (
    (timedelta(days=31), timedelta(days=1)),
    (timedelta(days=2), timedelta(hours=1)),
    (timedelta(hours=3), timedelta(minutes=5)),
)
_STEPS_TO_SEARCH = 200
YEARS = range(1970, 3000)
_STEPS = [
    *(timedelta(seconds=n) for n in (1, 5, 15, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
]


#: A test of one of these fields keeps a part of a timing's records.
PARTIAL = ("value", "time", "version")


def of_whole_timings(where: Filter, outcome: bool = True) -> Filter:
    """The filter with each test of a `PARTIAL` field taken as met.

    A part cannot show whether a timing slowed. Under `value < 1s` a slowed timing seems to stop,
    and under `version = X` so does every timing of a host that was upgraded.
    """
    if isinstance(where, Comparison):
        if where.is_param or where.name not in PARTIAL:
            return where
        return EVERYTHING if outcome else NOTHING
    if isinstance(where, Not):
        return given(Not(of_whole_timings(where.term, not outcome)))
    return given(type(where)(tuple(of_whole_timings(term, outcome) for term in where.terms)))


#: The records that say how long a host's work took: not the sampler's own time, nor job stalls.
TIMINGS = And((is_("unit", "s"), Not(is_("system", "sysinfo", "jobmon"))))
#: Those of ARC's own work. A job's stages are mostly the batch system's and the job's own.
WORK = And((TIMINGS, Not(is_("metric", *names_of("stage", "job")))))


@dataclass(frozen=True)
class Scope:
    store: Reader
    since: datetime
    until: datetime
    terms: tuple[Filter, ...] = ()
    #: Only these hosts are read. That is far cheaper in a large fleet than a filter on `host`.
    hosts: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        store: Reader,
        since: datetime | None,
        until: datetime | None,
        length: timedelta = _DEFAULT_LENGTH,
    ) -> Scope:
        """By default the period ends now, and is a day long."""
        until = until or datetime.now(UTC)
        if any(time.year not in YEARS for time in (since or until, until)):
            raise UsageError(f"the period must lie between {YEARS[0]} and {YEARS[-1]}")
        if since is not None and since >= until:
            raise UsageError("the period is empty: since must be before until")
        return cls(store, since or until - length, until)

    def where(self, *terms: Filter | None) -> Scope:
        return replace(self, terms=(*self.terms, *(term for term in terms if term)))

    def on(self, hosts: Sequence[str] | None) -> Scope:
        return replace(self, hosts=hosts)

    def rounded(self) -> Scope:
        """Widened to the roll-ups' coarsest cells that suit its length, which are the cheapest."""
        cell = next((cell for least, cell in _CELLS if self.until - self.since > least), None)
        if cell is None:
            return self
        since, until = self.since - (self.since - EPOCH) % cell, self.until
        return replace(self, since=since, until=until + (EPOCH - until) % _CELLS[-1][1])

    def step(self, most: int) -> timedelta:
        """The shortest round step of which the period holds at most about `most`."""
        least = (self.until - self.since) / most
        step = next((step for step in _STEPS if step >= least * 0.99), timedelta(least.days + 1))
        return self.store.finest_step(self._selection(), (), step)

    def summary(self, *by: str, step: timedelta | None = None) -> Iterator[Row]:
        with closing(self.store.summary(self._selection(), by, step)) as rows:
            yield from map(_bounded, rows)

    def rollup(self, *by: str) -> list[Row]:
        """As `summary`, but quick, and with percentiles within 2 %."""
        return list(map(_bounded, self.store.rollup(self._selection(), by)))

    def curves(self, *by: str, step: timedelta) -> list[Curve]:
        return self.store.curves(self._selection(), by, step)

    def slowest(self, count: int) -> list[Record]:
        """The records with the highest values. The roll-ups' maxima show which steps hold them."""
        step = max(self.step(_STEPS_TO_SEARCH), _CELLS[-1][1])
        return self.slowest_among(count, self.curves(step=step), step)

    def slowest_among(self, count: int, curves: Sequence[Curve], step: timedelta) -> list[Record]:
        """As `slowest`, for a caller who has read curves that hold those records."""
        peaks = heapq.nlargest(
            count, (peak for each in curves for peak in zip(each.max, each.time, strict=True))
        )
        if not peaks:
            return []
        starts = [EPOCH + timedelta(seconds=int(time)) for _, time in peaks]
        least = Comparison("value", False, ">=", Quantity(float(peaks[-1][0]), None))
        narrowed = replace(
            self, since=max(min(starts), self.since), until=min(max(starts) + step, self.until)
        ).where(
            Or(tuple(during(start, start + step) for start in starts)),
            least if len(peaks) == count else None,
        )
        return list(narrowed.records(count, slowest=True))

    def records(self, limit: int | None = None, *, slowest: bool = False) -> Iterator[Record]:
        return self.store.records(self._selection(), slowest=slowest, limit=limit)

    def _selection(self) -> Selection:
        where = And(self.terms) if self.terms else None
        return Selection(where, self.since, self.until, self.hosts)


def _bounded(row: Row) -> Row:
    for name in STATISTICS:
        figure = row[name]  # It is None if it overflowed.
        if figure is None or abs(figure) > MAX_FIGURE:
            row[name] = math.copysign(MAX_FIGURE, figure or row["mean"] or row["max"] or -1)
    return row
