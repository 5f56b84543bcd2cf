"""Finding the unpublished lines that some watcher is waiting for."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from perflog.internal.config.load import Config
from perflog.internal.errors import PerflogError
from perflog.internal.protocol import with_stored_host
from perflog.internal.query.filter import Filter, FilterError, Or, matcher, parse_filter
from perflog.internal.reading.follow import Follower
from perflog.internal.reading.stream import read
from perflog.internal.records.record import Record
from perflog.internal.times import find_zone
from perforator.agent.demand import Demand
from perforator.logrotate import leftovers

_log = logging.getLogger(__name__)


class Lookout:
    """Reads the live files from their first line, since none of it has been published."""

    def __init__(self, config: Config, demand: Demand) -> None:
        self.filters = frozenset(demand.filters)
        self._config = config
        self._names = demand.names
        self._matches = matcher(_union(demand.filters))
        self._follower = Follower(config.directory, find_zone(config.timezone), from_start=True)
        self._leftovers: set[tuple[Path, int]] = set()

    @property
    def behind(self) -> bool:
        """Whether there is more to read at once."""
        return self._follower.behind

    def new_matches(self) -> set[str | None]:
        """The names of the live files that have gained a match, and `None` for a rotated one."""
        return {
            news.name if news.is_live else None
            for news in self._follower.poll()
            if self._any_wanted(news.items)
        }

    def logrotate_has_match(self) -> bool:
        """Whether a file that logrotate has left since the last call holds one."""
        found = leftovers(self._config, time.time(), [])
        known, self._leftovers = self._leftovers, {(p, s.st_mtime_ns) for p, s in found.items()}
        for path, _ in self._leftovers - known:
            with suppress(PerflogError, OSError):  # The publisher reports it, in its own time.
                records = read(path, timezone=self._config.timezone, on_rejected=lambda _: None)
                if self._any_wanted(records):
                    return True
        return False

    def close(self) -> None:
        self._follower.close()

    def _any_wanted(self, items: Iterable[object]) -> bool:
        records = (item for item in items if isinstance(item, Record))
        # Watchers filter on the host that the store gives a record, and ARC's lines name none.
        stored = (with_stored_host(record, self._names[0], self._names) for record in records)
        return any(map(self._matches, stored))


def _union(filters: Iterable[str]) -> Filter | None:
    """`None` matches everything."""
    terms = []
    for text in filters:
        if not text:
            return None
        try:
            terms.append(parse_filter(text))
        except FilterError as error:
            # From a later version of the store. Its watcher still gets the records, on schedule.
            _log.warning("ignoring a watcher's filter: %s", error)
    return Or(tuple(terms))
