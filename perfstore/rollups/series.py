"""The limit on one host's series, which keeps what a host can cost the store in bounds.

The usual way past it is an id in a metric's name. Once that is mended, the host must get its room
back, so only the series that were written at about the same time count. Time is the records' own,
so that a rebuild gives the same result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np

from perflog.internal.records.metrics import find_metric
from perfstore.index.extract import TRANSFER_METRICS
from perfstore.rollups.cells import DAY_SLOTS
from perfstore.rollups.kinds import Kind
from perfstore.rollups.question import time_of
from perfstore.rollups.tables import Host, Session

#: The most series that one host may write within `IDLE_DAYS` of each other.
MAX_SERIES = 2000
#: A series that is not written for longer than this gives up its place.
IDLE_DAYS = 7
#: The most series of one host, idle ones included. Every process keeps their names in memory.
MAX_KEPT_SERIES = 10_000
#: The most characters in a series' names and holding parameters together.
MAX_NAMES_CHARACTERS = 2000

# Exact answers about derived metrics rest on the transfers' series, so those may pass the limits.
_EXTRA_TRANSFER_SERIES = 500


class Crowding(NamedTuple):
    """The records of one host that were past the limit."""

    records: int
    #: The end of the last day that has any.
    until: datetime
    #: Whether any arrived in the store's last `IDLE_DAYS`.
    is_recent: bool

    def bears_on(self, since: datetime | None) -> bool:
        """Whether it still goes on, or lies in a period that begins at `since`."""
        return self.is_recent or (since is not None and since < self.until)


def crowding(session: Session) -> dict[str, Crowding]:
    # A segment's sequence number is the time of its arrival, in milliseconds.
    rows = session.database.execute(
        """SELECT name, sum(crowded), max(day), max(last_segment) > through - ?
           FROM days CROSS JOIN hosts ON host = number, state WHERE crowded > 0 GROUP BY name""",
        [IDLE_DAYS * 86_400_000],
    )
    return {
        name: Crowding(records, time_of((day + 1) * DAY_SLOTS), bool(is_recent))
        for name, records, day, is_recent in rows
    }


class HostSeries:
    """The series of one host while records are added to it. Call `save` at the end."""

    def __init__(self, session: Session, host: Host) -> None:
        self._session = session
        self._host = host
        #: The last day on which each of the host's kinds was written.
        self.written: dict[int, int] = dict(zip(host.kinds.tolist(), host.written.tolist()))
        #: How many kinds were last written on each day.
        self._counts = Counter(self.written.values())
        #: For each day, how many of the new records were past the limit.
        self._crowded: Counter[int] = Counter()

    def admit(self, kind: Kind, day: int, records: int = 0) -> int | None:
        """The number of a kind that is written on `day`, or `None` if it must be left out.

        Past the limit, a metric of the catalogue is still counted, without its parameters.
        """
        kinds = self._session.kinds
        if kinds.numbers.get(kind) not in self.written and not self._has_room(kind, day):
            self._crowded[day] += records
            known = find_metric(kind.metric)
            names = kind.system, kind.metric, kind.unit
            if not known or (known.system, known.name, known.unit) != names:
                return None
            kind = Kind(kind.system, None, None, kind.metric, kind.unit, "", kind.is_derived)
        number = kinds.number(self._session.database, kind)
        last = self.written.get(number)
        if last is None or last < day:
            if last is not None:
                self._counts[last] -= 1
            self._counts[day] += 1
            self.written[number] = day
        return number

    def include(self, numbers: Iterable[int]) -> None:
        """Take kinds with no regard to the limit, as the host that stands for all hosts must."""
        for number in numbers:
            self.written.setdefault(number, 0)

    def save(self) -> None:
        """Put the kinds into the host, and the crowded records into its days, which must exist."""
        pairs = np.array(sorted(self.written.items()), np.int64).reshape(-1, 2)
        self._host.kinds, self._host.written = pairs.T
        self._session.database.executemany(
            "UPDATE days SET crowded = crowded + ? WHERE host = ? AND day = ?",
            [(records, self._host.number, day) for day, records in self._crowded.items()],
        )
        self._crowded.clear()

    def _has_room(self, kind: Kind, day: int) -> bool:
        is_transfer = kind.system == "data" and kind.metric in TRANSFER_METRICS
        extra = _EXTRA_TRANSFER_SERIES * is_transfer
        near = range(day - IDLE_DAYS, day + IDLE_DAYS + 1)
        return (
            len(self.written) < MAX_KEPT_SERIES + extra
            and sum(self._counts.get(each, 0) for each in near) < MAX_SERIES + extra
            and kind.size <= MAX_NAMES_CHARACTERS
        )
