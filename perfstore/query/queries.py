"""Answering queries, from the roll-ups where they can and otherwise from the index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore.archive import Archive
from perfstore.index import Index, Selection
from perfstore.index.columns import Columns
from perfstore.ingest import Indexer
from perfstore.query import derived, fallback
from perfstore.query.condition import Condition
from perfstore.query.derived.sources import FromIndex, FromRollups, Transfers
from perfstore.rollups import Curve, RollupsUnavailableError, Version, jobs
from perfstore.rollups.answer import Answer
from perfstore.rollups.question import Question, derived_in, time_of
from perfstore.rollups.versions import Timeline


class Queries:
    """The reading half of `Store`. Every answer includes every upload that has a receipt."""

    def __init__(self, data: Path, archive: Archive, indexer: Indexer) -> None:
        self.data = data
        self.archive = archive
        self._indexer = indexer

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        """Records in order of time, or the largest values first. Close it to stop early."""
        with self._indexer.current() as index:
            selection = self._with_segments(selection)
            if derived_in(selection.where):
                transfers = self._transfers(index)
                yield from derived.records(
                    index, transfers, selection, slowest=slowest, limit=limit, scratch=self.data
                )
            else:
                yield from index.records(selection, slowest=slowest, limit=limit)

    def columns(self, selection: Selection, limit: int) -> Columns:
        """The latest `limit` stored records, as arrays."""
        with self._indexer.current() as index:
            return index.columns(self._with_segments(selection), limit)

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> Generator[Row, None, None]:
        """Figures from the raw records. On the embedded index, they are exact."""
        with self._indexer.current() as index:
            selection = self._with_segments(selection)
            if derived_in(selection.where):
                transfers = self._transfers(index)
                yield from derived.summary(index, transfers, selection, by, step, self.data)
            else:
                yield from index.summary(selection, by, step)

    def rollup(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> list[Row]:
        """The rows of `summary` with the number that `failed`, quickly.

        Percentiles are within 2 %, the period is widened to whole five minutes, and `version` is
        the host's at the time. What the roll-ups do not keep is answered from raw records.
        """
        question = Question(selection, by, step)
        answer = self._answer(question)
        return answer.rows() if answer else self._from_records(question)

    def curves(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> list[Curve]:
        """The answer of `rollup`, as arrays."""
        question = Question(selection, by, step)
        answer = self._answer(question)
        return answer.curves() if answer else fallback.curves(self._from_records(question), by)

    def versions(self, hosts: Collection[str] | None = None) -> dict[str, list[Version]]:
        """The ARC versions of each host that has named one, oldest first."""
        return {
            host: [Version(time_of(slot), name) for slot, name in changes]
            for host, changes in self._timelines(hosts).items()
            if changes
        }

    def revisions(self) -> dict[str, int]:
        """For each host, a number that changes whenever its records do."""
        with self._indexer.current():
            if rollups := self._indexer.current_rollups():
                return rollups.revisions()
        return {host["host"]: host["records"] for host in self.archive.hosts() if host["records"]}

    def condition(
        self, hosts: Collection[str] | None = None, since: datetime | None = None
    ) -> Condition:
        """What answers have lacked, for these hosts from `since` on. Never waits for indexing."""
        readiness = self._indexer.readiness
        lost: Counter[str] = Counter()
        for loss in self._indexer.left_out:
            if loss.bears_on(since):
                lost[loss.host] += loss.records
        left_out, crowded = (
            {host: records for host, records in counts.items() if hosts is None or host in hosts}
            for counts in (lost, readiness.crowded)
        )
        faults = self.archive.is_partial, bool(readiness.failure)
        return Condition(readiness.building, left_out, crowded, *faults)

    def _answer(self, question: Question) -> Answer | None:
        if question.unkept_names or question.has_fine_step:
            return None
        with self._indexer.current():
            rollups = self._indexer.current_rollups()
            try:
                return rollups.answer(question) if rollups else None
            except RollupsUnavailableError as error:  # Derived metrics are written when asked for.
                self._indexer.readiness.note_failure(error)
                return None

    def _from_records(self, question: Question) -> list[Row]:
        timelines = self._timelines(question.selection.hosts) if question.names_version else {}
        return fallback.rows(self.summary, question, timelines)

    def _timelines(self, hosts: Collection[str] | None) -> dict[str, Timeline]:
        with self._indexer.current():
            if rollups := self._indexer.current_rollups():
                return {host.name: host.versions for host in rollups.hosts(hosts)}
        return fallback.timelines(self.summary, hosts)

    def _with_segments(self, selection: Selection) -> Selection:
        """Name the segments to read, if the filter asks for certain jobs."""
        keys = jobs.required(selection.where)
        if keys and (rollups := self._indexer.current_rollups()):
            return replace(selection, segments=rollups.segments_of(keys))
        return selection

    def _transfers(self, index: Index) -> Transfers:
        rollups = self._indexer.current_rollups()
        return FromRollups(rollups, self.archive.horizon()) if rollups else FromIndex(index)
