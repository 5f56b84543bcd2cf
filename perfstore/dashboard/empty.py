"""Why a page has nothing to show. Each function returns sentences for the reader."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from perflog.internal.query.filter import comparisons
from perflog.internal.query.slips import nearest, period_slips, why_empty
from perflog.internal.records.units import Quantity, readable
from perfstore.dashboard.answers import sentence
from perfstore.dashboard.question import Question
from perfstore.findings.scope import Scope

#: The fields whose values can be listed cheaply, to find a misspelt one.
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
    asked = {
        (term.name, term.operand)
        for term in (comparisons(question.where) if question.where else ())
        if term.name in _LISTED and not term.is_param and term.operator == "="
        if isinstance(term.operand, str)
    }
    for name in sorted({name for name, _ in asked}):
        known = {row[name] for row in unfiltered.rollup(name) if row[name]}
        for value in sorted(
            value for field, value in asked if field == name and value not in known
        ):
            meant = closest(value, known)
            guess = f": did you mean {meant[:_MAX_NAME]}?" if meant else ""
            yield f"no {noun} has the {name} {value[:_MAX_NAME]}{guess}"


def _tests_the_value(question: Question) -> bool:
    terms = comparisons(question.where) if question.where else ()
    return any(term.name == "value" and isinstance(term.operand, Quantity) for term in terms)
