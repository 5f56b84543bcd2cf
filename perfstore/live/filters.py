"""A watcher's filter as one node gets it, with no word of any other host."""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from perflog.internal.query.filter import And, Comparison, Filter, FilterError, Not, parse_filter
from perflog.internal.records.record import format_time
from perfstore.rollups.question import EVERYTHING, NOTHING, given

_parsed = lru_cache(maxsize=64)(parse_filter)


def for_host(text: str, host: str) -> str | None:
    """What is left of a filter once `host` is known: "" matches every record, and `None` none."""
    rest = given(_parsed(text), host=host) if text else EVERYTHING
    if rest in (EVERYTHING, NOTHING):
        return "" if rest == EVERYTHING else None
    if rest == _parsed(text):
        return text
    try:
        _parsed(written := _written(rest))
    except FilterError:  # Quoting made it too long. To match more only makes records travel sooner.
        return ""
    return written


def _written(where: Filter) -> str:
    if isinstance(where, Comparison):
        return _comparison(where)
    if isinstance(where, Not):
        return f"not {_written(where.term)}"
    word = " and " if isinstance(where, And) else " or "
    return f"({word.join(map(_written, where.terms))})"


def _comparison(comparison: Comparison) -> str:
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
