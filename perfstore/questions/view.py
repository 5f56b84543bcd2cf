"""The store as one caller may see it. Every route that reads goes through a `View`."""

from __future__ import annotations

from collections.abc import Collection, Generator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from perflog.internal.query.filter import And
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore.findings import Report
from perfstore.incidents.deciding import Decider
from perfstore.incidents.service import Incidents, Story
from perfstore.index import Selection
from perfstore.index.columns import Columns
from perfstore.query.condition import Condition
from perfstore.query.hosts import known_hosts
from perfstore.query.releases.upgrades import ReleaseComparison
from perfstore.query.scope import Scope
from perfstore.rollups import Curve, Version
from perfstore.store import Store


class View:
    """Answers as a store would that held only the hosts in `names`. `None` is every host.

    The store itself is private here, so that a route cannot forget to narrow its question. A new
    kind of query gets a method that passes its selection through `_narrowed`.
    """

    def __init__(
        self,
        store: Store,
        names: Collection[str] | None = None,
        incidents: Incidents | None = None,
        caller: str = "",
    ) -> None:
        self._store, self._incidents, self._caller = store, incidents or Incidents(store), caller
        self.names = None if names is None else tuple(sorted(names))
        #: Where large temporary files go: /tmp is often memory.
        self.scratch = store.data

    def sees(self, host: str) -> bool:
        return self.names is None or host.lower() in self.names

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        return self._store.records(self._narrowed(selection), slowest=slowest, limit=limit)

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        return self._store.columns(self._narrowed(selection), limit, ends and self._narrowed(ends))

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> Generator[Row, None, None]:
        return self._store.summary(self._narrowed(selection), by, step)

    def rollup(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> list[Row]:
        return self._store.rollup(self._narrowed(selection), by, step)

    def curves(self, selection: Selection, by: Sequence[str], step: timedelta) -> list[Curve]:
        return self._store.curves(self._narrowed(selection), by, step)

    def finest_step(self, selection: Selection, by: Sequence[str], step: timedelta) -> timedelta:
        return self._store.finest_step(self._narrowed(selection), by, step)

    def versions(self, hosts: Collection[str] | None = None) -> dict[str, list[Version]]:
        return self._store.versions(self._among(hosts))

    def releases(self, scope: Scope) -> ReleaseComparison:
        """What the changes of version in the scope's period did to its timings."""
        hosts = self._among(scope.hosts)
        return self._store.releases.compare(And(scope.terms), scope.since, scope.until, hosts)

    def condition(
        self, hosts: Collection[str] | None = None, since: datetime | None = None
    ) -> Condition:
        return self._store.condition(self._among(hosts), since)

    def report(self, selection: Selection, host: str | None = None) -> Report:
        return self._incidents.report(self._narrowed(selection), host)

    def near_misses(self, report: Report, metric: str | None) -> list[str]:
        seen = [each for each in report.verdicts if self.sees(each.host)]
        return self._incidents.near_misses(replace(report, verdicts=seen), metric)

    def story(self, id: str) -> Story | None:
        """The incident with this id, with its evidence and its history."""
        return self._incidents.story(id, self.names)

    def decider(self) -> Decider:
        return Decider(self._incidents, self._caller, self.names)

    def hosts(self, name: str | None = None) -> list[dict[str, Any]]:
        return [row for row in self._store.hosts(name) if self.sees(row["host"])]

    def names_of_hosts(self) -> list[str]:
        """Each host that has records."""
        return list(filter(self.sees, self._store.names_of_hosts()))

    def known_hosts(self, only: str | None = None) -> dict[str, Row]:
        return known_hosts(self, only)

    def rejected(
        self, host: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> Generator[dict[str, Any], None, None]:
        if self.names is None:
            yield from self._store.rejected(host, since, until)
        for name in self.names or ():
            if host is None or host.lower() == name:
                yield from self._store.rejected(name, since, until)

    def _narrowed(self, selection: Selection) -> Selection:
        return replace(selection, hosts=self._among(selection.hosts))

    def _among(self, hosts: Collection[str] | None) -> tuple[str, ...] | None:
        return self.names if hosts is None else tuple(filter(self.sees, hosts))
