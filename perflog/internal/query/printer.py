"""A filter's tree as text that `parse_filter` reads back."""

from __future__ import annotations

import re
from datetime import datetime

from perflog.internal.query.filter import And, Comparison, Filter, Not
from perflog.internal.records.record import format_time


def filter_text(where: Filter) -> str:
    if isinstance(where, Comparison):
        return _comparison(where)
    if isinstance(where, Not):
        return f"not {filter_text(where.term)}"
    word = " and " if isinstance(where, And) else " or "
    return f"({word.join(map(filter_text, where.terms))})"


def typed(name: str, value: str | None) -> str:
    """A test for a value, or for having none, as a person would type it."""
    if value is None:
        return f"not {name} ~ *"
    is_plain = re.fullmatch(r"(?!(and|or|not)$)[A-Za-z][\w.-]*|[0-9]{1,9}", value, re.I)
    return f"{name} = {value if is_plain else _quoted(value)}"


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
