"""Adding records to the roll-ups.

New cells are appended to the table `fresh`, which is cheap. Once a host has enough of them, they
are merged into its blocks at all three resolutions. Readers add the fresh cells to the blocks.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from perfstore.batching import batches
from perfstore.rollups import transfers, versions
from perfstore.rollups.blocks import decode_cells, encode_cells
from perfstore.rollups.cells import (
    DAY_SLOTS,
    EMPTY,
    FINE,
    HOUR_SLOTS,
    SLOT_BITS,
    Cells,
    Ints,
    numbered,
    starts,
)
from perfstore.rollups.series import HostSeries
from perfstore.rollups.tables import SPANS, Host, Session
from perfstore.rollups.transfers import DAY_MICROS, HOUR_MICROS, Events

#: The first and the last segment with a record of each day.
Days = dict[int, tuple[int, int]]

#: Days are derived together until their events take this much, compressed. Some 100,000 fit.
_BATCH_BYTES = 1 << 20
#: A host's versions are worked out from its latest sightings. This many cover ten years.
_MAX_SIGHTINGS = 100_000


class HostWriter:
    """Changes one host's roll-ups. Call `save` at the end."""

    def __init__(self, session: Session, host: Host) -> None:
        self.host = host
        self._session = session
        self._database = session.database
        self.series = HostSeries(session, host)

    def save(self) -> None:
        self.series.save()
        self._session.save(self.host)

    def add_cells(self, cells: Cells) -> None:
        if not len(cells.slot):
            return
        self.series.include(cells.series[starts(cells.series)].tolist())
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
        """Add transfer events to their hours' rows, and mark the days that they may change."""
        host, rows = self.host.number, "transfers WHERE host = ? AND hour = ?"
        old = [
            encoded
            for hour in np.unique(events.time // HOUR_MICROS).tolist()
            for (encoded,) in self._session.take("events", rows, host, hour)
        ]
        both = zip(Events.decoded(old), events, strict=True)
        self._database.executemany(
            "INSERT INTO transfers VALUES (?, ?, ?)",
            ((host, *row) for row in Events._make(map(np.concatenate, both)).in_order().encoded()),
        )
        # A size may be written just after its transfer's end, or up to a day before it.
        shifts = (-transfers.GRACE, 0, DAY_MICROS)
        days = np.unique([(events.time + shift) // DAY_MICROS for shift in shifts]).tolist()
        self._database.executemany(
            "INSERT OR IGNORE INTO underived VALUES (?, ?)", [(host, max(day, 0)) for day in days]
        )

    def add_sightings(self, version: str, slots: Ints) -> bool:
        """Note when a version was seen. Returns whether that is news."""
        slots = np.unique(slots)
        firsts = slots[starts(slots // HOUR_SLOTS)].tolist()
        changed = self._database.executemany(
            """INSERT INTO sightings VALUES (?, ?, ?, ?) ON CONFLICT (host, hour, version)
               DO UPDATE SET slot = excluded.slot WHERE excluded.slot < slot""",
            [(self.host.number, slot // HOUR_SLOTS, version, slot) for slot in firsts],
        )
        return changed.rowcount > 0

    def update_versions(self) -> None:
        self.host.versions = read_versions(self._session, self.host)

    def merge_fresh(self, most: int = sys.maxsize) -> None:
        """Merge the fresh cells into the blocks, but only those of so many five-minute blocks.

        A block costs the same however few cells it gets. Records with wrong dates can touch one
        each, and are then merged a part at a time. The rest stay fresh, so readers still see them.
        """
        if fresh := self._session.take("cells, buckets", "fresh WHERE host = ?", self.host.number):
            cells = decode_cells(fresh)
            families = np.array(self._session.kinds.families, np.int64)
            _, block = numbered(families[cells.series] << SLOT_BITS | cells.slot // DAY_SLOTS)
            self._merge(cells.where(block < most))
            self.add_cells(cells.where(block >= most).merged())

    def derive(self, since: int = 0, before: int = sys.maxsize) -> None:
        """Derive metrics again, for the days in this range whose transfers have changed.

        A thinned day has lost its events, so what was derived from them has to stand.
        """
        rows = "underived WHERE host = ? AND day >= ? AND day < ?"
        marked = self._session.take("day", rows, self.host.number, since, before)
        last = (self.host.newest + 1) // DAY_SLOTS
        days = sorted({day for (day,) in marked if day <= last} - self._thinned_days())
        windows = ((day, self._events_for(day)) for day in days)
        # A call to numpy costs more than a quiet day's events do, so such days share their calls.
        for batch in batches(windows, lambda each: sum(map(len, each[1])), _BATCH_BYTES):
            self._derive(dict(batch))

    def _events_for(self, day: int) -> list[bytes]:
        window = transfers.window(day * DAY_MICROS, (day + 1) * DAY_MICROS)
        return read_events(self._session, self.host, *window)

    def _derive(self, windows: Mapping[int, Sequence[bytes]]) -> None:
        """Replace the derived cells of some days, given the encoded events of each one's window."""
        kinds, parts = self._session.kinds, []
        for kind, times, values, _ in transfers.derive_days(windows, kinds.kinds):
            number = self.series.admit(kind._replace(version=None), int(times[-1]) // DAY_MICROS)
            if number is not None:
                parts.append((np.full(len(times), number), times, values))
        cells = Cells.of(*map(np.concatenate, zip(*parts))) if parts else EMPTY
        derived = (own for own in self.series.written if kinds.kinds[own].is_derived)
        self._merge(cells, list(windows), {kinds.families[own] for own in derived})

    def _thinned_days(self) -> set[int]:
        if not self.host.thinned:
            return set()
        query = "SELECT day FROM days WHERE host = ? AND is_thinned"
        return {day for (day,) in self._database.execute(query, [self.host.number])}

    def _merge(self, new: Cells, days: Sequence[int] = (), replaced: Collection[int] = ()) -> None:
        """Merge five-minute cells into the blocks. They replace these days of the families named.

        At each resolution, every block that the cells touch is taken out of the table, merged with
        them, and written anew. The cells of one resolution are coarsened to give the next.
        """
        families = np.array(self._session.kinds.families, np.int64)
        rows = "blocks WHERE resolution = ? AND host = ? AND family = ? AND start = ?"
        for resolution, span in SPANS.items():
            if resolution != FINE:
                new = new.coarsened(resolution)
            touched = np.unique(families[new.series] << SLOT_BITS | new.slot // span * span)
            keys = {divmod(key, 1 << SLOT_BITS) for key in touched.tolist()}
            keys |= {
                (family, day * DAY_SLOTS // span * span) for family in replaced for day in days
            }
            found = [
                block
                for key in sorted(keys)
                for block in self._session.take(
                    "cells, buckets", rows, resolution, self.host.number, *key
                )
            ]
            old = decode_cells(found)
            if replaced:
                old = old.where(~np.isin(old.slot // DAY_SLOTS, days))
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


def read_events(session: Session, host: Host, since: int, until: int) -> list[bytes]:
    """A host's encoded events, in order, for the hours between two times in microseconds."""
    rows = session.database.execute(
        "SELECT events FROM transfers WHERE host = ? AND hour BETWEEN ? AND ? ORDER BY hour",
        [host.number, since // HOUR_MICROS, until // HOUR_MICROS],
    )
    return [encoded for (encoded,) in rows]


def read_versions(session: Session, host: Host) -> list[tuple[int, str]]:
    """A host's changes of version, as its sightings give them."""
    query = "SELECT slot, version FROM sightings WHERE host = ? ORDER BY hour DESC LIMIT ?"
    return versions.timeline(sorted(session.database.execute(query, [host.number, _MAX_SIGHTINGS])))
