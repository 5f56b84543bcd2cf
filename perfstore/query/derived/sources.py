"""Where the transfers come from: the roll-ups' events or, until those are built, the index."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

import numpy as np

from perflog.internal.query.algebra import EVERYTHING, NOTHING, conjuncts, given, is_
from perflog.internal.query.filter import And, Comparison, comparisons
from perfstore.decoding.rows import from_micros, pack, series_of, to_micros
from perfstore.index import Index, Selection
from perfstore.index.extract import HOLDING, TRANSFER_METRICS
from perfstore.rollups import Rollups, transfers
from perfstore.rollups.kinds import Kind
from perfstore.rollups.question import derived_in
from perfstore.rollups.transfers import DAY_MICROS, MINUTE_MICROS, Derived, Events

_END = to_micros(datetime.fromisoformat("9999-12-31T00:00Z"))


class Day(NamedTuple):
    """The part of a day that is asked about, in microseconds, with each host's derived records."""

    since: int
    until: int
    derived: Iterable[tuple[str, Derived]]


def from_rollups(rollups: Rollups, horizon: int, selection: Selection) -> Iterator[Day]:
    """The metrics that the filter names, in order of day. The filter is still to be applied.

    Segments up to `horizon` have expired, and their transfers are left out.
    """
    where, (since, until) = selection.where or EVERYTHING, _period(selection)
    hosts = [
        host for host in rollups.hosts(selection.hosts) if given(where, host=host.name) != NOTHING
    ]
    wanted = derived_in(where)
    # A total that is stamped inside the period may count transfers just after it.
    for day in rollups.transfer_days(hosts, since, until + MINUTE_MICROS):
        start, end = max(since, day * DAY_MICROS), min(until, (day + 1) * DAY_MICROS)
        if start < end:
            yield Day(start, end, rollups.derived(hosts, start, end, wanted, horizon))


def from_index(index: Index, selection: Selection) -> Iterator[Day]:
    """The same days, worked out from the written records."""
    since, until = _period(selection)
    while since < until:
        ends = _sources(selection, ["transfertime"], since, until + MINUTE_MICROS)
        if not (following := list(index.records(ends, limit=1))):
            return
        day = to_micros(following[0].time) // DAY_MICROS
        start, since = max(since, day * DAY_MICROS), min(until, (day + 1) * DAY_MICROS)
        if start < since:
            yield Day(start, since, _derived(index, selection, start, since))


def _derived(
    index: Index, selection: Selection, since: int, until: int
) -> Iterator[tuple[str, Derived]]:
    kinds: dict[Kind, int] = {}
    columns: dict[str, tuple[array[int], array[float]]] = defaultdict(
        lambda: (array("q"), array("d"))
    )
    sources = _sources(selection, TRANSFER_METRICS, *transfers.window(since, until))
    with closing(index.records(sources)) as found:
        for record in found:
            if (role := transfers.role_of(record)) is not None:
                held = pack({key: record.params[key] for key in record.params.keys() & HOLDING})
                kind = Kind.of(series_of(record), held)._replace(version=record.version)
                number = kinds.setdefault(kind, len(kinds))
                dtr = transfers.hashed(record.params.get("dtr"))
                numbers, values = columns[record.host or ""]
                numbers.extend((to_micros(record.time), 0, dtr, role, number))
                values.append(record.value)
    wanted, listed = derived_in(selection.where), list(kinds)
    for host, (numbers, values) in sorted(columns.items()):
        events = Events._make((*np.array(numbers).reshape(-1, 5).T, np.array(values)))
        for derived in transfers.derive(events, listed, since, until, wanted):
            yield host, derived


def _period(selection: Selection) -> tuple[int, int]:
    """The times outside which the selection has no record, in microseconds."""
    since, until = 0, _END
    for term in conjuncts(selection.as_filter()):
        if isinstance(term, Comparison) and isinstance(term.operand, datetime):
            time = to_micros(term.operand)
            if term.operator in ("=", ">", ">="):
                since = max(since, time)
            if term.operator in ("=", "<", "<="):
                until = min(until, time + (term.operator != "<"))
    return since, until


def _sources(selection: Selection, metrics: Iterable[str], since: int, until: int) -> Selection:
    """The written records of these metrics, from the hosts that the selection may include."""
    terms = [is_("system", "data"), is_("metric", *metrics)]
    for term in conjuncts(selection.where or EVERYTHING):
        if all((each.name, each.is_param) == ("host", False) for each in comparisons(term)):
            terms.append(term)
    return Selection(And(tuple(terms)), from_micros(since), from_micros(until), selection.hosts)
