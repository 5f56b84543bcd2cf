"""Filters of jobs that are valid, but are unlikely to mean what their writer meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from perflog.internal.query.filter import Comparison, Filter, comparisons
from perflog.internal.query.printer import filter_text
from perflog.internal.query.slips import closest, filter_slips, nearest, why_empty
from perflog.internal.records.endings import CAUSES, FINISH_STATES, REASONS
from perflog.internal.records.units import Quantity
from perflog.internal.words import MAX_NAME
from perfstore.jobs import fields
from perfstore.jobs.samples import UNFINISHED
from perfstore.jobs.table import JobTable

#: The fields that take a fixed word. A right word that no job has is no slip.
_WORDS: dict[str, Collection[str]] = {
    "state": (*FINISH_STATES, *UNFINISHED, "finished", "unknown"),
    "finishstate": FINISH_STATES,
    "reason": REASONS,
    "cause": CAUSES,
    "batchstate": ("pending", "running"),
}


def in_filter(
    where: Filter, jobs: JobTable, hosts: Collection[str], *, is_empty: bool
) -> list[str]:
    """`jobs` are all those that the filter chose from, and `hosts` all that the asker may see."""
    found: list[str] = []
    for term in comparisons(where):
        if term.name not in fields.FIELDS:
            found.append(f"a job has no field {term.name[:MAX_NAME]}: {fields.meant(term.name)}")
        elif term.name in fields.DURATIONS:
            if isinstance(term.operand, Quantity) and term.operand.unit not in (None, "s"):
                found.append(f"{term.name} is a length of time, such as 90s or 2h")
        elif term.name not in fields.TIMES:
            own = list(_in_value(term, jobs, hosts, is_empty))
            found += own
            # The hints for records know fewer fields, and take every state to be in upper case.
            if not own and term.name not in ("state", "failedstorage"):
                text = filter_text(term)
                found += [*filter_slips(text), *(why_empty(text) if is_empty else ())]
    return list(dict.fromkeys(found))


def _in_value(
    term: Comparison, jobs: JobTable, hosts: Collection[str], is_empty: bool
) -> Iterator[str]:
    name, value = term.name, term.operand
    if term.operator not in ("=", "!=") or not isinstance(value, str) or set(value) & set("*?,:"):
        return
    known = _WORDS.get(name) or (hosts if name == "host" else jobs.values(name))
    if value in known:
        return
    shown = value[:MAX_NAME]
    if name in _WORDS:
        elsewhere = [other for other, words in _WORDS.items() if value.lower() in words]
        if elsewhere and name not in elsewhere:
            yield f"no job has the {name} {shown}: did you mean {elsewhere[0]} = {value.lower()}?"
            return
        guess = nearest(value, known)
        remedy = f"did you mean {guess}?" if guess else f"use {', '.join(known)}"
        yield f"no job has the {name} {shown}: {remedy}"
        return
    if name.endswith("id"):  # Comparing thousands of ids would be slow.
        known = [each for each in known if each.lower().startswith(value.lower())][:1]
    guess = closest(value, known)
    if guess or is_empty:
        remedy = f": did you mean {guess[:MAX_NAME]}?" if guess else ""
        yield f"no job in this period has the {name} {shown}{remedy}"
