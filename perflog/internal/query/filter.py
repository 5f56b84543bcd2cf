"""The filter language: text to a tree, and a tree to a test of records.

The indexes translate the same tree, and must follow the same rules:

- Logic has two values. A comparison with a field that is `None`, or with a missing parameter, is
  false, for `!=` as well. `Not` of it is true.
- A `str` operand compares by code point, with letter case. For `~` it is a glob over the whole
  text: `*` is any run of characters, `?` is any one, newlines included, and nothing else is
  special.
- The field `value` always has a `Quantity`. If that has a unit, the comparison is false for
  records of any other unit, for `!=` as well.
- A text field or a parameter may have a `Quantity` with no unit. Text that wholly matches
  `units.NUMBER`, and is finite as a double, is compared as that double. For other text, `!=` is
  true and the rest are false.
- The field `time` always has a `datetime`, in UTC.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple, Union

from perflog.internal.errors import UsageError
from perflog.internal.query.glob import glob_matcher
from perflog.internal.records.record import Record
from perflog.internal.records.units import Quantity, as_number, is_unit, parse_quantity
from perflog.internal.times import parse_instant

MAX_LENGTH = 4096
MAX_DEPTH = 16

#: The names that mean a record's field. Any other is a parameter's.
FIELDS = tuple(name for name in Record._fields if name != "params")


@dataclass(frozen=True)
class Comparison:
    #: One of `FIELDS`, or with `is_param` a parameter's key.
    name: str
    is_param: bool
    #: One of `= != < <= > >= ~`.
    operator: str
    operand: str | Quantity | datetime


@dataclass(frozen=True)
class And:
    terms: tuple[Filter, ...]


@dataclass(frozen=True)
class Or:
    terms: tuple[Filter, ...]


@dataclass(frozen=True)
class Not:
    term: Filter


Filter = Union[Comparison, And, Or, Not]


class FilterError(UsageError):
    """A filter that cannot be read. `position` counts characters from 1."""

    def __init__(self, cause: str, position: int) -> None:
        super().__init__(f"bad filter at position {position}: {cause}")
        self.position = position


def resolve_name(name: str) -> tuple[str, bool]:
    """What a name in a filter or a grouping means, and whether that is a parameter's key."""
    return name.removeprefix("params."), name not in FIELDS


def _iso_time(text: str) -> datetime:
    return parse_instant(text, timezone.utc)


def parse_filter(text: str, read_time: Callable[[str], datetime] = _iso_time) -> Filter:
    """Read a filter, or raise `FilterError`. `read_time` reads what `time` is compared with."""
    try:
        encoded = text[: MAX_LENGTH + 1].encode()
    except UnicodeEncodeError as error:
        raise FilterError("not valid UTF-8", error.start + 1) from None
    if len(encoded) > MAX_LENGTH:
        fits = encoded[:MAX_LENGTH].decode(errors="ignore")
        raise FilterError(f"longer than {MAX_LENGTH} bytes", len(fits) + 1)
    return _Grammar(text, read_time).whole()


def comparisons(where: Filter) -> Iterator[Comparison]:
    """Every comparison in a filter, from left to right."""
    if isinstance(where, Comparison):
        yield where
    else:
        for term in (where.term,) if isinstance(where, Not) else where.terms:
            yield from comparisons(term)


def matcher(
    where: Filter | None, since: datetime | None = None, until: datetime | None = None
) -> Callable[[Record], bool]:
    """A test for the records that `where` selects, from `since` up to but not including `until`."""
    terms = [Comparison("time", False, op, at) for op, at in ((">=", since), ("<", until)) if at]
    return _compile(And((*terms, where) if where else tuple(terms)))


OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _compile(where: Filter) -> Callable[[Record], bool]:
    if isinstance(where, Comparison):
        return _compile_comparison(where)
    if isinstance(where, Not):
        inner = _compile(where.term)
        return lambda record: not inner(record)
    tests = [_compile(term) for term in where.terms]
    if len(tests) == 1:
        return tests[0]
    decisive = isinstance(where, Or)

    def combined(record: Record) -> bool:
        for test in tests:
            if test(record) is decisive:
                return decisive
        return not decisive

    return combined


def _compile_comparison(where: Comparison) -> Callable[[Record], bool]:
    name, operand = where.name, where.operand
    if isinstance(operand, Quantity) and (name, where.is_param) == ("value", False):
        compare, (value, unit) = OPERATORS[where.operator], operand
        return lambda record: unit in (None, record.unit) and compare(record.value, value)
    holds = _test(where.operator, operand)
    if where.is_param:
        return lambda record: name in record.params and holds(record.params[name])
    index = Record._fields.index(name)
    return lambda record: record[index] is not None and holds(record[index])


def _test(symbol: str, operand: str | Quantity | datetime) -> Callable[[Any], bool]:
    if symbol == "~":
        return glob_matcher(str(operand))
    compare = OPERATORS[symbol]
    if not isinstance(operand, Quantity):
        return lambda found: compare(found, operand)
    value = operand.value

    def numerically(text: str) -> bool:
        number = as_number(text)
        return symbol == "!=" if number is None else compare(number, value)

    return numerically


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<bracket>[()])
      | (?P<operator>[<>!=]=|[=<>~])
      | (?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<word>[^\s()<>!=~"'&|]+)""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = ("and", "or", "not")
#: Other languages' operators, and ours for each.
_FOREIGN = {"=>": ">=", "=<": "<=", "<>": "!=", "=~": "~ and a glob", "!~": "not NAME ~ GLOB"}


def _tokens(text: str) -> Iterator[_Token]:
    index = 0
    while index < len(text):
        if (pair := text[index : index + 2]) in _FOREIGN:
            raise FilterError(f"{pair} is no operator: write {_FOREIGN[pair]}", index + 1)
        match = _TOKEN.match(text, index)
        if match is None and text[index] in "\"'":
            raise FilterError("this quote is never closed", index + 1)
        if match is None:
            raise FilterError(f"unexpected {text[index]!r}: write and, or, not", index + 1)
        kind, word = str(match.lastgroup), match[0]
        if kind == "quoted":
            word = re.sub(r"""\\([\\"'])""", r"\1", word[1:-1])
        elif kind == "bracket" or word.lower() in _KEYWORDS:
            kind = word.lower()
        if kind != "space":
            yield _Token(kind, word, index + 1)
        index = match.end()
    yield _Token("end", "", index + 1)


class _Grammar:
    """Recursive descent. `not` binds tightest, then `and`, then `or`."""

    def __init__(self, text: str, read_time: Callable[[str], datetime]) -> None:
        self._ahead = list(_tokens(text))[::-1]
        self._read_time = read_time

    def whole(self) -> Filter:
        tree = self._either(0)
        self._expect("'and', 'or' or the end (put text with spaces in quotes)", "end")
        return tree

    def _either(self, depth: int) -> Filter:
        terms = [self._both(depth)]
        while self._accept("or"):
            terms.append(self._both(depth))
        return Or(tuple(terms)) if len(terms) > 1 else terms[0]

    def _both(self, depth: int) -> Filter:
        terms = [self._term(depth)]
        while self._accept("and"):
            terms.append(self._term(depth))
        return And(tuple(terms)) if len(terms) > 1 else terms[0]

    def _term(self, depth: int) -> Filter:
        opening = self._accept("not", "(")
        if opening is None:
            return self._comparison()
        if depth == MAX_DEPTH:
            raise FilterError(f"nested more than {MAX_DEPTH} levels deep", opening.position)
        if opening.kind == "not":
            return Not(self._term(depth + 1))
        tree = self._either(depth + 1)
        self._expect("'and', 'or' or ')'", ")")
        return tree

    def _comparison(self) -> Comparison:
        name, is_param = resolve_name(self._expect("a name", "word", "quoted").text)
        sign = self._expect("one of = != < <= > >= ~", "operator")
        symbol = "=" if sign.text == "==" else sign.text
        token = self._expect("a value", "word", "quoted")
        if is_param or name not in ("time", "value"):
            number = as_number(token.text) if token.kind == "word" and symbol != "~" else None
            operand = token.text if number is None else Quantity(number, None)
            return Comparison(name, is_param, symbol, operand)
        if symbol == "~":
            raise FilterError(f"~ is for text: compare {name} with < or >", sign.position)
        text = token.text
        if name == "value" and self._ahead[-1].kind == "word" and is_unit(self._ahead[-1].text):
            text += " " + self._ahead.pop().text
        try:
            typed = parse_quantity(text) if name == "value" else self._read_time(text)
        except UsageError as error:
            raise FilterError(str(error), token.position) from None
        return Comparison(name, False, symbol, typed)

    def _accept(self, *kinds: str) -> _Token | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def _expect(self, wanted: str, *kinds: str) -> _Token:
        if token := self._accept(*kinds):
            return token
        token = self._ahead[-1]
        found = "the end" if token.kind == "end" else repr(token.text[:40])
        raise FilterError(f"expected {wanted}, found {found}", token.position)
