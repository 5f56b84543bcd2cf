"""What is left of a filter once the host is known."""

from __future__ import annotations

from perflog.internal.query.filter import Comparison, Filter, Not, Or, matcher
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH


def on_host(where: Filter, host: str) -> Filter | bool:
    """The filter's result for every record of `host`, or else its terms on other fields."""
    if isinstance(where, Comparison):
        if where.name != "host" or where.is_param:
            return where
        return matcher(where)(Record(EPOCH, host, None, "", None, None, "", {}, 0, ""))
    if isinstance(where, Not):
        rest = on_host(where.term, host)
        return not rest if isinstance(rest, bool) else Not(rest)
    decisive = isinstance(where, Or)
    terms = [on_host(term, host) for term in where.terms]
    if any(term is decisive for term in terms):
        return decisive
    left = tuple(term for term in terms if not isinstance(term, bool))
    return type(where)(left) if left else not decisive
