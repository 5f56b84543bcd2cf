"""Queries that are valid, but are unlikely to mean what their writer meant.

Each function returns sentences for the user. None of them changes what a query selects.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime, timezone, tzinfo

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import (
    FIELDS,
    And,
    Comparison,
    Filter,
    comparisons,
    parse_filter,
)
from perflog.internal.query.glob import glob_matcher
from perflog.internal.records.metrics import CATALOGUE, JOB_STATES, find_metric
from perflog.internal.records.units import NUMBER, UNITS, Quantity, is_unit
from perflog.internal.times import find_zone

_CURLY_QUOTES = tuple("“”„‘’‚«»`")
_BITS = re.compile(r"\bvalue\s*[<>!=]=?\s*[\"']?[0-9.]+ ?([kKMGT])b/s")
_REGULAR_EXPRESSION = re.compile(r"^\^|\$$|^\.\*|\\[.dw]|\||\[.+\]|^%|%$")
_WITH_UNIT = re.compile(rf"{NUMBER} ?(\D+)")
#: What people call a record's `value`.
_MEASUREMENTS = ("duration", "elapsed", "latency", "seconds", "size", "bytes", "speed")
_STATES = (*JOB_STATES, "PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "TRANSFERRING")
#: Names whose values are always written in one letter case.
_LETTER_CASE: dict[str, Callable[[str], str]] = {
    "state": lambda text: text.upper() if text.strip("*").upper() in _STATES else text,
    **dict.fromkeys(("host", "lrms", "stage", "finishstate", "status", "role", "mode"), str.lower),
}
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
            found += _case_slips(name)
        found += _wrong_matches(comparison)
    return list(dict.fromkeys(found))


def _wrong_matches(comparison: Comparison) -> Iterator[str]:
    """Slips that select the wrong records, so that no empty answer shows them."""
    name, operator, operand = comparison.name, comparison.operator, comparison.operand
    if isinstance(operand, Quantity) and name.endswith("id"):
        if operand.value % 1:
            yield f"{name} is compared as a number, so 7.1 also matches 7.10: quote the id"
        elif operand.value > 2**53:
            yield f"{name} is compared as a number, of which only 15 digits count: quote the id"
    if not isinstance(operand, str):
        return
    if operator == "!=" and "*" in operand:
        yield f"!= takes * as text: write not {name} ~ for a glob"
    if operator[0] in "<>" and (amount := _WITH_UNIT.fullmatch(operand)) and is_unit(amount[1]):
        yield f"{name} is compared with {operand[:40]} as text: only value takes a unit"


def name_slips(names: Iterable[str]) -> list[str]:
    """Names in a grouping that are nearly known ones. Such a name puts all records in one group."""
    found: list[str] = []
    for name in names:
        found += _case_slips(name)
        if name.lower() not in _NAMES and (meant := nearest(name, _NAMES, likeness=0.85)):
            found.append(f"{name} is read as a parameter of that spelling: did you mean {meant}?")
    return found


def _case_slips(name: str) -> Iterator[str]:
    if name not in _NAMES and name.lower() in _NAMES:
        yield f"{name} is read as a parameter of that spelling: did you mean {name.lower()}?"


def zone_slips() -> list[str]:
    """A `TZ` that is misspelt, or that a host with no zone database cannot look up."""
    name = os.environ.get("TZ", "").removeprefix(":")
    if re.fullmatch(r"[A-Za-z]+(/[A-Za-z_-]+)+", name):
        try:
            find_zone(name)
        except UsageError:
            return [f"TZ={name} is no zone that this host knows, so times are read as UTC"]
    return []


def period_slips(
    since: datetime | None, until: datetime | None, zone: tzinfo = timezone.utc
) -> list[str]:
    """Why a period can hold no record."""
    if since and until and until <= since:
        return [f"the period ends at {_plain(until, zone)}, which is not after its start"]
    if since and since > datetime.now(timezone.utc):
        return [f"the period starts at {_plain(since, zone)}, which is in the future"]
    return []


def why_empty(text: str | None) -> list[str]:
    """Guesses at why a filter selected nothing. They are too unsure to tell in any other case."""
    where = parse_filter(text) if text else And(())
    guesses = [guess for comparison in comparisons(where) for guess in _guesses(comparison)]
    return list(dict.fromkeys([*guesses, *_contradictions(where)]))


def nearest(name: str, known: Iterable[str], likeness: float = 0.66) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[close[0]] if close else None


def closest(name: str, known: Collection[str]) -> str | None:
    """The known name with a word that begins with `name`, or else the `nearest`."""
    holding = [each for each in sorted(known) if f" {name.lower()}" in f" {each.lower()}"]
    return min(holding, key=len) if holding else nearest(name, known)


def _guesses(comparison: Comparison) -> Iterator[str]:
    name, operator, operand = comparison.name, comparison.operator, comparison.operand
    unknown = comparison.is_param and name.lower() not in _NAMES
    if unknown and (meant := _name_meant(name)):
        yield f"{name} is no field, so it is read as a parameter: did you mean {meant}?"
    if isinstance(operand, datetime) and operator == "=":
        yield "time = matches one microsecond: for a day, write time >= A and time < B"
    if isinstance(operand, Quantity) and (name, comparison.is_param) == ("version", False):
        yield 'version is text such as "ARC 6.17.0": write version ~ "ARC 6.17*"'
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
    elif operator == "~" and known and _differs_in_case(operand, known):
        yield f"~ heeds letter case, and the catalogue's {name} is written in another"
    elif operator in ("=", "~") and (cased := _LETTER_CASE.get(name, str)(operand)) != operand:
        yield f"letter case counts: did you mean {name} {operator} {cased[:100]}?"
    elif operator == "=" and name == "jobid" and "://" in operand:
        yield "jobid is the part of a job's URL after the last /"
    elif operator == "=" and name == "unit" and operand not in UNITS:
        yield f"a record's unit is one of {', '.join(sorted(UNITS))}, whatever a table shows"
    elif operator == "=" and known:
        row = find_metric(operand) if name == "metric" else None
        meant = row.name if row else nearest(operand, known)
        if meant not in (None, operand):
            yield f"the catalogue has no {name} {operand[:100]}: did you mean {meant}?"


def _name_meant(name: str) -> str | None:
    if name.lower() in _MEASUREMENTS:
        return "value"
    return nearest(name, FIELDS) or nearest(name, _NAMES)


def _differs_in_case(glob: str, known: Collection[str]) -> bool:
    """Whether `glob` matches a known name only if letter case is ignored."""
    in_lower_case = (name.lower() for name in known)
    matches = any(map(glob_matcher(glob), known))
    return not matches and any(map(glob_matcher(glob.lower()), in_lower_case))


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


def _plain(time: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
