"""Queries that are valid, but are unlikely to mean what their writer meant.

Each function returns sentences for the user. None of them changes what a query selects.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

from perflog.internal.query.filter import (
    FIELDS,
    And,
    Comparison,
    Filter,
    comparisons,
    parse_filter,
)
from perflog.internal.records.metrics import CATALOGUE, find_metric
from perflog.internal.records.units import Quantity

_CURLY_QUOTES = tuple("“”„‘’‚«»`")
_BITS = re.compile(r"\bvalue\s*[<>!=]=?\s*[\"']?[0-9.]+ ?([kKMGT])b/s")
_REGULAR_EXPRESSION = re.compile(r"^\^|\$$|^\.\*|\\[.dw]|\||\[.+\]|^%|%$")
_NAMES = {*FIELDS, *(name for row in CATALOGUE for name in (*row.parameters, *row.named))}
_KNOWN_VALUES = {
    "metric": {row.name for row in CATALOGUE},
    "system": {row.system for row in CATALOGUE},
}


def filter_slips(text: str) -> list[str]:
    """Slips so likely that they are worth telling whatever the filter selects."""
    found = [
        f"{prefix}b/s is read as {prefix}B/s, which is bytes: write {prefix}bit/s for bits"
        for prefix in _BITS.findall(text)
    ]
    for comparison in comparisons(parse_filter(text)):
        name, operand = comparison.name, comparison.operand
        if any(isinstance(w, str) and w.startswith(_CURLY_QUOTES) for w in (name, operand)):
            found.append("a curly quote or a backquote is read as text: quote with \" or '")
        elif comparison.is_param:
            found += name_slips([name])
        if name.endswith("id") and isinstance(operand, Quantity) and operand.value % 1:
            found.append(f"{name} is compared as a number, so 7.1 also matches 7.10: quote the id")
    return list(dict.fromkeys(found))


def name_slips(names: Iterable[str]) -> list[str]:
    """Names, in a filter or a grouping, that differ from a known one in letter case alone."""
    return [
        f"{name} is read as a parameter of that spelling: did you mean {name.lower()}?"
        for name in names
        if name not in _NAMES and name.lower() in _NAMES
    ]


def period_slips(since: datetime | None, until: datetime | None) -> list[str]:
    """Why a period can hold no record."""
    if since and until and until <= since:
        return [f"the period ends at {_plain(until)}, which is not after its start"]
    if since and since > datetime.now(timezone.utc):
        return [f"the period starts at {_plain(since)}, which is in the future"]
    return []


def why_empty(text: str) -> list[str]:
    """Guesses at why a filter selected nothing. They are too unsure to tell in any other case."""
    where = parse_filter(text)
    guesses = [guess for comparison in comparisons(where) for guess in _guesses(comparison)]
    return list(dict.fromkeys([*guesses, *_contradictions(where)]))


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.66)
    return by_lower_case[close[0]] if close else None


def _guesses(comparison: Comparison) -> Iterator[str]:
    name, operator, operand = comparison.name, comparison.operator, comparison.operand
    unknown = comparison.is_param and name.lower() not in _NAMES
    if unknown and (meant := nearest(name, FIELDS) or nearest(name, _NAMES)):
        yield f"{name} is no field, so it is read as a parameter: did you mean {meant}?"
    if not isinstance(operand, str):
        return
    has_wildcard = "*" in operand or "?" in operand
    known = () if comparison.is_param else _KNOWN_VALUES.get(name, ())
    if operator == "=" and has_wildcard:
        yield f"= takes * and ? as text: write {name} ~ for a glob"
    elif operator == "=" and "," in operand:
        yield f"= takes one value: write {name} = A or {name} = B for several"
    elif operator == "~" and _REGULAR_EXPRESSION.search(operand):
        yield "~ takes a glob, in which only * and ? are special"
    elif operator == "~" and not has_wildcard:
        yield "~ matches the whole text: put * around a part of it"
    elif operator == "=" and known:
        row = find_metric(operand) if name == "metric" else None
        meant = row.name if row else nearest(operand, known)
        if meant not in (None, operand):
            yield f"the catalogue has no {name} {operand[:100]}: did you mean {meant}?"


def _contradictions(where: Filter) -> Iterator[str]:
    terms = where.terms if isinstance(where, And) else ()
    required = [term for term in terms if isinstance(term, Comparison)]
    wanted: dict[tuple[str, bool], object] = {}
    for term in required:
        key = term.name, term.is_param
        if term.operator == "=" and wanted.setdefault(key, term.operand) != term.operand:
            yield f"no record has two values of {term.name}: join them with or"
    row = find_metric(str(wanted.get(("metric", False))))
    for term in required:
        if row and isinstance(term.operand, Quantity) and term.operand.unit not in (None, row.unit):
            yield f"{row.name} has the unit {row.unit}, and not {term.operand.unit}"


def _plain(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
