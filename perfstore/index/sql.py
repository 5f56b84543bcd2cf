"""Filters and summaries as SQL. Every text that a user chose is a bound parameter."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from perflog._filter import And, Comparison, Filter, Not, resolve_name
from perflog._line import escape, escape_key
from perflog._units import NUMBER, Quantity
from perfstore.decoding.rows import Series, to_micros
from perfstore.index.statistics import SCALE, SHARES

_SOURCE = "records JOIN series USING (series)"
# Looked up, never copied, so that not even a tree built by hand can put text in a statement.
_COLUMNS = {name: name for name in ("time", "value", *Series._fields)}
_OPERATORS = {symbol: symbol for symbol in ("=", "!=", "<", "<=", ">", ">=")}


class Statement(NamedTuple):
    text: str
    parameters: list[object]


def records(where: Filter, slowest: bool, limit: int | None) -> Statement:
    """Rows in the order of a record's fields."""
    sql = _Builder()
    text = f"""
        SELECT time, host, version, system, subsystem, subsubsystem, metric, params, value, unit
        FROM {_SOURCE} WHERE {sql.condition(where)}
        ORDER BY {"value DESC," if slowest else ""} time, segment, place
        {"" if limit is None else f"LIMIT {sql.bind(limit)}"}"""
    return Statement(text, sql.parameters)


def summary(where: Filter, by: Sequence[str], step: timedelta | None, *, sort: bool) -> Statement:
    """Rows of the keys, the count, the sum, the percentiles and the maximum.

    The sum and the percentiles are multiplied by `SCALE`. DuckDB's percentiles hold every value
    in memory. With `sort` they come from a sort instead, which is slower but can use the disk.
    """
    sql = _Builder()
    keys = [sql.text(*resolve_name(name)) for name in by]
    if step:
        width = f"{sql.bind(step // timedelta(microseconds=1))}::BIGINT"
        keys.append(f"time // {width} * {width}")  # The reader takes no time before 1970.
    keys.append("unit")
    names = ", ".join(f"key{number}" for number in range(len(keys)))
    source = f"""
        SELECT {", ".join(f"{key} AS key{number}" for number, key in enumerate(keys))}, value
        FROM {_SOURCE} WHERE {sql.condition(where)}"""
    scaled = f"value * {SCALE!r}::DOUBLE"
    percentiles = f"quantile_cont({scaled}, {list(SHARES)})"
    if sort:
        source = f"""
            SELECT *, row_number() OVER sorted - 1 AS rank, count(*) OVER sorted - 1 AS top
            FROM ({source})
            WINDOW sorted AS (
                PARTITION BY {names} ORDER BY value
                ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"""
        # The weight is zero for all but the two values on either side of the percentile.
        weights = (f"greatest(0, 1 - abs(rank - top * {share}::DOUBLE))" for share in SHARES)
        percentiles = f"[{', '.join(f'sum({scaled} * {weight})' for weight in weights)}]"
    text = f"""
        SELECT {names}, count(*), fsum({scaled}), {percentiles}, max(value)
        FROM ({source}) GROUP BY {names}
        ORDER BY {", ".join(f"key{number} NULLS FIRST" for number in range(len(keys)))}"""
    return Statement(text, sql.parameters)


class _Builder:
    def __init__(self) -> None:
        self.parameters: list[object] = []

    def bind(self, value: object) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}"

    def text(self, name: str, is_param: bool) -> str:
        """A field, or a parameter's value. NULL if the record has none."""
        if not is_param:
            return _COLUMNS[name]
        start = self.bind(f";{escape_key(name)}=")
        escaped = f"string_split(string_split(params, {start})[-1], ';')[1]"
        return f"CASE WHEN contains(params, {start}) THEN url_decode({escaped}) END"

    def condition(self, where: Filter) -> str:
        """An expression that is true where the filter is, and otherwise false or NULL."""
        if isinstance(where, Comparison):
            return self._comparison(where)
        if isinstance(where, Not):
            return f"NOT coalesce({self.condition(where.term)}, false)"
        word, empty = (" AND ", "true") if isinstance(where, And) else (" OR ", "false")
        return word.join(f"({self.condition(term)})" for term in where.terms) or empty

    def _comparison(self, where: Comparison) -> str:
        operand = where.operand
        found = self.text(where.name, where.is_param)
        if where.is_param and where.operator == "=" and isinstance(operand, str):
            # The search rules out most records much faster than taking them apart.
            pair = self.bind(f";{escape_key(where.name)}={escape(operand)}")
            return f"contains(params, {pair}) AND {found} = {self.bind(operand)}"
        if where.operator == "~":
            return f"regexp_full_match({found}, {self.bind(_regex(str(operand)))})"
        operator = _OPERATORS[where.operator]
        if isinstance(operand, datetime):
            return f"{found} {operator} {self.bind(to_micros(operand))}"
        if not isinstance(operand, Quantity):
            return f"{found} {operator} {self.bind(operand)}"
        number = f"{self.bind(operand.value)}::DOUBLE"
        if (where.name, where.is_param) == ("value", False):
            unit = "" if operand.unit is None else f" AND unit = {self.bind(operand.unit)}"
            return f"value {operator} {number}{unit}"
        cast = f"try_cast({found} AS DOUBLE)"
        numeric = f"regexp_full_match({found}, '{NUMBER}') AND isfinite({cast})"
        if operator == "!=":
            return f"{found} IS NOT NULL AND NOT coalesce({numeric} AND {cast} = {number}, false)"
        return f"{numeric} AND {cast} {operator} {number}"


def _regex(glob: str) -> str:
    """RE2 takes linear time, where LIKE would backtrack."""
    wild = {"*": ".*", "?": "."}
    return "(?s)" + "".join(wild.get(char) or f"\\x{{{ord(char):x}}}" for char in glob)
