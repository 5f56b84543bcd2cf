"""Many jobs as arrays, to be filtered, sorted and counted. A field costs only if it is used."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflog.internal.query.algebra import BLANK
from perflog.internal.query.filter import OPERATORS, And, Comparison, Filter, Not, Or, matcher
from perflog.internal.query.summary import Row
from perflog.internal.records.endings import FINISH_STATES
from perflog.internal.records.units import Quantity, as_number
from perfstore.decoding.rows import from_micros, to_micros
from perfstore.findings.arrays import Floats, Mask
from perfstore.index import Selection
from perfstore.index.columns import Columns, Texts, texts
from perfstore.jobs.fields import DURATIONS, LISTS, TEXTS, TIMES, Order
from perfstore.query.jobs import job_keys, numbered, read_all
from perfstore.query.reader import Reader

#: Columns by name, with a position for each group of jobs.
Tally = dict[str, NDArray[Any]]

#: For one job. No real job comes near it.
_MAX_STORAGE_HOSTS = 100
_ABOVE_ZERO = Comparison("value", False, ">", Quantity(0, None))


class StorageRecords(NamedTuple):
    #: The position of each record's job.
    job: NDArray[np.intp]
    storage: Texts
    value: Floats


@dataclass(frozen=True)
class JobTable:
    store: Reader
    #: A record for each job, with its fields as parameters. The time is when it entered its state.
    records: Columns
    #: Its `TIMES` in microseconds, its `DURATIONS`, and its `first_end`, which differs from its
    #: `end` if it was resumed. What a job does not have is NaN.
    numbers: dict[str, Floats]
    _transfers: dict[str, StorageRecords] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.records)

    def take(self, chosen: NDArray[Any]) -> JobTable:
        numbers = {name: column[chosen] for name, column in self.numbers.items()}
        return JobTable(self.store, self.records.take(chosen), numbers)

    @property
    def is_unfinished(self) -> Mask:
        return ~np.isnan(self.numbers["instate"])

    def text(self, name: str) -> Texts:
        """A text field, which is empty for a job that lacks it."""
        if name == "host":
            return self.records.host
        return self._states if name == "state" else self.records.param(name)

    def transfers(self, name: str) -> StorageRecords:
        """For `storage`, the seconds of each job's transfers; for `failedstorage`, the failures."""
        if name not in self._transfers:
            asked = ("storagetime", None) if name == "storage" else ("storagefailures", _ABOVE_ZERO)
            self._transfers[name] = self._read_transfers(*asked)
        return self._transfers[name]

    def values(self, name: str) -> set[str]:
        """Every value that a text field or a list has."""
        return set(self.transfers(name).storage if name in LISTS else self.text(name)) - {""}

    def where(self, where: Filter | None) -> JobTable:
        """The jobs that a filter from `of_jobs` selects."""
        return self if where is None else self.take(self._matches(where))

    def sorted(self, orders: Sequence[Order], part: slice) -> JobTable:
        """A part of the jobs in order.

        The latest to change its state comes first among equals. What is missing comes last.
        """
        keys = [-self.records.time.astype(np.float64)]
        for name, is_descending in reversed(orders):
            key = self.numbers[name] if name in self.numbers else _ranks(self.text(name))
            keys.append(-key if is_descending else key)
        return self.take(np.lexsort(keys)[part])

    def rows(self, names: Sequence[str]) -> Iterator[Row]:
        columns = [self._shown(name) for name in names]
        return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))

    def counts(self, by: Sequence[str], orders: Sequence[Order] = ()) -> list[Row]:
        """A row for each group, with the most failures first unless `orders` says otherwise."""
        return in_order(self.tally(by), by, orders)

    def tally(self, by: Sequence[str]) -> Tally:
        """The fields of each group, and its `COUNTS`.

        A job counts under each of its storage hosts. Since one bad host fails a job that also used
        good ones, a count by `storage` also says in how many jobs a transfer failed at that host.
        """
        jobs, columns, counted = np.arange(len(self)), {}, {}
        for name in set(by).intersection(LISTS):
            jobs, columns[name], has_failed_there = self._by_storage(name)
            counted = {"failedthere": has_failed_there} if name == "storage" else {}
        columns = {name: columns[name] if name in LISTS else self.text(name)[jobs] for name in by}
        group, first = np.zeros(len(jobs), np.intp), np.arange(min(1, len(jobs)))
        for column in columns.values():
            pairs = group * len(jobs) + numbered(column.tolist())[0]
            _, first, group = np.unique(pairs, return_index=True, return_inverse=True)
        counted = {name: mask[jobs] for name, mask in self._counted.items()} | counted
        table: Tally = {name: each[first] for name, each in columns.items()}
        for name, weights in counted.items():
            table[name] = np.bincount(group, weights, len(first)).astype(np.int64)
        return table

    @cached_property
    def _states(self) -> Texts:
        states, outcomes = self.records.param("state"), self.records.param("finishstate")
        return np.where(outcomes != "", outcomes, np.where(states != "", states, "finished"))

    @cached_property
    def _counted(self) -> dict[str, Mask]:
        """For each of the `COUNTS`, which jobs count."""
        outcomes = {name: self.text("finishstate") == name for name in FINISH_STATES}
        return {"count": np.ones(len(self), bool), **outcomes, "unfinished": self.is_unfinished}

    def _by_storage(self, name: str) -> tuple[NDArray[np.intp], Texts, Mask]:
        """Each job with each host in one of its `LISTS`, and whether a transfer failed there."""
        moved, failed = self.transfers(name), self.transfers("failedstorage")
        bare = np.flatnonzero(np.bincount(moved.job, minlength=len(self)) == 0)
        jobs = np.concatenate((moved.job, bare, failed.job))
        hosts = np.concatenate((moved.storage, np.full(len(bare), "", object), failed.storage))
        pairs = numbered(hosts.tolist())[0] * len(self) + jobs
        distinct, first = np.unique(pairs, return_index=True)
        return jobs[first], hosts[first], np.isin(distinct, pairs[len(pairs) - len(failed.job) :])

    def _matches(self, where: Filter) -> Mask:
        if isinstance(where, Not):
            return ~self._matches(where.term)
        if isinstance(where, (And, Or)):
            is_and = isinstance(where, And)
            found = np.full(len(self), is_and)
            for mask in map(self._matches, where.terms):
                found = found & mask if is_and else found | mask
            return found
        if where.name in (*TIMES, *DURATIONS):
            return _compared(self.numbers[where.name], where)
        if where.name not in (*TEXTS, *LISTS):
            return np.zeros(len(self), bool)
        # Of a list, != asks that no item is equal. Every other test asks for one item that passes.
        is_negated = where.name in LISTS and where.operator == "!="
        test = matcher(Comparison("x", True, "=" if is_negated else where.operator, where.operand))
        passing = {x for x in self.values(where.name) if test(BLANK._replace(params={"x": x}))}
        if where.name in TEXTS:
            return np.fromiter(map(passing.__contains__, self.text(where.name)), bool)
        moved = self.transfers(where.name)
        passes = np.fromiter(map(passing.__contains__, moved.storage), bool)
        found = np.zeros(len(self), bool)
        found[moved.job] = is_negated
        found[moved.job[passes]] = not is_negated
        return found

    def _read_transfers(self, metric: str, where: Filter | None) -> StorageRecords:
        """Storage records are stamped at a job's end, so only the span of the ends is read."""
        ends = self.numbers["first_end"]
        parts = [StorageRecords(np.zeros(0, np.intp), texts(()), np.zeros(0))]
        if not np.isnan(ends).all():
            first, last = int(np.nanmin(ends)), int(self.records.time.max())
            hosts = set(self.records.host)
            selection = Selection(where, from_micros(first), from_micros(last + 1), hosts)
            position = dict(zip(job_keys(self.records), count(), strict=False)).get
            for part in read_all(self.store, selection, metric):
                jobs = np.fromiter(map(position, job_keys(part), repeat(-1)), np.intp)
                own = part.take(jobs >= 0)
                parts.append(StorageRecords(jobs[jobs >= 0], own.param("storage"), own.value))
        return StorageRecords(*map(np.concatenate, zip(*parts, strict=True)))

    def _shown(self, name: str) -> list[Any]:
        if name in LISTS:
            moved = self.transfers(name)
            lists: list[set[str]] = [set() for _ in range(len(self))]
            for job, host in zip(moved.job.tolist(), moved.storage.tolist(), strict=True):
                lists[job].add(host)
            return [sorted(hosts)[:_MAX_STORAGE_HOSTS] for hosts in lists]
        if name in TEXTS:
            return [text or None for text in self.text(name).tolist()]
        numbers = self.numbers[name]
        shown: NDArray[Any] = numbers
        if name in TIMES:
            times = np.nan_to_num(numbers).astype(np.int64).astype("datetime64[us]")
            shown = np.datetime_as_string(times, timezone="UTC")
        return np.where(np.isnan(numbers), None, shown.astype(object)).tolist()  # type: ignore


def in_order(tally: Tally, by: Sequence[str], orders: Sequence[Order] = ()) -> list[Row]:
    """A tally as rows: by `orders`, then with the most failures first, and then by name."""
    usual = [Order(name, True) for name in ("failedthere", "failed", "count") if name in tally]
    keys = [
        (-1 if is_descending else 1) * (_ranks(tally[name]) if name in by else tally[name])
        for name, is_descending in (*orders, *usual, *(Order(name, False) for name in by))
    ]
    order = np.lexsort(keys[::-1])
    columns = [
        [cell or None for cell in column[order]] if name in by else column[order].tolist()
        for name, column in tally.items()
    ]
    return [dict(zip(tally, row, strict=True)) for row in zip(*columns, strict=True)]


def _compared(numbers: Floats, where: Comparison) -> Mask:
    operand = where.operand
    if isinstance(operand, datetime):
        operand = Quantity(to_micros(operand), None)
    if not isinstance(operand, Quantity) or operand.unit not in (None, "s"):
        return np.zeros(len(numbers), bool)
    return ~np.isnan(numbers) & OPERATORS[where.operator](numbers, operand.value)


def _ranks(column: Texts) -> Floats:
    """Each text's place in order, with numbers first and by their size. An empty one has NaN."""

    def key(text: str) -> tuple[bool, float, str]:
        number = None if text[0].isalpha() else as_number(text)
        return number is None, number or 0, text

    ranks = {text: float(rank) for rank, text in enumerate(sorted(set(column) - {""}, key=key))}
    return np.array([ranks.get(text, np.nan) for text in column.tolist()], np.float64)
