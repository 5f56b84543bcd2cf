"""Kinds: what a series is, apart from its host. All hosts share one numbered list of them."""

from __future__ import annotations

import json
import sqlite3
import threading
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH
from perfstore.decoding.rows import Series, pack, unpack
from perfstore.rollups.damage import RollupsDamagedError, checked, with_checksum

#: The parameters whose values differ from site to site. The series of all hosts together lack them.
LOCAL = frozenset({"deliveryhost", "queue", "path", "directory", "interface"})


class Kind(NamedTuple):
    system: str
    subsystem: str | None
    subsubsystem: str | None
    metric: str
    unit: str
    #: The holding parameters, packed, in the order of their keys.
    held: str = ""
    is_derived: bool = False
    #: Only transfers keep their own version, to hand it on to the records derived from them.
    version: str | None = None

    @classmethod
    def of(cls, series: Series, held: str) -> Kind:
        return cls(*series[2:], held and _in_order(held))

    @property
    def size(self) -> int:
        return sum(len(text) for text in self if isinstance(text, str))

    def shared(self) -> Kind:
        """The kind that all hosts have in common."""
        return self._replace(held=_without_local(self.held))

    def record(self, host: str | None = None, time: datetime = EPOCH, value: float = 0) -> Record:
        names = (host, self.version, self.system, self.subsystem, self.subsubsystem, self.metric)
        return Record(time, *names, unpack(self.held), value, self.unit)


@lru_cache(maxsize=4096)
def _in_order(held: str) -> str:
    return pack(dict(sorted(unpack(held).items())))


@lru_cache(maxsize=4096)
def _without_local(held: str) -> str:
    return pack({key: text for key, text in unpack(held).items() if key not in LOCAL})


class Kinds:
    """The table `kinds`, in memory. Rows are only ever added to it, by any process.

    A block holds one family: the kinds of one metric. The first of them gives it its number.
    """

    def __init__(self) -> None:
        self.kinds: list[Kind] = []
        #: A record of each kind, to try filters on.
        self.examples: list[Record] = []
        self.families: list[int] = []
        self.numbers: dict[Kind, int] = {}
        self._founders: dict[tuple[str, str, bool], int] = {}
        self._lock = threading.Lock()

    def refresh(self, database: sqlite3.Connection) -> Kinds:
        with self._lock:
            query = "SELECT * FROM kinds WHERE number >= ? ORDER BY number"
            for row in database.execute(query, [len(self.kinds)]):
                number, text = checked(row, "kinds")
                if number != len(self.kinds):
                    raise RollupsDamagedError("the roll-ups cannot be read: a kind is missing")
                self._remember(Kind(*json.loads(text)))
        return self

    def number(self, database: sqlite3.Connection, kind: Kind) -> int:
        """Add `kind` if it is new. Only the writer's own copy may be asked."""
        if kind not in self.numbers:
            row = with_checksum(len(self.kinds), json.dumps(kind))
            database.execute("INSERT INTO kinds VALUES (?, ?, ?)", row)
            self._remember(kind)
        return self.numbers[kind]

    def _remember(self, kind: Kind) -> None:
        number = self.numbers[kind] = len(self.kinds)
        family = kind.system, kind.metric, kind.is_derived
        self.families.append(self._founders.setdefault(family, number))
        self.examples.append(kind.record())
        self.kinds.append(kind)
