"""What is asked of the roll-ups, and the forms of the answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from perflog.internal.query.algebra import EVERYTHING, NOTHING, given
from perflog.internal.query.filter import Comparison, Filter, Not, comparisons, resolve_name
from perfstore.decoding.rows import Series, from_micros, to_micros
from perfstore.index import Selection
from perfstore.index.extract import HOLDING
from perfstore.rollups.cells import SLOT_BITS, SLOT_MICROS, SLOT_SECONDS, Floats, Ints
from perfstore.rollups.transfers import DERIVED

END = 1 << SLOT_BITS

_SLOT = timedelta(seconds=SLOT_SECONDS)
_LAST_SLOT = to_micros(datetime.fromisoformat("9999-12-31T00:00Z")) // SLOT_MICROS
_KNOWN = {*((name, False) for name in Series._fields), *((name, True) for name in HOLDING)}


class Curve(NamedTuple):
    """One group's figures, for each step that has records."""

    #: The value of each name in `by`.
    labels: dict[str, str | None]
    unit: str
    #: The start of each step, in seconds since 1970, ascending.
    time: Ints
    count: Ints  # type: ignore[assignment]
    failed: Ints
    sum: Floats
    max: Floats
    p50: Floats
    p95: Floats
    p99: Floats


@dataclass(frozen=True)
class Aggregation:
    selection: Selection
    by: Sequence[str]
    step: timedelta | None

    @property
    def where(self) -> Filter:
        return self.selection.where or EVERYTHING

    @cached_property
    def slots(self) -> tuple[int, int]:
        """The period, widened to whole slots."""
        since, until = self.selection.since, self.selection.until
        low = max(0, to_micros(since) // SLOT_MICROS) if since else 0
        return low, -(-to_micros(until) // SLOT_MICROS) if until else END

    @cached_property
    def names(self) -> set[tuple[str, bool]]:
        """The fields and parameters in the filter and the grouping."""
        filtered = {(each.name, each.is_param) for each in comparisons(self.where)}
        return filtered | set(map(resolve_name, self.by))

    @property
    def has_fine_step(self) -> bool:
        return bool(self.step and self.step % _SLOT)

    @property
    def names_version(self) -> bool:
        return ("version", False) in self.names

    @property
    def unkept_names(self) -> set[tuple[str, bool]]:
        """What the filter or the grouping names that roll-ups do not keep."""
        return self.names - _KNOWN

    def may_select(self, host: str) -> bool:
        allowed = self.selection.hosts
        return (allowed is None or host in allowed) and given(self.where, host=host) != NOTHING


def time_of(slot: int) -> datetime:
    return from_micros(min(max(slot, 0), _LAST_SLOT) * SLOT_MICROS)


def derived_in(where: Filter | None, wanted: bool = True) -> set[str]:
    """The derived metrics that a filter asks for by name, and not those that it shuts out."""
    if where is None:
        return set()
    if isinstance(where, Not):
        return derived_in(where.term, not wanted)
    if not isinstance(where, Comparison):
        return set().union(*(derived_in(term, wanted) for term in where.terms))
    asks = where.operator in (("=", "~") if wanted else ("!=",))
    is_metric = (where.name, where.is_param) == ("metric", False)
    return {name for name in DERIVED if asks and is_metric and where.operand == name}
