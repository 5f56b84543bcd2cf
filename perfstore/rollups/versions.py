"""Which ARC version a host ran at each time. A-REX's own lines name none, but samples do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from perfstore.rollups.cells import HOUR_SLOTS, SLOT_BITS

#: The slot in which each version took over, and its name.
Timeline = Sequence[tuple[int, str]]

#: A longer text is not taken for a version.
MAX_LENGTH = 200
_MAX_CHANGES = 100


class Version(NamedTuple):
    #: The start of the five minutes in which the version was first seen.
    since: datetime
    name: str


def timeline(sightings: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    """The changes of version, from sightings in order. Only the first in each hour matters.

    A process that was started before an upgrade goes on naming the old version. So a version takes
    over when it newly appears, or when the one in force is no longer seen.
    """
    changes: list[tuple[int, str]] = []
    earlier: dict[str, int] = {}
    for _, of_hour in groupby(sightings, lambda sighting: sighting[0] // HOUR_SLOTS):
        seen: dict[str, int] = {}
        for slot, name in of_hour:
            seen.setdefault(name, slot)
        current = changes[-1][1] if changes else None
        new = [name for name in seen if name not in earlier]
        if not new and current not in seen:
            new = list(seen)[-1:]
        changes += [(seen[name], name) for name in new]
        earlier = seen
    # Of several changes in one slot, the last stands.
    last = [list(same)[-1] for _, same in groupby(changes, itemgetter(0))]
    return [next(same) for _, same in groupby(last, itemgetter(1))][-_MAX_CHANGES:]


def spans(changes: Timeline, low: int, high: int) -> Iterator[tuple[str | None, int, int]]:
    """Each version between two slots, with its part of them. The first goes back for ever."""
    names: list[str | None] = [name for _, name in changes] or [None]
    bounds = [0, *(slot for slot, _ in changes[1:]), 1 << SLOT_BITS]
    for name, start, end in zip(names, bounds, bounds[1:], strict=False):
        if max(start, low) < min(end, high):
            yield name, max(start, low), min(end, high)
