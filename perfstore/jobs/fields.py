"""The fields of a listed job, as filters, groupings and orders name them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import NamedTuple

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import Comparison, Filter, Not
from perflog.internal.query.slips import nearest
from perflog.internal.records.units import Quantity, parse_quantity
from perflog.internal.times import parse_when

#: The fields that hold one text, in the order of a row.
TEXTS = (
    *("host", "jobid", "localid", "lrms", "queue", "vo", "state", "batchstate", "waiting"),
    *("finishstate", "reason", "cause", "exitcode", "node"),
)
#: The hosts that a job moved files from or to, and those of them at which a transfer failed.
LISTS = ("storage", "failedstorage")
TIMES = ("start", "end")
#: How long a job took, or has taken so far; and how long an unfinished one has been in its state.
DURATIONS = ("seconds", "instate")
FIELDS = (*TEXTS, *LISTS, *TIMES, *DURATIONS)
#: What a row of counts has after the fields that it counts by.
COUNTS = ("count", "completed", "failed", "cancelled", "unfinished")

DEFAULT_LIMIT = 1000

#: The names that a field has in a `jobturnaround` record and in the row of `perfstore job`.
_OTHER_NAMES = {"value": "seconds", "time": "end", "id": "jobid", "batch_id": "localid"}
#: What people call a field, where that is not near its name.
_GUESSES = {
    **dict.fromkeys(("duration", "elapsed", "took", "turnaround", "walltime"), "seconds"),
    **dict.fromkeys(("exit", "code", "rc"), "exitcode"),
    **dict.fromkeys(("status", "outcome", "result"), "state"),
    **dict.fromkeys(("worker", "wn", "machine"), "node"),
    "partition": "queue",
    "site": "host",
    "ce": "host",
    "se": "storage",
    "age": "instate",
}


class Order(NamedTuple):
    name: str
    is_descending: bool


def parse_by(text: str) -> tuple[str, ...]:
    """Read `node,reason`."""
    names = dict.fromkeys(_known(name, (*TEXTS, *LISTS), "count jobs") for name in _names(text))
    if names.keys() >= set(LISTS):
        raise UsageError("count jobs by storage or by failedstorage, not by both")
    return tuple(names)


def parse_sort(text: str, by: Collection[str] = ()) -> tuple[Order, ...]:
    """Read `node,-seconds`, in which a minus puts the largest first."""
    known = (*by, *COUNTS) if by else (*TEXTS, *TIMES, *DURATIONS)
    return tuple(
        Order(_known(name.lstrip("+-"), known, "sort"), name.startswith("-"))
        for name in _names(text)
    )


def parse_limit(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 19 and int(text) > 0):
        raise UsageError(f"{text[:40]!r} is not a whole number above 0")
    return int(text)


def of_jobs(where: Filter, zone: tzinfo) -> Filter:
    """A filter in which each field has its own name, and each time and duration has been read."""
    if isinstance(where, Not):
        return Not(of_jobs(where.term, zone))
    if not isinstance(where, Comparison):
        return type(where)(tuple(of_jobs(term, zone) for term in where.terms))
    name = _OTHER_NAMES.get(where.name, where.name)
    if name not in (*TIMES, *DURATIONS):
        return replace(where, name=name)
    if where.operator == "~":
        raise UsageError(f"~ is for text: compare {name} with < or >")
    return replace(where, name=name, operand=_typed(name, where.operand, zone))


def meant(name: str, known: Collection[str] = FIELDS) -> str:
    """The end of a sentence about a name that is no field."""
    guess = _GUESSES.get(name.lower()) or nearest(name, known)
    return f"did you mean {guess}?" if guess in known else f"use {', '.join(known)}"


def _typed(name: str, operand: str | Quantity | datetime, zone: tzinfo) -> Quantity | datetime:
    if isinstance(operand, str):
        try:
            return parse_when(operand, zone) if name in TIMES else parse_quantity(operand)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
    if name in TIMES and isinstance(operand, Quantity):
        raise UsageError(f"{name} is a time, such as 2h, 09:30 or 2026-12-25")
    return operand


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def _known(name: str, known: Collection[str], work: str) -> str:
    own = _OTHER_NAMES.get(name, name)
    if own not in known:
        raise UsageError(f"cannot {work} by {name[:40]!r}: {meant(name, known)}")
    return own
