"""Metrics that ARC does not write, worked out from its transfers when a filter names them.

This module joins them to the written records, for exact answers. `perfstore.rollups.transfers`
works out their values.
"""

from __future__ import annotations

import heapq
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import numpy as np

from perflog.internal.query.algebra import conjuncts, is_
from perflog.internal.query.filter import And, comparisons, matcher
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore.batching import batches
from perfstore.decoding import Batch
from perfstore.decoding.rows import Series, from_micros, to_micros
from perfstore.index import Decoded, Index, Selection
from perfstore.index.inserting import Run
from perfstore.index.temporary import temporary_index
from perfstore.query.derived.sources import Day
from perfstore.rollups.question import Aggregation
from perfstore.rollups.transfers import Derived, hashed

#: Up to this many of the slowest records are picked in Python.
_FEW_RECORDS = 20_000
_MAX_RUN_RECORDS = 500_000
_TIME = attrgetter("time")
_OF_THROUGHPUT = {("metric", False), ("unit", False), ("value", False), ("time", False)}


def records(
    index: Index,
    days: Iterable[Day],
    selection: Selection,
    slowest: bool,
    limit: int | None,
    scratch: Path,
) -> Generator[Record, None, None]:
    """`Index.records`, with the derived metrics that the filter names."""
    with (
        closing(index.records(selection, slowest=slowest, limit=limit)) as written,
        closing(_derived(index, days, selection)) as derived,
    ):
        if not slowest:
            yield from islice(heapq.merge(written, derived, key=_TIME), limit)
        elif limit is not None and limit <= _FEW_RECORDS:
            yield from heapq.nsmallest(limit, chain(written, derived), key=_slowness)
        else:
            with temporary_index(scratch) as temporary:
                _fill(temporary, chain(written, derived), scratch)
                yield from temporary.records(Selection(), slowest=True, limit=limit)


def summary(
    index: Index,
    days: Iterable[Day],
    selection: Selection,
    by: Sequence[str],
    step: timedelta | None,
    scratch: Path,
) -> Generator[Row, None, None]:
    """`Index.summary`, with the derived metrics that the filter names."""
    with temporary_index(scratch) as temporary:
        if Aggregation(selection, by, step).unkept_names <= _OF_THROUGHPUT:
            with closing(index.records(selection)) as written:
                _fill(temporary, written, scratch)
            for runs in batches(_runs(days), lambda run: len(run.times), _MAX_RUN_RECORDS):
                temporary.add_columns(runs)
        else:
            with closing(records(index, days, selection, False, None, scratch)) as selected:
                _fill(temporary, selected, scratch)
        yield from temporary.summary(replace(selection, segments=None), by, step)


def _fill(temporary: Index, selected: Iterable[Record], scratch: Path) -> None:
    with Batch(scratch) as batch:
        batch.add_records(enumerate(selected))
        if batch.records:
            temporary.add([Decoded(0, "", batch)])


def _slowness(record: Record) -> tuple[float, datetime]:
    return -record.value, record.time


def _runs(days: Iterable[Day]) -> Iterator[Run]:
    """The derived records with only their holding parameters."""
    for day in days:
        for host, (kind, times, values, _) in day.derived:
            yield Run(Series(host, kind.version, *kind[:5]), kind.held, times, values)


def _derived(
    index: Index, days: Iterable[Day], selection: Selection
) -> Generator[Record, None, None]:
    selects = matcher(selection.as_filter())
    for day in days:
        found = list(day.derived)
        totals = [_totals(host, each) for host, each in found if each.ends is None]
        with closing(_throughputs(index, selection, day._replace(derived=found))) as throughputs:
            yield from filter(selects, heapq.merge(*totals, throughputs, key=_TIME))


def _totals(host: str, derived: Derived) -> Iterator[Record]:
    for time, value in zip(derived.time, derived.value, strict=True):
        yield derived.kind.record(host, from_micros(int(time)), float(value))


def _throughputs(index: Index, selection: Selection, day: Day) -> Generator[Record, None, None]:
    """A throughput has all the parameters of its transfer's end, which only the index keeps."""
    of_host: dict[str | None, list[Derived]] = {}
    for host, derived in day.derived:
        if derived.ends is not None:
            of_host.setdefault(host, []).append(derived)
    if not of_host:
        return
    speeds = {host: _Speeds(own) for host, own in of_host.items()}
    shared = (
        term
        for term in conjuncts(selection.where or And(()))
        if not any((each.name, each.is_param) in _OF_THROUGHPUT for each in comparisons(term))
    )
    terms = is_("system", "data"), is_("metric", "transfertime"), is_("unit", "s")
    period = from_micros(day.since), from_micros(day.until)
    wanted = Selection(And((*terms, *shared)), *period, selection.hosts)
    with closing(index.records(wanted)) as found:
        for end in found:
            if end.host in speeds and (speed := speeds[end.host].take(end)) is not None:
                yield end._replace(metric="dtrthroughput", value=speed, unit="B/s")


class _Speeds:
    """One host's throughputs, to be found by the id, time and duration of their transfers."""

    def __init__(self, derived: Sequence[Derived]) -> None:
        ends = [each.ends for each in derived if each.ends]
        keys = np.concatenate([each.dtr ^ each.time ^ each.value.view(np.int64) for each in ends])
        order = keys.argsort(kind="stable")
        self._keys = keys[order]
        self._values = np.concatenate([each.value for each in derived])[order]
        #: At the first place of each key: how many of its throughputs have been taken.
        self._taken = np.zeros(len(keys) + 1, np.int32)

    def take(self, end: Record) -> float | None:
        bits = int(np.float64(end.value).view(np.int64))
        key = hashed(end.params.get("dtr")) ^ to_micros(end.time) ^ bits
        first = self._keys.searchsorted(key)
        place = first + self._taken[first]
        if place == len(self._keys) or self._keys[place] != key:
            return None
        self._taken[first] += 1
        return float(self._values[place])
