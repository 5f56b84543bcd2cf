"""A period of a store's records, which a question narrows and then sums up."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from perflog._errors import UsageError
from perflog._filter import And, Comparison, Filter, Not, Or, resolve_name
from perflog._record import Record
from perflog._summary import Row
from perfstore.index import Selection
from perfstore.store import Store

_DEFAULT_LENGTH = timedelta(days=1)
_YEARS = range(1970, 3000)
_STEPS = [
    *(timedelta(seconds=n) for n in (1, 5, 15, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
]


def is_(name: str, *values: str) -> Filter:
    """A field or parameter that is one of `values`. Being a tree, it needs no quoting."""
    return Or(tuple(Comparison(*resolve_name(name), "=", value) for value in values))


#: How long a host's work took. The sampler's own time and a job's stall are not that.
TIMINGS = And((is_("unit", "s"), Not(is_("system", "sysinfo", "jobmon"))))


@dataclass(frozen=True)
class Scope:
    store: Store
    since: datetime
    until: datetime
    terms: tuple[Filter, ...] = ()

    @classmethod
    def of(cls, store: Store, since: datetime | None, until: datetime | None) -> Scope:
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

    def summary(self, *by: str, step: timedelta | None = None) -> list[Row]:
        return list(self.store.summary(self._selection(), by, step))

    def records(self, limit: int | None, *, slowest: bool = False) -> list[Record]:
        with closing(self.store.records(self._selection(), slowest=slowest, limit=limit)) as found:
            return list(found)

    def _selection(self) -> Selection:
        return Selection(And(self.terms) if self.terms else None, self.since, self.until)
