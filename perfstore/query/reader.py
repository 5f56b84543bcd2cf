"""Answering from the roll-ups or else from the index, for all hosts or for some."""

from __future__ import annotations

import io
import logging
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record, format_time
from perfstore.archive import Archive
from perfstore.decoding import stored_records
from perfstore.decoding.rows import from_micros
from perfstore.index import Index, Selection
from perfstore.index.columns import Columns
from perfstore.ingest import Writer, reading_of
from perfstore.query import derived, fallback
from perfstore.query.condition import Condition
from perfstore.query.derived import sources
from perfstore.rollups import Curve, Rollups, RollupsUnavailableError, Version, jobs
from perfstore.rollups.answer import Aggregates
from perfstore.rollups.question import Aggregation, derived_in, time_of
from perfstore.rollups.versions import Timeline

_log = logging.getLogger(__name__)


class Reader:
    """Answers as a store would that held only the hosts in `names`. `None` is every host.

    Every answer includes every upload that has a receipt. Any thread may call any method. A new
    kind of query passes its selection through `_narrowed`, or its hosts through `_among`.
    """

    def __init__(
        self, archive: Archive, writer: Writer, scratch: Path, names: Collection[str] | None = None
    ) -> None:
        self._archive, self._writer = archive, writer
        self.names = None if names is None else tuple(sorted(names))
        #: Where large temporary files go: /tmp is often memory.
        self.scratch = scratch

    def sees(self, host: str) -> bool:
        return self.names is None or host.lower() in self.names

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        """Records in order of time, or the largest values first. Close it to stop early."""
        with self._writer.current() as index:
            selection = self._for_index(selection)
            if derived_in(selection.where):
                days = self._transfer_days(index, selection)
                yield from derived.records(index, days, selection, slowest, limit, self.scratch)
            else:
                yield from index.records(selection, slowest=slowest, limit=limit)

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        """The latest `limit` stored records, as arrays."""
        with self._writer.current() as index:
            return index.columns(self._for_index(selection), limit, ends and self._for_index(ends))

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> Generator[Row, None, None]:
        """Figures from the raw records. On the embedded index, they are exact."""
        with self._writer.current() as index:
            selection = self._for_index(selection)
            if derived_in(selection.where):
                days = self._transfer_days(index, selection)
                yield from derived.summary(index, days, selection, by, step, self.scratch)
            else:
                yield from index.summary(selection, by, step)

    def rollup(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> list[Row]:
        """The rows of `summary` with the number that `failed`, quickly.

        Percentiles are within 2 %, the period is widened to whole five minutes, and `version` is
        the host's at the time. What the roll-ups do not keep is answered from raw records.
        """
        question = Aggregation(self._narrowed(selection), by, step)
        answer = self._answer(question)
        return answer.rows() if answer else self._from_records(question)

    def curves(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> list[Curve]:
        """The answer of `rollup`, as arrays."""
        question = Aggregation(self._narrowed(selection), by, step)
        answer = self._answer(question)
        return answer.curves() if answer else fallback.curves(self._from_records(question), by)

    def finest_step(self, selection: Selection, by: Sequence[str], step: timedelta) -> timedelta:
        """`step`, or the next longer one that retention has left of the selection's period."""
        if horizon := self._archive.horizon():
            with self._rollups() as rollups:
                question = Aggregation(self._narrowed(selection), by, step)
                return (rollups and rollups.finest_step(question, horizon)) or step
        return step

    def versions(self, hosts: Collection[str] | None = None) -> dict[str, list[Version]]:
        """The ARC versions of each host that has named one, oldest first."""
        return {
            host: [Version(time_of(slot), name) for slot, name in changes]
            for host, changes in self._timelines(self._among(hosts)).items()
            if changes
        }

    def revisions(self) -> dict[str, int]:
        """For each host, a number that changes whenever its records do."""
        with self._rollups() as rollups:
            if rollups:
                return {host: last for host, last in rollups.revisions().items() if self.sees(host)}
        return {host["host"]: host["records"] for host in self.hosts() if host["records"]}

    def days(self, host: str) -> dict[int, int] | None:
        """For each day since 1970 with records of the host, the last segment that added some.

        `None` says that the roll-ups are not whole.
        """
        with self._rollups() as rollups:
            return rollups.days(host) if rollups and self.sees(host) else None

    def condition(
        self, hosts: Collection[str] | None = None, since: datetime | None = None
    ) -> Condition:
        """What answers have lacked, for these hosts from `since` on. Never waits for indexing."""
        roller, hosts = self._writer.roller, self._among(hosts)
        lost: Counter[str] = Counter()
        for loss in roller.losses.values():
            if loss.bears_on(since):
                lost[loss.host] += loss.records
        over = {host: each.records for host, each in roller.crowded.items() if each.bears_on(since)}
        left_out, crowded = (
            {host: records for host, records in counts.items() if hosts is None or host in hosts}
            for counts in (lost, over)
        )
        faults = self._archive.is_partial, bool(roller.failure)
        return Condition(roller.building, left_out, crowded, *faults)

    def hosts(self, name: str | None = None) -> list[dict[str, Any]]:
        """Each uploader, or the one of this name, with what the archive holds from it."""
        return [row for row in self._archive.hosts(name) if self.sees(row["host"])]

    def names_of_hosts(self) -> list[str]:
        """Each host that has records."""
        return list(self.revisions())

    def known_hosts(self, only: str | None = None) -> dict[str, Row]:
        """The rows of `hosts` by name, and one for each host that only has records.

        A certificate may hold several names. Lines that name one are stored and judged under it,
        though another is the uploader's. With `only`, no other host's row is read.
        """
        known = {row["host"]: row for row in self.hosts(only)}
        others = set() if only in known else set(self.names_of_hosts()) - known.keys()
        for name in sorted(others & {only} if only else others):
            own = Selection(hosts=[name])
            # The latest record stands in for the latest upload. Retention may have left none.
            last = format_time(from_micros(int(self.columns(own, 1).time.max(initial=0))))
            records = sum(row["count"] for row in self.rollup(own, ()))
            times = {"last_upload": last, "last_record": last}
            known[name] = {"host": name, "records": records, "rejected": 0, **times}
        return known

    def rejected(
        self, host: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> Generator[dict[str, Any], None, None]:
        """The lines that gave no record, by uploader and by when they were received."""
        uploaders = self._among([host.lower()] if host else None)
        for segment, content in self._archive.with_rejected(uploaders, since, until):
            try:
                reading = reading_of(segment, segment.state_before)
            except UsageError as error:  # The segment's time zone may be uninstalled.
                _log.error("%s", error)
                continue
            where = {
                "host": segment.host,
                "received": format_time(segment.received),
                "filename": segment.filename,
                "offset": segment.offset,
            }
            for item in stored_records(io.BytesIO(content), reading):
                if not isinstance(item, Record):
                    yield {**where, "line": item.line, "cause": item.cause, "text": item.text}

    def _answer(self, question: Aggregation) -> Aggregates | None:
        if question.unkept_names or question.has_fine_step:
            return None
        with self._rollups(question if derived_in(question.where) else None) as rollups:
            try:
                return rollups.answer(question) if rollups else None
            except RollupsUnavailableError as error:
                self._writer.roller.note_failure(error)
                return None

    def _from_records(self, question: Aggregation) -> list[Row]:
        timelines = self._timelines(question.selection.hosts) if question.names_version else {}
        return fallback.rows(self.summary, question, timelines)

    def _timelines(self, hosts: Collection[str] | None) -> dict[str, Timeline]:
        with self._rollups() as rollups:
            if rollups:
                return {host.name: host.versions for host in rollups.hosts(hosts)}
        return fallback.timelines(self.summary, hosts)

    @contextmanager
    def _rollups(self, question: Aggregation | None = None) -> Iterator[Rollups | None]:
        with self._writer.current():
            yield self._writer.current_rollups(question)

    def _transfer_days(self, index: Index, selection: Selection) -> Iterator[sources.Day]:
        if rollups := self._writer.current_rollups():
            return sources.from_rollups(rollups, self._archive.horizon(), selection)
        return sources.from_index(index, selection)

    def _for_index(self, selection: Selection) -> Selection:
        """Narrow it, and name the segments to read if the filter asks for certain jobs."""
        selection, keys = self._narrowed(selection), jobs.required(selection.where)
        if keys and (rollups := self._writer.current_rollups()):
            return replace(selection, segments=rollups.segments_of(keys))
        return selection

    def _narrowed(self, selection: Selection) -> Selection:
        return replace(selection, hosts=self._among(selection.hosts))

    def _among(self, hosts: Collection[str] | None) -> tuple[str, ...] | None:
        return self.names if hosts is None else tuple(filter(self.sees, hosts))
