"""Why a page has nothing to show. Each function returns sentences for the reader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from perflog.internal.query.filter import comparisons
from perflog.internal.query.slips import nearest, period_slips, why_empty
from perflog.internal.records.metrics import find_metric
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import Quantity, readable
from perflog.internal.times import moment
from perfstore.dashboard.answers import sentence
from perfstore.dashboard.question import Question
from perfstore.query.scope import Scope
from perfstore.rollups import HOLDING

#: The fields whose values can be listed cheaply, to find a misspelt one. So can `HOLDING`'s.
_LISTED = ("host", "metric", "system", "version")
_MAX_NAME = 80


def closest(name: str, known: Collection[str]) -> str | None:
    """The known name that `name` is the first part of, or else most likely a misspelling of."""
    starting = [each for each in known if each.lower().startswith(name.lower())]
    return min(starting, key=len) if starting else nearest(name, known)


def why_nothing(question: Question, unfiltered: Scope, noun: str) -> list[str]:
    """Why the filter and the period leave none of the `unfiltered` records, such as timings."""
    if slips := period_slips(question.period.since, question.period.until):
        return [sentence(slip) for slip in slips]
    totals = unfiltered.rollup() if question.where else []
    if not totals:
        return [f"There is no {noun} in this period."]
    count = sum(row["count"] for row in totals)
    reasons = [*_unknown_values(question, unfiltered, noun), *why_empty(question.text("where"))]
    if len(totals) == 1 and _tests_the_value(question):
        largest = readable(totals[0]["max"], totals[0]["unit"])
        reasons.append(f"the largest value in the period is {largest}")
    opening = f"No {noun} matches the filter, of the {count:,} in this period."
    return [opening, *map(sentence, reasons)]


def _unknown_values(question: Question, unfiltered: Scope, noun: str) -> Iterator[str]:
    asked: dict[str, set[str]] = defaultdict(set)
    for term in comparisons(question.where) if question.where else ():
        is_listed = term.name in (HOLDING if term.is_param else _LISTED)
        if is_listed and term.operator == "=" and isinstance(term.operand, str):
            asked[term.name].add(term.operand)
    for name in sorted(asked):
        known = {row[name] for row in unfiltered.rollup(name) if row[name]}
        for value in sorted(asked[name] - known):
            remark = _remark(question, name, value, known)
            yield f"no {noun} here has the {name} {value[:_MAX_NAME]}{remark}"


def _remark(question: Question, name: str, value: str, known: Collection[str]) -> str:
    """A name that is right, but has no such records, must not be called a misspelling."""
    if name == "host":
        known = lasts = {
            name: row["last_record"] for name, row in question.store.known_hosts().items()
        }
        if value in lasts:
            last = lasts[value] and parse_time(lasts[value])
            is_earlier = last and last < question.period.since
            return (
                f", whose last record is from {moment(last, question.zone)}" if is_earlier else ""
            )
    elif name == "metric" and (row := find_metric(value)) and row.name == value:
        return ", which is a sample and no timing" if row.system == "sysinfo" else ""
    meant = closest(value, known)
    return f": did you mean {meant[:_MAX_NAME]}?" if meant else ""


def _tests_the_value(question: Question) -> bool:
    terms = comparisons(question.where) if question.where else ()
    return any(term.name == "value" and isinstance(term.operand, Quantity) for term in terms)
