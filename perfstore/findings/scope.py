"""A period of a store's records, which a question narrows and then sums up.

Hosts choose their metrics' names and parameters, so there can be any number of groups. Whatever
is grouped by those is streamed, and only the largest groups are kept.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any, Protocol

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import And, Comparison, Filter, Not, Or, resolve_name
from perflog.internal.query.summary import STATISTICS, Row
from perflog.internal.records.record import Record
from perfstore.index import Selection

#: A group's labels, and then its unit.
Key = tuple[Any, ...]

#: Figures are clamped to this, so that adding a few of them up cannot overflow.
_MAX_FIGURE = 1e300
_DEFAULT_LENGTH = timedelta(days=1)
_YEARS = range(1970, 3000)
_STEPS = [
    *(timedelta(seconds=n) for n in (1, 5, 15, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
]


def is_(name: str, *values: str) -> Filter:
    """A field or parameter that is one of `values`. The values need no quoting."""
    return Or(tuple(Comparison(*resolve_name(name), "=", value) for value in values))


def key_of(row: Row, by: Collection[str]) -> Key:
    return tuple(row[name] for name in by)


#: The records that say how long a host's work took: not the sampler's own time, nor job stalls.
TIMINGS = And((is_("unit", "s"), Not(is_("system", "sysinfo", "jobmon"))))


class Queryable(Protocol):
    """A store, or a view of one that is narrowed to a caller."""

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]: ...

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> Generator[Row, None, None]: ...


@dataclass(frozen=True)
class Scope:
    store: Queryable
    since: datetime
    until: datetime
    terms: tuple[Filter, ...] = ()

    @classmethod
    def of(cls, store: Queryable, since: datetime | None, until: datetime | None) -> Scope:
        """By default the period ends now, and is a day long."""
        until = until or datetime.now(UTC)
        if any(time.year not in _YEARS for time in (since or until, until)):
            raise UsageError(f"the period must lie between {_YEARS[0]} and {_YEARS[-1]}")
        if since is not None and since >= until:
            raise UsageError("the period is empty: since must be before until")
        return cls(store, since or until - _DEFAULT_LENGTH, until)

    def where(self, *terms: Filter | None) -> Scope:
        return replace(self, terms=(*self.terms, *(term for term in terms if term)))

    def before(self) -> Scope:
        """The period of the same length that ends where this one starts."""
        return replace(self, since=self.since - (self.until - self.since), until=self.since)

    def step(self, most: int) -> timedelta:
        """The shortest round step of which the period holds at most about `most`."""
        least = (self.until - self.since) / most
        return next((step for step in _STEPS if step >= least * 0.99), timedelta(least.days + 1))

    def summary(self, *by: str, step: timedelta | None = None) -> Iterator[Row]:
        with closing(self.store.summary(self._selection(), by, step)) as rows:
            yield from map(_bounded, rows)

    def largest(self, most: int, statistic: str, *by: str) -> dict[Key, Row]:
        """The `most` groups whose `statistic` is highest, in that order."""
        rows = heapq.nlargest(most, self.summary(*by), key=itemgetter(statistic))
        return {key_of(row, (*by, "unit")): row for row in rows}

    def series(self, keys: Collection[Key], *by: str, step: timedelta) -> dict[Key, list[Row]]:
        """A row for each step, for each of the groups in `keys`."""
        found: dict[Key, list[Row]] = {key: [] for key in keys}
        for row in self.summary(*by, step=step) if keys else ():
            found.get(key_of(row, (*by, "unit")), []).append(row)
        return found

    def records(self, limit: int | None = None, *, slowest: bool = False) -> Iterator[Record]:
        with closing(self.store.records(self._selection(), slowest=slowest, limit=limit)) as found:
            yield from found

    def _selection(self) -> Selection:
        return Selection(And(self.terms) if self.terms else None, self.since, self.until)


def _bounded(row: Row) -> Row:
    for name in STATISTICS:
        figure = row[name]  # It is None if it overflowed.
        if figure is None or abs(figure) > _MAX_FIGURE:
            row[name] = math.copysign(_MAX_FIGURE, figure or row["mean"] or row["max"] or -1)
    return row
