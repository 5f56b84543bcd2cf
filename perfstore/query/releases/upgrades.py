"""Finds each host's changes of version, and reads its hourly roll-ups round them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cachetools import LRUCache

from perflog.internal.query.algebra import NOTHING, given
from perflog.internal.query.filter import And, Filter, Or
from perflog.internal.times import EPOCH
from perfstore.index import Selection
from perfstore.query.reader import Reader
from perfstore.query.releases.effects import Effect, HostUpgrade, effects
from perfstore.query.releases.shifts import CONTEXT, MIN_HOURS, REACH_HOURS, Shift, Timing, shifts
from perfstore.query.scope import TIMINGS, of_whole_timings
from perfstore.rollups import HOLDING, Version

#: How far back changes of version are looked for, unless a question says otherwise.
DEFAULT_LENGTH = timedelta(days=90)

_HOUR = timedelta(hours=1)
_SERIES = ("system", "metric", *HOLDING)
#: The cache holds this many shifts, of about 400 bytes each.
_MAX_CACHED_SHIFTS = 100_000


class ReleaseComparison(NamedTuple):
    effects: list[Effect]
    #: For each old and new version, how many hosts made that change with too few records to tell.
    untold: Mapping[tuple[str, str], int]


class _Window(NamedTuple):
    """What is read for one upgrade. Hours are counted since 1970."""

    host: str
    where: Filter
    first: int
    hour: int
    end: int


class _Cached(NamedTuple):
    revision: int
    #: The last segment of each of the window's days, if that is known.
    segments: list[int | None] | None
    shifts: dict[Timing, Shift]


class Releases:
    """Compares a store's releases. An upgrade is read again only if its days get new records."""

    def __init__(self, store: Reader) -> None:
        self._store, self._lock = store, threading.Lock()
        self._cache: LRUCache[_Window, _Cached] = LRUCache(
            _MAX_CACHED_SHIFTS, lambda cached: 2 + len(cached.shifts)
        )

    def compare(
        self, where: Filter, since: datetime, until: datetime, hosts: Collection[str] | None
    ) -> ReleaseComparison:
        """The changes made in a period. What they are compared with may lie before it."""
        revisions = self._store.revisions()
        measured = [
            (upgrade, self._shifts(window, revisions.get(host, 0)))
            for host, history in self._store.versions(hosts).items()
            for upgrade, window in _upgrades(host, history, where, since, until)
        ]
        made = {(each.old, each.new, each.host) for each, _ in measured}
        told = {(each.old, each.new, each.host) for each, found in measured if found}
        return ReleaseComparison(effects(measured), Counter(key[:2] for key in sorted(made - told)))

    def _shifts(self, window: _Window, revision: int) -> dict[Timing, Shift]:
        host, where, first, hour, end = window
        if min(hour - first, end - hour - 1) < MIN_HOURS:
            return {}
        with self._lock:
            cached = self._cache.get(window)
        if cached and cached.revision == revision:
            return cached.shifts
        days = self._store.days(host)
        segments = [*map(days.get, range(first // 24, (end - 1) // 24 + 1))] if days else None
        if cached and segments and cached.segments == segments:
            found = cached.shifts
        else:
            wanted = Or((And((TIMINGS, where)), CONTEXT))
            selection = Selection(wanted, EPOCH + first * _HOUR, EPOCH + end * _HOUR, [host])
            found = shifts(self._store.curves(selection, _SERIES, _HOUR), hour)
        with self._lock:
            self._cache[window] = _Cached(revision, segments, found)
        return found


def _upgrades(
    host: str, history: Sequence[Version], where: Filter, since: datetime, until: datetime
) -> Iterator[tuple[HostUpgrade, _Window]]:
    """Each side of a change ends at the host's next change. A test of `version` fits either."""
    hours = [-1, *((time - EPOCH) // _HOUR for time, _ in history[1:]), (until - EPOCH) // _HOUR]
    for number, (time, new) in enumerate(history[1:], 1):
        old = history[number - 1].name
        if not since <= time < until:
            continue
        if all(given(where, host=host, version=each) == NOTHING for each in (old, new)):
            continue
        previous, hour, following = hours[number - 1 : number + 2]
        first = max(previous, hour - REACH_HOURS) + 1
        end = min(following, hours[-1], hour + REACH_HOURS + 1)
        own = of_whole_timings(given(where, host=host))
        yield HostUpgrade(host, old, new, time), _Window(host, own, first, hour, end)
