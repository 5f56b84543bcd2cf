"""Adding records to the roll-ups.

New cells are appended to the table `fresh`, which is cheap. Once a host has enough of them, they
are merged into its blocks at all three resolutions. Readers add the fresh cells to the blocks.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable

import numpy as np

from perflog.internal.records.metrics import find_metric
from perfstore.index.extract import TRANSFER_METRICS
from perfstore.rollups import transfers, versions
from perfstore.rollups.blocks import decode_cells, encode_cells
from perfstore.rollups.cells import (
    DAY,
    FINE,
    HOUR,
    SLOT_BITS,
    SLOT_MICROS,
    Cells,
    Ints,
    numbered,
    starts,
)
from perfstore.rollups.kinds import MAX_NAMES, MAX_SERIES, Kind
from perfstore.rollups.tables import SPANS, Host, Session
from perfstore.rollups.transfers import DAY_MICROS, HOUR_MICROS, Events

#: The first and the last segment with a record of each day.
Days = dict[int, tuple[int, int]]

# Exact answers about derived metrics rest on the transfers' series, so those may pass the limit.
_EXTRA_TRANSFER_SERIES = 500


class HostWriter:
    """Changes one host's roll-ups. Call `save` at the end."""

    def __init__(self, session: Session, host: Host) -> None:
        self.host = host
        self._session = session
        self._database = session.database
        self._own = set(host.kinds.tolist())

    def save(self) -> None:
        self.host.kinds = np.array(sorted(self._own), np.int64)
        self._session.save(self.host)

    def admit(self, kind: Kind, records: int = 0) -> int | None:
        """The number of a kind of this host, or `None` if its records must be left out.

        Past the limit, a metric of the catalogue is still counted, without its parameters.
        """
        number = self._session.kinds.numbers.get(kind)
        if number in self._own:
            return number
        is_transfer = kind.system == "data" and kind.metric in TRANSFER_METRICS
        limit = MAX_SERIES + _EXTRA_TRANSFER_SERIES * is_transfer
        if len(self._own) >= limit or kind.size > MAX_NAMES:
            self.host.crowded += records
            known = find_metric(kind.metric)
            names = kind.system, kind.metric, kind.unit
            if not known or (known.system, known.name, known.unit) != names:
                return None
            kind = Kind(kind.system, None, None, kind.metric, kind.unit, "", kind.is_derived)
        self._own.add(number := self._session.kinds.number(self._database, kind))
        return number

    def add_cells(self, cells: Cells) -> None:
        if not len(cells.slot):
            return
        self._own.update(cells.series[starts(cells.series)].tolist())
        self.host.oldest = min(self.host.oldest, int(cells.slot.min()))
        self.host.newest = max(self.host.newest, int(cells.slot.max()))
        row = [self.host.number, len(cells.slot), *next(encode_cells(cells))]
        self._database.execute("INSERT INTO fresh VALUES (?, ?, ?, ?)", row)

    def add_days(self, days: Days) -> None:
        self._database.executemany(
            """INSERT INTO days (host, day, first_segment, last_segment) VALUES (?, ?, ?, ?)
               ON CONFLICT (host, day) DO UPDATE SET
                   first_segment = min(first_segment, excluded.first_segment),
                   last_segment = max(last_segment, excluded.last_segment)""",
            [(self.host.number, day, *segments) for day, segments in days.items()],
        )

    def add_events(self, events: Events) -> None:
        host, hours = self.host.number, events.time // HOUR_MICROS
        for own in np.split(np.arange(len(hours)), starts(hours)[1:]):
            key, new = [host, int(hours[own[0]])], events.take(own)
            query = "SELECT events FROM transfers WHERE host = ? AND hour = ?"
            for (encoded,) in self._database.execute(query, key).fetchall():
                both = zip(Events.decoded([encoded]), new, strict=True)
                new = Events._make(map(np.concatenate, both)).in_order()
            self._database.execute("REPLACE INTO transfers VALUES (?, ?, ?)", [*key, new.encoded()])
        shifts = (-transfers.GRACE, 0, DAY_MICROS)
        days = np.unique([(events.time + shift) // DAY_MICROS for shift in shifts]).tolist()
        self._database.executemany(
            "INSERT OR IGNORE INTO underived VALUES (?, ?)", [(host, day) for day in days]
        )

    def add_sightings(self, version: str, slots: Ints) -> bool:
        """Note when a version was seen. Returns whether that is news."""
        slots = np.unique(slots)
        firsts = slots[starts(slots // HOUR)].tolist()
        changed = self._database.executemany(
            """INSERT INTO sightings VALUES (?, ?, ?, ?) ON CONFLICT (host, hour, version)
               DO UPDATE SET slot = excluded.slot WHERE excluded.slot < slot""",
            [(self.host.number, slot // HOUR, version, slot) for slot in firsts],
        )
        return changed.rowcount > 0

    def update_versions(self) -> None:
        query = "SELECT slot, version FROM sightings WHERE host = ? ORDER BY hour, slot, version"
        self.host.versions = versions.timeline(self._database.execute(query, [self.host.number]))

    def merge_fresh(self) -> None:
        if fresh := self._session.take("cells, buckets", "fresh WHERE host = ?", self.host.number):
            self._merge(decode_cells(fresh))

    def derive(self, before: int = sys.maxsize) -> None:
        """Derive metrics again, for the days `before` this one whose transfers have changed."""
        rows = "underived WHERE host = ? AND day < ?"
        days = {day for (day,) in self._session.take("day", rows, self.host.number, before)}
        for day in sorted(days - self._thinned_days()):
            since, until = day * DAY_MICROS, (day + 1) * DAY_MICROS
            if since > (self.host.newest + 1) * SLOT_MICROS:
                continue
            events = read_events(self._session, self.host, *transfers.window(since, until))
            parts = [
                Cells.of(np.full(len(each.time), number), each.time, each.value)
                for each in transfers.derive(events, self._session.kinds.kinds, since, until)
                if (number := self.admit(each.kind._replace(version=None))) is not None
            ]
            kinds = self._session.kinds
            families = {kinds.families[own] for own in self._own if kinds.kinds[own].is_derived}
            self._merge(Cells.joined(parts), day, families)

    def _thinned_days(self) -> set[int]:
        if not self.host.thinned:
            return set()
        query = "SELECT day FROM days WHERE host = ? AND is_thinned"
        return {day for (day,) in self._database.execute(query, [self.host.number])}

    def _merge(self, new: Cells, day: int = 0, replaced: Iterable[int] = ()) -> None:
        """Merge five-minute cells into the blocks. They replace that day of the families named."""
        families = np.array(self._session.kinds.families, np.int64)
        rows = "blocks WHERE resolution = ? AND host = ? AND family = ? AND start = ?"
        for resolution, span in SPANS.items():
            if resolution != FINE:
                new = new.coarsened(resolution)
            touched = np.unique(families[new.series] << SLOT_BITS | new.slot // span * span)
            keys = {divmod(key, 1 << SLOT_BITS) for key in touched.tolist()}
            keys |= {(family, day * DAY // span * span) for family in replaced}
            found = [
                block
                for key in sorted(keys)
                for block in self._session.take(
                    "cells, buckets", rows, resolution, self.host.number, *key
                )
            ]
            old = decode_cells(found)
            if replaced:
                old = old.where(old.slot // DAY != day)
            self.write_blocks(resolution, Cells.joined([old, new]))

    def write_blocks(self, resolution: int, cells: Cells) -> None:
        """Write cells whose blocks are not in the table."""
        if not len(cells.slot):
            return
        span, families = SPANS[resolution], np.array(self._session.kinds.families, np.int64)
        keys, block = numbered(families[cells.series] << SLOT_BITS | cells.slot // span * span)
        # Numbering the series by block and then kind makes `merged` sort the cells that way.
        order, series = numbered(block * len(families) + cells.series)
        cells = cells._replace(series=series).merged()
        block, series = np.divmod(order[cells.series], len(families))
        encoded = encode_cells(cells._replace(series=series), starts(block).tolist())
        self._database.executemany(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)",
            (
                (resolution, self.host.number, *divmod(key, 1 << SLOT_BITS), *each)
                for key, each in zip(keys.tolist(), encoded, strict=True)
            ),
        )


def read_events(session: Session, host: Host, since: int, until: int) -> Events:
    """A host's transfer events between two times in microseconds, in order."""
    rows = session.database.execute(
        "SELECT events FROM transfers WHERE host = ? AND hour BETWEEN ? AND ? ORDER BY hour",
        [host.number, since // HOUR_MICROS, until // HOUR_MICROS],
    )
    return Events.decoded([encoded for (encoded,) in rows])
