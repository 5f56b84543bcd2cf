"""Building filters, and taking them apart."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from perflog.internal.query.filter import And, Comparison, Filter, Not, Or, matcher, resolve_name
from perflog.internal.records.metrics import ERROR_PARAMETERS, FAILED_VALUES, names_of
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH

EVERYTHING, NOTHING = And(()), Or(())
#: A record to fill in, for trying a filter on single values.
BLANK = Record(EPOCH, None, None, "", None, None, "", {}, 0, "")


def is_(name: str, *values: str) -> Filter:
    """A field or parameter that is one of `values`. The values need no quoting."""
    return Or(tuple(Comparison(*resolve_name(name), "=", value) for value in values))


#: The records of which `has_failed` is true.
FAILED = Or(
    (
        *(Comparison(key, True, "!=", "0") for key in ERROR_PARAMETERS),
        *(is_(key, value) for key, value in FAILED_VALUES),
        is_("metric", *names_of("failure")),
    )
)


def during(since: datetime, until: datetime) -> Filter:
    return And((Comparison("time", False, ">=", since), Comparison("time", False, "<", until)))


def given(where: Filter, **fields: str | None) -> Filter:
    """What is left of a filter when some fields are known. It may be `EVERYTHING` or `NOTHING`."""
    if isinstance(where, Comparison):
        if where.is_param or where.name not in fields:
            return where
        record = BLANK._replace(**fields)  # type: ignore[arg-type]
        return EVERYTHING if matcher(where)(record) else NOTHING
    if isinstance(where, Not):
        inner = given(where.term, **fields)
        return NOTHING if inner == EVERYTHING else EVERYTHING if inner == NOTHING else Not(inner)
    neutral, decisive = (EVERYTHING, NOTHING) if isinstance(where, And) else (NOTHING, EVERYTHING)
    terms = [left for term in where.terms if (left := given(term, **fields)) != neutral]
    return decisive if decisive in terms else type(where)(tuple(terms))


def conjuncts(where: Filter) -> Iterator[Filter]:
    if isinstance(where, And):
        for term in where.terms:
            yield from conjuncts(term)
    else:
        yield where
