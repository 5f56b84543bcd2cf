"""Metrics that ARC does not write, worked out from its transfers when a filter names them.

Doing so at query time lets a size and its transfer time arrive in any segments, in any order.
"""

from __future__ import annotations

import heapq
import math
import tempfile
from collections import OrderedDict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain, groupby, islice
from pathlib import Path

from perflog.internal.query.filter import And, Comparison, Filter, Not, Or, comparisons, matcher
from perflog.internal.query.summary import Row, summarise
from perflog.internal.records.record import Record
from perfstore.decoding import Batch
from perfstore.index import Index, Selection

DERIVED = ("dtrthroughput", "filestransferred", "bytestransferred")

_ENDS = ("transfertime", "transferfailed")
_SOURCES = ("dtrsize", *_ENDS, *DERIVED)

#: A size counts for a transfer that ends within this time: it is written before the queueing.
_SIZE_LIFE = timedelta(days=1)
#: A program may write a transfer's size or throughput this long after its time.
_GRACE = timedelta(seconds=5)
_MINUTE = timedelta(minutes=1)

_MAX_OPEN = 100_000
_MAX_SIZES = 16
_FEW_RECORDS = 20_000


def records(
    index: Index,
    selection: Selection,
    *,
    slowest: bool = False,
    limit: int | None = None,
    scratch: Path | None = None,
) -> Generator[Record, None, None]:
    """`Index.records`, with the derived metrics that the filter names."""
    if not _named(selection.where):
        yield from index.records(selection, slowest=slowest, limit=limit)
        return
    with (
        closing(index.records(selection, slowest=slowest, limit=limit)) as written,
        closing(_derived(index, selection)) as derived,
    ):
        if not slowest:
            yield from islice(heapq.merge(written, derived, key=_time), limit)
        elif limit is not None and limit <= _FEW_RECORDS:
            yield from heapq.nsmallest(limit, chain(written, derived), key=_slowness)
        else:
            with _temporary_index(chain(written, derived), scratch) as temporary:
                yield from temporary.records(Selection(), slowest=True, limit=limit)


def summary(
    index: Index,
    selection: Selection,
    by: Sequence[str],
    step: timedelta | None,
    scratch: Path | None = None,
) -> Generator[Row, None, None]:
    """`Index.summary`, with the derived metrics that the filter names."""
    if not _named(selection.where):
        yield from index.summary(selection, by, step)
        return
    with closing(records(index, selection)) as selected:
        head = list(islice(selected, _FEW_RECORDS))
        if len(head) < _FEW_RECORDS:
            yield from summarise(head, by, step)
        else:
            with _temporary_index(chain(head, selected), scratch) as temporary:
                yield from temporary.summary(Selection(), by, step)


@contextmanager
def _temporary_index(selected: Iterable[Record], scratch: Path | None) -> Iterator[Index]:
    """An index of `selected`, to sort or summarise more records than memory should hold."""
    from perfstore.index.embedded import DuckDBIndex

    with (
        tempfile.TemporaryDirectory(prefix="derived-", dir=scratch) as directory,
        closing(DuckDBIndex(Path(directory), memory=128 << 20)) as temporary,
    ):
        with Batch(scratch) as batch:
            batch.add_records(enumerate(selected))
            temporary.add(0, "", batch)
        yield temporary


def _time(record: Record) -> datetime:
    return record.time


def _slowness(record: Record) -> tuple[float, datetime]:
    return -record.value, record.time


def _named(where: Filter | None, wanted: bool = True) -> set[str]:
    """The derived metrics that a filter asks for by name, and not those that it shuts out."""
    if where is None:
        return set()
    if isinstance(where, Not):
        return _named(where.term, not wanted)
    if not isinstance(where, Comparison):
        return set().union(*(_named(term, wanted) for term in where.terms))
    asks = where.operator in (("=", "~") if wanted else ("!=",))
    is_metric = (where.name, where.is_param) == ("metric", False)
    return {name for name in DERIVED if asks and is_metric and where.operand == name}


def _derived(index: Index, selection: Selection) -> Generator[Record, None, None]:
    named, selects = _named(selection.where), matcher(selection.as_filter())
    # Totals and throughputs each get a pass, since a minute's total is known only at its end.
    kinds = ((_totals, named - {"dtrthroughput"}), (_throughputs, named & {"dtrthroughput"}))
    with ExitStack() as stack:
        streams = [
            derive(_transfers(stack.enter_context(closing(index.records(_sources(selection))))))
            for derive, wanted in kinds
            if wanted
        ]
        for record in heapq.merge(*streams, key=_time):
            if record.metric in named and math.isfinite(record.value) and selects(record):
                yield record


def _sources(selection: Selection) -> Selection:
    """The written records that the selected derived ones can depend on."""
    metrics = Or(tuple(Comparison("metric", False, "=", name) for name in _SOURCES))
    terms: list[Filter] = [Comparison("system", False, "=", "data"), metrics]
    for term in _conjuncts(selection.as_filter()):
        if all((each.name, each.is_param) == ("host", False) for each in comparisons(term)):
            terms.append(term)
        elif isinstance(term, Comparison) and isinstance(term.operand, datetime):
            with suppress(OverflowError):
                if term.operator in ("=", ">", ">="):
                    terms.append(Comparison("time", False, ">=", term.operand - _SIZE_LIFE))
                if term.operator in ("=", "<", "<="):
                    terms.append(Comparison("time", False, "<=", term.operand + _MINUTE + _GRACE))
    return Selection(And(tuple(terms)))


def _conjuncts(where: Filter) -> Iterator[Filter]:
    if isinstance(where, And):
        for term in where.terms:
            yield from _conjuncts(term)
    else:
        yield where


@dataclass
class _Open:
    """What is known of the unfinished transfers that have one host and one id."""

    sizes: list[Record] = field(default_factory=list)
    #: The size of a failed attempt. A retry may or may not write it again.
    failed: Record | None = None
    #: Transfers still to end whose sizes cannot be told apart.
    confused: int = 0
    throughput_written: datetime | None = None

    def end(self, record: Record) -> tuple[float | None, bool]:
        """The size of the transfer that ended, if known, and whether that is surely its own."""
        self.sizes = [size for size in self.sizes if record.time - size.time <= _SIZE_LIFE]
        earlier = [size for size in self.sizes if size.time <= record.time]
        failed, self.failed = self.failed, None
        if failed and not earlier and record.time - failed.time <= _SIZE_LIFE:
            size = failed
        elif self.sizes:
            size = self.sizes.pop(0)
        else:
            return None, False
        if len({each.value for each in earlier}) > 1:
            self.confused = len(earlier)
        sure, self.confused = not self.confused, max(0, self.confused - 1)
        if record.metric == "transferfailed":
            self.failed = size
        return size.value, sure


#: A completed transfer's `transfertime` or a written total, its size, and its derived throughput.
_Event = tuple[Record, "float | None", "float | None"]


def _transfers(sources: Iterable[Record]) -> Iterator[_Event]:
    """Pair each end of a transfer with the oldest open size of the same id.

    ARC cuts ids to 32 bits, so two transfers can share one. Their bytes still add up, but
    neither gets a throughput, which would be a guess.
    """
    unfinished: OrderedDict[tuple[str | None, str], _Open] = OrderedDict()
    waiting: deque[Record] = deque()

    def pair(record: Record) -> Iterator[_Event]:
        if record.metric not in _ENDS:
            yield record, None, None
            return
        key = (record.host, record.params.get("dtr", ""))
        known = unfinished.get(key) or _Open()
        size, sure = known.end(record)
        written = known.throughput_written
        if not known.sizes and not known.failed:
            unfinished.pop(key, None)
        if record.metric == "transfertime":
            wanted = sure and not (written and abs(record.time - written) <= _GRACE)
            yield record, size, size / record.value if wanted and size is not None else None

    for record in sources:
        while waiting and (record.time - waiting[0].time > _GRACE or len(waiting) > _MAX_OPEN):
            yield from pair(waiting.popleft())
        if record.metric == "transfertime" and (record.unit != "s" or record.value <= 0):
            continue
        if record.metric not in ("dtrsize", "dtrthroughput"):
            waiting.append(record)
        elif dtr := record.params.get("dtr"):
            known = unfinished.setdefault((record.host, dtr), _Open())
            unfinished.move_to_end((record.host, dtr))
            if record.metric == "dtrthroughput":
                known.throughput_written = record.time
            elif record.unit == "B":
                known.sizes = [*known.sizes[1 - _MAX_SIZES :], record._replace(params={})]
            if len(unfinished) > _MAX_OPEN:
                unfinished.popitem(last=False)
    for record in waiting:
        yield from pair(record)


def _throughputs(events: Iterable[_Event]) -> Iterator[Record]:
    for record, _, throughput in events:
        if throughput is not None:
            yield record._replace(metric="dtrthroughput", value=throughput, unit="B/s")


def _totals(events: Iterable[_Event]) -> Iterator[Record]:
    """The files and bytes of each delivery host and minute, stamped with the minute's start."""
    for minute, group in groupby(events, lambda e: e[0].time.replace(second=0, microsecond=0)):
        totals: dict[tuple[str | None, str | None, str], Record] = {}
        written = set()
        for record, size, _ in group:
            server = record.params.get("deliveryhost")
            if record.metric in DERIVED:
                written.add((record.host, server, record.metric))
                continue
            params = {} if server is None else {"deliveryhost": server}
            names = (record.host, record.version, record.system, None, None)
            amounts = (("filestransferred", 1.0, "count"), ("bytestransferred", size, "B"))
            for metric, amount, unit in amounts:
                if amount is not None:
                    key = (record.host, server, metric)
                    total = amount + (totals[key].value if key in totals else 0)
                    totals[key] = Record(minute, *names, metric, params, total, unit)
        yield from (totals[key] for key in totals if key not in written)
