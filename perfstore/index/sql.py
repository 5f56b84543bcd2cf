"""Filters and summaries as SQL. Every text that a user chose is a bound parameter."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from perflog.internal.query.filter import And, Comparison, Filter, Not, resolve_name
from perflog.internal.records.line import escape, escape_key
from perflog.internal.records.units import NUMBER, Quantity
from perfstore.decoding.rows import Series, to_micros
from perfstore.index import Selection
from perfstore.index.columns import END_SLACK_MICROS, MAX_PARAMS_CHARACTERS
from perfstore.index.statistics import SCALE, SHARES

_SOURCE = "records JOIN series USING (series)"
# DuckDB is slow to parse a longer list of numbers.
_MAX_LISTED = 200
_SCALED = f"value * {SCALE!r}::DOUBLE"
# Names and operators are looked up, so that not even a filter built by hand can inject SQL.
_COLUMNS = {name: name for name in ("time", "value", *Series._fields)}
_OPERATORS = {symbol: symbol for symbol in ("=", "!=", "<", "<=", ">", ">=")}


class Statement(NamedTuple):
    text: str
    parameters: list[object]


def records(selection: Selection, slowest: bool, limit: int | None) -> Statement:
    """The selected records, with a column for each field of `Record`."""
    sql = _Builder()
    text = f"""
        SELECT time, host, version, system, subsystem, subsubsystem, metric, params, value, unit
        FROM {_SOURCE} WHERE {sql.selected(selection)}
        ORDER BY {"value DESC," if slowest else ""} time, segment, place
        {"" if limit is None else f"LIMIT {sql.bind(limit)}"}"""
    return Statement(text, sql.parameters)


def columns(selection: Selection, limit: int, ends: Selection | None, *, latest: bool) -> Statement:
    """Up to `limit` of the selected records in no order: any of them, or else the `latest`."""
    sql, most = _Builder(), MAX_PARAMS_CHARACTERS
    source = f"(FROM {_SOURCE} WHERE {sql.selected(selection)}) AS own"
    if ends:
        jobid = parameter("';jobid='")
        source += f"""
            ANTI JOIN (
                SELECT host, {jobid} AS jobid, time FROM {_SOURCE} WHERE {sql.selected(ends)}
            ) AS ends
            ON own.host = ends.host AND {jobid} = ends.jobid
                AND own.time <= ends.time + {END_SLACK_MICROS}"""
    text = f"""
        SELECT time, segment, place, series, value,
            CASE WHEN strlen(params) > {most} THEN left(params, {most}) ELSE params END AS params
        FROM {source}
        {"ORDER BY time DESC, segment DESC, place DESC" * latest} LIMIT {sql.bind(limit)}"""
    return Statement(text, sql.parameters)


def count(selection: Selection) -> Statement:
    sql = _Builder()
    text = f"SELECT count(*) FROM {_SOURCE} WHERE {sql.selected(selection)}"
    return Statement(text, sql.parameters)


def summary(
    selection: Selection, by: Sequence[str], step: timedelta | None, *, large: bool
) -> Statement:
    """Rows of the keys, the count, the sum, the percentiles and the maximum.

    The sum and the percentiles are multiplied by `SCALE`. DuckDB's percentiles hold every value
    in memory. The statement for a `large` summary is slower, but needs little and can use the disk.
    """
    sql = _Builder()
    labels = [sql.text(*resolve_name(name)) for name in by]
    if step:
        width = f"{sql.bind(step // timedelta(microseconds=1))}::BIGINT"
        labels.append(f"time // {width} * {width}")  # The reader takes no time before 1970.
    columns = {f"key{number}": label for number, label in enumerate([*labels, "unit"])}
    selected = f"""
        SELECT {", ".join(f"{label} AS {key}" for key, label in columns.items())}, value
        FROM {_SOURCE} WHERE {sql.selected(selection)}"""
    keys = ", ".join(columns)
    if large:
        figures = _in_two_passes(selected, list(columns))
    else:
        figures = f"""
            SELECT {keys}, count(*), fsum({_SCALED}), quantile_cont({_SCALED}, {list(SHARES)}),
                max(value)
            FROM ({selected}) GROUP BY {keys}"""
    order = ", ".join(f"{key} NULLS FIRST" for key in columns)
    return Statement(f"{figures} ORDER BY {order}", sql.parameters)


def _in_two_passes(selected: str, columns: Sequence[str]) -> str:
    """Count each group's values in bands 3 % wide. Then sort only those that hold a percentile.

    A row stands for `size` values with `below` others under them, in a group whose highest rank
    is `top`. Its weight is the part that it has in the interpolation of a percentile.
    """
    keys = ", ".join(columns)
    same = " AND ".join(f"selected.{key} IS NOT DISTINCT FROM bands.{key}" for key in columns)
    weights = [
        f"least(1, greatest(0, below + size - top * {share}::DOUBLE))"
        f" - least(1, greatest(0, below - top * {share}::DOUBLE))"
        for share in SHARES
    ]
    return f"""
        WITH selected AS NOT MATERIALIZED (
            SELECT *, floor(32 * asinh(1e9 * least(1e99, greatest(-1e99, value))))::INTEGER AS band
            FROM ({selected})),
        bands AS MATERIALIZED (
            SELECT {keys}, band, count(*) AS size, fsum({_SCALED}) AS total, max(value) AS most,
                (sum(size) OVER (PARTITION BY {keys} ORDER BY band) - size)::BIGINT AS below,
                (sum(size) OVER (PARTITION BY {keys}) - 1)::BIGINT AS top
            FROM selected GROUP BY {keys}, band),
        near AS (
            SELECT {", ".join(f"bands.{key}" for key in columns)}, below AS start, top, value,
                count(*) AS size
            FROM selected JOIN bands ON {same} AND selected.band = bands.band
            WHERE {" OR ".join(f"{weight} > 0" for weight in weights)} GROUP BY ALL)
        SELECT {keys}, sum(size) FILTER (value IS NULL), fsum(total),
            [{", ".join(f"sum({_SCALED} * ({weight}))" for weight in weights)}], max(most)
        FROM (
            SELECT {keys}, size, total, most FROM bands
            UNION ALL BY NAME
            SELECT {keys}, size, top, value,
                start + sum(size) OVER (PARTITION BY {keys}, start ORDER BY value) - size AS below
            FROM near)
        GROUP BY {keys}"""


def among(column: str, sequences: Collection[int]) -> str:
    """Whether a column has one of these numbers, in a form that lets DuckDB skip row groups."""
    if not sequences:
        return "false"
    listed = ", ".join(f"{sequence:d}" for sequence in sequences)
    test = (
        f"IN ({listed})"
        if len(sequences) <= _MAX_LISTED
        else f"IN (SELECT unnest(string_split('{listed}', ', '))::BIGINT)"
    )
    return f"{column} BETWEEN {min(sequences):d} AND {max(sequences):d} AND {column} {test}"


def parameter(start: str) -> str:
    """The value of a parameter, or NULL. `start` is an expression for the text `;key=`."""
    escaped = f"string_split(string_split(params, {start})[-1], ';')[1]"
    return f"CASE WHEN contains(params, {start}) THEN url_decode({escaped}) END"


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
        return parameter(self.bind(f";{escape_key(name)}="))

    def selected(self, selection: Selection) -> str:
        condition = self.condition(selection.as_filter())
        if selection.segments is None:
            return condition
        return f"{among('segment', selection.segments)} AND ({condition})"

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
