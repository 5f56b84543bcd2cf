"""A watcher's filter as one node gets it, with no word of any other host."""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from perflog.internal.query.filter import (
    And,
    Comparison,
    Filter,
    FilterError,
    Not,
    comparisons,
    matcher,
    parse_filter,
)
from perflog.internal.records.record import Record, format_time
from perflog.internal.times import EPOCH

_parsed = lru_cache(maxsize=64)(parse_filter)


def for_host(text: str, host: str) -> str | None:
    """What is left of a filter once `host` is known: "" matches every record, and `None` none."""
    if not text or not any(map(_is_on_host, comparisons(_parsed(text)))):
        return text
    rest = _decide(_parsed(text), Record(EPOCH, host, None, "", None, None, "", {}, 0, ""))
    if isinstance(rest, bool):
        return "" if rest else None
    try:
        _parsed(rest)
    except FilterError:  # Quoting made it too long. To match more only makes records travel sooner.
        return ""
    return rest


def _is_on_host(comparison: Comparison) -> bool:
    return comparison.name == "host" and not comparison.is_param


def _decide(where: Filter, record: Record) -> str | bool:
    """The filter's result if the record's host decides it, or else the text of the other terms."""
    if isinstance(where, Comparison):
        return matcher(where)(record) if _is_on_host(where) else _written(where)
    if isinstance(where, Not):
        rest = _decide(where.term, record)
        return not rest if isinstance(rest, bool) else f"not {rest}"
    word, decisive = (" and ", False) if isinstance(where, And) else (" or ", True)
    terms = [_decide(term, record) for term in where.terms]
    if decisive in terms:
        return decisive
    texts = [term for term in terms if isinstance(term, str)]
    return f"({word.join(texts)})" if texts else not decisive


def _written(comparison: Comparison) -> str:
    operand = comparison.operand
    if isinstance(operand, str):
        value = _quoted(operand)
    elif isinstance(operand, datetime):
        value = _quoted(format_time(operand))
    else:
        value = (
            _quoted(f"{operand.value!r} {operand.unit}") if operand.unit else repr(operand.value)
        )
    name = _quoted(f"params.{comparison.name}") if comparison.is_param else comparison.name
    return f"{name} {comparison.operator} {value}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", text) + '"'
