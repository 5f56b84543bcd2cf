"""The store as one caller may see it. Every route that reads goes through a `View`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from perflog.internal.query.filter import And
from perfstore.findings import Report
from perfstore.incidents.deciding import Decider
from perfstore.incidents.service import Incidents, Story
from perfstore.index import Selection
from perfstore.query.reader import Reader
from perfstore.query.releases.upgrades import ReleaseComparison
from perfstore.query.scope import Scope
from perfstore.store import Store


class View(Reader):
    """A caller's records, with their releases and incidents.

    The store itself is private here, so that a route cannot forget to narrow its question.
    """

    def __init__(
        self,
        store: Store,
        names: Collection[str] | None = None,
        incidents: Incidents | None = None,
        caller: str = "",
    ) -> None:
        super().__init__(store.archive, store.writer, store.data, names)
        self._store, self._incidents, self._caller = store, incidents or Incidents(store), caller

    def releases(self, scope: Scope) -> ReleaseComparison:
        """What the changes of version in the scope's period did to its timings."""
        hosts = self._among(scope.hosts)
        return self._store.releases.compare(And(scope.terms), scope.since, scope.until, hosts)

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
