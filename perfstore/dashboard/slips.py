"""Filters and periods that are valid, but are unlikely to mean what their writer meant.

A page names every slip that the command line does. It also knows the store, and so can name a value
that no record has. That matters most after `or` and `!=`, where no empty page gives it away.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache

from perflog.internal.query.filter import Comparison, comparisons
from perflog.internal.query.glob import glob_matcher
from perflog.internal.query.printer import filter_text
from perflog.internal.query.slips import (
    closest,
    filter_slips,
    name_slips,
    period_slips,
    why_empty,
)
from perflog.internal.records.metrics import find_metric
from perflog.internal.records.units import Quantity
from perflog.internal.words import MAX_NAME, sentence
from perfstore.dashboard.question import Question
from perfstore.rollups import HOLDING

#: The fields whose values can be listed cheaply. So can those of `HOLDING`'s parameters.
LISTED = ("host", "metric", "system", "version")
_MAX_TERMS = 20


def slips(question: Question) -> list[str]:
    """Sentences that are worth telling whatever the page shows."""
    found = period_slips(question.time("since"), None, question.zone)
    if question.where:
        found += filter_slips(question.fixed_where)
        for own in in_terms(question).values():
            found += own
    return list(dict.fromkeys(map(sentence, found)))


def in_terms(question: Question) -> dict[Comparison, list[str]]:
    """What is wrong with each comparison whose name or value no record has."""

    @cache
    def values(name: str) -> Collection[str]:
        if name == "host":
            return question.store.known_hosts()
        if name == "version":
            return {each.name for own in question.store.versions().values() for each in own}
        return {row[name] for row in question.period.rounded().rollup(name) if row[name]}

    found = {}
    for term in list(comparisons(question.where))[:_MAX_TERMS] if question.where else ():
        if term.name in (HOLDING if term.is_param else LISTED) and term.operator in (
            "=",
            "!=",
            "~",
        ):
            own = list(_in_value(term, values(term.name)))
        else:
            own = why_empty(filter_text(term)) if term.is_param and name_slips([term.name]) else []
        if own:
            found[term] = own
    return found


def _in_value(term: Comparison, known: Collection[str]) -> Iterator[str]:
    name, value = term.name, term.operand
    if isinstance(value, Quantity) and name == "version":
        value = f"{value.value:g}"
    if not isinstance(value, str):
        return
    is_glob = term.operator == "~" and bool(set(value) & set("*?"))
    if any(map(glob_matcher(value), known)) if is_glob else value in known:
        return
    if name == "metric" and (row := find_metric(value)) and row.name == value:
        return
    guesses = why_empty(filter_text(term))
    if is_glob:
        wider = (f"ARC {value}", f"{value}*", f"*{value}", f"*{value}*")
        meant = next((glob for glob in wider if any(map(glob_matcher(glob), known))), None)
    else:
        meant = None if set(value) & set("*?,") else closest(value, known)
    if meant or name in ("host", "version"):
        quote = '"' * (" " in (meant or ""))
        remedy = f": did you mean {quote}{meant[:MAX_NAME]}{quote}?" if meant else ""
        yield f"no record here has the {name} {value[:MAX_NAME]}{remedy}"
    elif name == "state" and not guesses:
        yield (
            f"no record here has the state {value[:MAX_NAME]}. A filter tests records: to find "
            "hosts by their state, type in the box above the fleet page's table of hosts"
        )
    if not meant:
        yield from guesses
