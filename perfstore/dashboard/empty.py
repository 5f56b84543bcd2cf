"""Why a page has nothing to show."""

from __future__ import annotations

from collections.abc import Iterator

from perflog.internal.query.filter import Comparison, comparisons
from perflog.internal.query.printer import filter_text
from perflog.internal.query.slips import filter_slips, period_slips, why_empty
from perflog.internal.records.metrics import find_metric
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import Quantity, readable
from perflog.internal.times import moment
from perflog.internal.words import MAX_NAME, sentence
from perfstore.dashboard.question import Question
from perfstore.dashboard.slips import LISTED, in_terms
from perfstore.query.scope import Scope
from perfstore.rollups import HOLDING


def why_nothing(question: Question, unfiltered: Scope, noun: str) -> list[str]:
    """Why the filter and the period leave none of the `unfiltered` records, such as timings."""
    if slips := period_slips(question.period.since, question.period.until, question.zone):
        return [sentence(slip) for slip in slips]
    totals = unfiltered.rollup() if question.where else []
    if not (question.where and totals):
        return [f"There is no {noun} in this period."]
    count, terms = sum(row["count"] for row in totals), list(comparisons(question.where))
    misspelt = in_terms(question)
    # What the store knows of a value is better than a guess from the text alone.
    outdone = {guess for term in misspelt for guess in why_empty(filter_text(term))}
    reasons = [
        *filter_slips(question.fixed_where),
        *(slip for own in misspelt.values() for slip in own),
        *_elsewhere(question, [term for term in terms if term not in misspelt], unfiltered, noun),
        *(guess for guess in why_empty(question.fixed_where) if guess not in outdone),
    ]
    tests_value = any(each.name == "value" and isinstance(each.operand, Quantity) for each in terms)
    if len(totals) == 1 and tests_value:
        largest = readable(totals[0]["max"], totals[0]["unit"])
        reasons.append(f"the largest value in the period is {largest}")
    opening = f"No {noun} matches the filter, of the {count:,} in this period."
    return [opening, *map(sentence, dict.fromkeys(reasons))]


def _elsewhere(
    question: Question, terms: list[Comparison], unfiltered: Scope, noun: str
) -> Iterator[str]:
    """The values that are spelt right, but that none of these records has."""
    asked = {
        (term.name, term.operand)
        for term in terms
        if term.name in (HOLDING if term.is_param else LISTED)
        if term.operator == "=" and isinstance(term.operand, str)
    }
    known = {name: {row[name] for row in unfiltered.rollup(name)} for name in dict(asked)}
    for name, value in sorted(asked):
        if value not in known[name]:
            remark = _remark(question, name, value)
            yield f"no {noun} here has the {name} {value[:MAX_NAME]}{remark}"


def _remark(question: Question, name: str, value: str) -> str:
    if name == "host" and (row := question.store.known_hosts().get(value)):
        last = row["last_record"] and parse_time(row["last_record"])
        if last and last < question.period.since:
            return f", whose last record is from {moment(last, question.zone)}"
    if name == "metric" and (metric := find_metric(value)) and metric.system == "sysinfo":
        return ", which is a sample and no timing"
    return ""
