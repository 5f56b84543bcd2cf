"""Pairing each transfer's size with its end, which gives the metrics that ARC does not write.

The two can arrive in any segments, in any order. So each host's transfer records are kept as
compact events, and a day's derived values are worked out afresh from its events and the day before.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perflog.internal.records.metrics import has_failed
from perflog.internal.records.record import Record
from perfstore.index.extract import DTR_BYTES, TRANSFER_METRICS
from perfstore.rollups import blocks
from perfstore.rollups.cells import Floats, Ints, Mask, numbered, starts
from perfstore.rollups.kinds import Kind

#: The derived metrics, with their units.
DERIVED = {"dtrthroughput": "B/s", "filestransferred": "count", "bytestransferred": "B"}

MINUTE_MICROS = 60 * 10**6
HOUR_MICROS = 60 * MINUTE_MICROS
DAY_MICROS = 24 * HOUR_MICROS
#: A program may write a transfer's size or throughput this long after its time.
GRACE = 5 * 10**6

# A size counts for a transfer that ends within this time: it is written before the queueing.
_SIZE_LIFE = DAY_MICROS
_MAX_SIZES = 16
# An event's role is the place of its metric in TRANSFER_METRICS.
_SIZE, _THROUGHPUT, _DONE, _FAILED, _FILES, _BYTES = range(len(TRANSFER_METRICS))
# The bytes kept of seconds, microseconds, segment, id, role, kind, and a value's form and digits.
_WIDTHS = (5, 3, 8, DTR_BYTES, 1, 4, 1, 8)


class Events(NamedTuple):
    """One host's transfer records, as columns."""

    time: Ints
    segment: Ints
    #: A hash of the transfer's id, or 0 if it has none.
    dtr: Ints
    role: Ints
    kind: Ints
    value: Floats

    def take(self, chosen: Ints | Mask) -> Events:
        return Events._make(column[chosen] for column in self)

    def in_order(self) -> Events:
        """By time and then segment. Events of one segment keep their order."""
        return self.take(np.lexsort((self.segment, self.time)))

    def encoded(self) -> Iterator[tuple[int, bytes]]:
        """Each hour since 1970 that has any of these ordered events, with their block."""
        hours = self.time // HOUR_MICROS
        cuts = starts(hours).tolist()
        seconds, micros = np.divmod(self.time, 10**6)
        columns = (blocks.deltas(seconds, cuts), micros, *self[1:-1], *blocks.decimals(self.value))
        return zip(hours[cuts].tolist(), blocks.encode(columns, _WIDTHS, cuts), strict=True)

    @classmethod
    def decoded(cls, encoded: Sequence[bytes]) -> Events:
        return _decoded(encoded)[0]


def _decoded(encoded: Sequence[bytes]) -> tuple[Events, list[int]]:
    """The events of some blocks, and how many each block has."""
    (seconds, micros, *columns, forms, digits), lengths = blocks.decode(encoded, _WIDTHS)
    times = blocks.undeltas(seconds, lengths) * 10**6 + micros
    return Events._make((times, *columns, blocks.undecimals(forms, digits))), lengths


class Derived(NamedTuple):
    """Derived records of one kind, in order of time."""

    kind: Kind
    time: Ints
    value: Floats
    #: For throughputs, the ends that they come from.
    ends: Events | None = None


def role_of(record: Record) -> int | None:
    """The role of a transfer record, or `None` if its unit makes it useless."""
    metric, unit = record.metric, record.unit
    if metric == "transfertime" and has_failed(metric, record.params):
        return _FAILED
    is_useless = {"dtrsize": "B", "transfertime": "s"}.get(metric, unit) != unit
    return None if is_useless else TRANSFER_METRICS.index(metric)


def hashed(dtr: str | None) -> int:
    """The same hash as in an extract."""
    digest = hashlib.md5((dtr or "").encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[8 : 8 + DTR_BYTES], "little") if dtr else 0


def window(since: int, until: int) -> tuple[int, int]:
    """The times of the events that `derive` needs, for a period within one day."""
    return (since // DAY_MICROS - 1) * DAY_MICROS, until + MINUTE_MICROS + GRACE


def derive_days(windows: Mapping[int, Sequence[bytes]], kinds: Sequence[Kind]) -> Iterator[Derived]:
    """The derived records of some days, ascending, from the encoded events of each one's `window`.

    Windows overlap, so an event may come more than once. Each copy gets its window's day in the top
    bits of its id, and then pairs only within that window, just as if each day were derived alone.
    """
    events, lengths = _decoded([block for own in windows.values() for block in own])
    days = np.repeat(np.array([day for day, own in windows.items() for _ in own], int), lengths)
    events = events._replace(dtr=np.where(events.dtr, events.dtr | days << 8 * DTR_BYTES, 0))
    return derive(events, kinds, days * DAY_MICROS, (days + 1) * DAY_MICROS)


def derive(
    events: Events,
    kinds: Sequence[Kind],
    since: int | Ints,
    until: int | Ints,
    metrics: Collection[str] = DERIVED,
) -> Iterator[Derived]:
    """The derived records of a period, from the ordered events of its `window`.

    1. The ends inside the period are wanted: those of transfers that took any time.
    2. Each is paired with a size of the same id, from anywhere in the window.
    3. An end whose size is surely its own gives a throughput.
    4. All of them count towards the files and bytes of their delivery host and minute.

    `since` and `until` may also give each event a period of its own.
    """
    # A total is stamped with the start of its minute, so it may need ends past `until`.
    last = -(-until // MINUTE_MICROS) * MINUTE_MICROS
    is_inside = (events.time >= since) & (events.time < last)
    written = events.take(is_inside & (events.role >= _FILES))
    is_done = (events.role == _DONE) & (events.value > 0)
    is_wanted = is_inside & is_done
    can_pair = (is_done | (events.role < _FILES) & (events.role != _DONE)) & (events.dtr != 0)
    sizes, is_sure = _sizes(events, can_pair, is_wanted)
    ends, sizes, is_sure = events.take(is_wanted), sizes[is_wanted], is_sure[is_wanted]
    with np.errstate(over="ignore"):
        speeds = sizes / ends.value
    is_in_time = (events.time < until)[is_wanted]
    has_speed = is_sure & np.isfinite(speeds) & is_in_time & ("dtrthroughput" in metrics)
    for number in np.unique(ends.kind[has_speed]).tolist():
        chosen = has_speed & (ends.kind == number)
        kind = kinds[number]._replace(metric="dtrthroughput", unit="B/s", is_derived=True)
        yield Derived(kind, ends.time[chosen], speeds[chosen], ends.take(chosen))
    if "filestransferred" in metrics or "bytestransferred" in metrics:
        whole = (events.time // MINUTE_MICROS * MINUTE_MICROS >= since)[is_wanted]
        totals = _totals(ends.take(whole), sizes[whole], written, kinds)
        yield from (total for total in totals if total.kind.metric in metrics)


def _totals(
    ends: Events, sizes: Floats, written: Events, kinds: Sequence[Kind]
) -> Iterator[Derived]:
    """The files and bytes of each delivery host and minute, unless the host wrote them itself."""
    of_server: dict[str, list[int]] = {}
    for number in np.union1d(ends.kind, written.kind).tolist():
        pairs = kinds[number].held.split(";")
        held = next((f";{pair}" for pair in pairs if pair.startswith("deliveryhost=")), "")
        of_server.setdefault(held, []).append(number)
    for held, numbers in sorted(of_server.items()):
        is_served, was_served = np.isin(ends.kind, numbers), np.isin(written.kind, numbers)
        for role, amounts in ((_FILES, np.ones(len(sizes))), (_BYTES, sizes)):
            chosen = np.flatnonzero(is_served & ~np.isnan(amounts))
            if not len(chosen):
                continue
            minutes = ends.time[chosen] // MINUTE_MICROS
            first = starts(minutes)
            with np.errstate(over="ignore", invalid="ignore"):
                totals = np.add.reduceat(amounts[chosen], first)
            told = written.time[was_served & (written.role == role)] // MINUTE_MICROS
            is_new = np.isfinite(totals) & ~np.isin(minutes[first], told)
            # A total has the version of the last transfer in it.
            sources = ends.kind[chosen[np.append(first[1:], len(chosen)) - 1]]
            metric = TRANSFER_METRICS[role]
            for number in np.unique(sources[is_new]).tolist():
                kind = Kind(
                    "data", None, None, metric, DERIVED[metric], held, True, kinds[number].version
                )
                own = is_new & (sources == number)
                yield Derived(kind, minutes[first][own] * MINUTE_MICROS, totals[own])


def _sizes(events: Events, can_pair: Mask, is_wanted: Mask) -> tuple[Floats, Mask]:
    """For each wanted end, its size or NaN, and whether it may have a throughput."""
    sizes, is_sure = np.full(len(events.time), np.nan), np.zeros(len(events.time), np.bool_)
    # A table of the ids' low bits passes over most events of other transfers without a sort.
    low_bits, is_met = events.dtr & 0x3FFFF, np.zeros(0x40000, np.bool_)
    is_met[low_bits[is_wanted]] = True
    places = np.flatnonzero(can_pair & is_met[low_bits])
    if not len(places):
        return sizes, is_sure
    _, transfer = numbered(events.dtr[places])
    roles = events.role[places]
    # Nearly every id has one size and one end, or just one event.
    size_at, end_at = np.full((2, transfer.max() + 1), -1)
    size_at[transfer[roles == _SIZE]] = places[roles == _SIZE]
    end_at[transfer[roles == _DONE]] = places[roles == _DONE]
    counts = np.bincount(transfer)
    is_plain = (counts == 2) & (size_at >= 0) & (end_at >= 0)
    size_at, end_at = size_at[is_plain], end_at[is_plain]
    waited = events.time[end_at] - events.time[size_at]
    fits = (waited >= -GRACE) & (waited <= _SIZE_LIFE)
    sizes[end_at[fits]], is_sure[end_at[fits]] = events.value[size_at[fits]], True
    tangled = places[((counts > 1) & ~is_plain)[transfer]]
    for place, size, sure in _untangle(events, tangled):
        sizes[place], is_sure[place] = size, sure
    return sizes, is_sure


def _untangle(events: Events, places: Ints) -> Iterator[tuple[int, float, bool]]:
    """Pair each end with the oldest open size of the same id, one event at a time.

    ARC cuts ids to 32 bits, so two transfers can share one. Their bytes still add up, but
    neither gets a throughput, which would be a guess.
    """
    is_end = events.role[places] >= _DONE
    places = places[np.lexsort((is_end, events.time[places] + is_end * GRACE))]
    columns = (places, *(each[places] for each in (events.time, events.dtr, events.role)))
    unfinished: dict[int, _Open] = {}
    for place, time, dtr, role, value in zip(
        *(column.tolist() for column in (*columns, events.value[places])), strict=True
    ):
        known = unfinished.get(dtr) or unfinished.setdefault(dtr, _Open())
        if role == _SIZE:
            known.sizes = [*known.sizes[1 - _MAX_SIZES :], _Size(time, value)]
        elif role == _THROUGHPUT:
            known.throughput_written = time
        else:
            size, sure = known.end(time, is_failure=role == _FAILED)
            written = known.throughput_written
            if not known.sizes and not known.failed:
                del unfinished[dtr]
            if size is not None:
                yield place, size, sure and (written is None or abs(time - written) > GRACE)


class _Size(NamedTuple):
    time: int
    value: float


@dataclass
class _Open:
    """What is known of the unfinished transfers that have one id."""

    sizes: list[_Size] = field(default_factory=list)
    #: The size of a failed attempt. A retry may or may not write it again.
    failed: _Size | None = None
    #: Transfers still to end whose sizes cannot be told apart.
    confused: int = 0
    throughput_written: int | None = None

    def end(self, time: int, *, is_failure: bool) -> tuple[float | None, bool]:
        """The size of the transfer that ended, if known, and whether that is surely its own."""
        self.sizes = [size for size in self.sizes if time - size.time <= _SIZE_LIFE]
        earlier = [size for size in self.sizes if size.time <= time]
        failed, self.failed = self.failed, None
        if failed and not earlier and time - failed.time <= _SIZE_LIFE:
            size = failed
        elif self.sizes:
            size = self.sizes.pop(0)
        else:
            return None, False
        if len({each.value for each in earlier}) > 1:
            self.confused = len(earlier)
        sure, self.confused = not self.confused, max(0, self.confused - 1)
        if is_failure:
            self.failed = size
        return size.value, sure
