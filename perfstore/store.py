"""The store: it opens a data directory, and answers from the roll-ups or else from the index."""

from __future__ import annotations

import io
import logging
import shutil
import threading
import time
from collections import Counter
from collections.abc import Collection, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from perflog.internal.errors import UsageError
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record, format_time
from perfstore.archive import Archive, Damaged, Expired
from perfstore.archive.archive import Clock, system_clock
from perfstore.archive.directory import SCRATCH
from perfstore.decoding import stored_records
from perfstore.index import Index, Selection
from perfstore.index.columns import Columns
from perfstore.index.engines import open_index
from perfstore.ingest import Retention, Uploads, Writer, reading_of
from perfstore.query import derived, fallback
from perfstore.query.condition import Condition
from perfstore.query.derived.sources import FromIndex, FromRollups, Transfers
from perfstore.query.releases.upgrades import Releases
from perfstore.rollups import Curve, RollupsUnavailableError, Version, jobs
from perfstore.rollups.answer import Aggregates
from perfstore.rollups.question import Aggregation, derived_in, time_of
from perfstore.rollups.versions import Timeline

_log = logging.getLogger(__name__)

MIN_MEMORY, DEFAULT_MEMORY = 512 << 20, 1 << 30
_MIN_INDEX_MEMORY = 128 << 20


class Store:
    """Every answer includes every upload that has a receipt. Any thread may call any method."""

    def __init__(
        self,
        data: Path,
        opensearch: str | None = None,
        *,
        create: bool = True,
        clock: Clock = system_clock,
        memory: int | None = None,
        is_shared: bool = False,
    ) -> None:
        """`memory` is the budget of the whole process, in bytes.

        With `is_shared` or `opensearch`, other processes may open the store too.
        """
        memory = DEFAULT_MEMORY if memory is None else memory
        if memory < MIN_MEMORY:
            raise UsageError(
                f"the store needs at least {MIN_MEMORY >> 20} MiB of memory, not {memory >> 20}"
            )
        # The index gets half of what is above the minimum. The rest is for answers and uploads.
        for_index = _MIN_INDEX_MEMORY + (memory - MIN_MEMORY) // 2
        self.data, is_shared = data, is_shared or bool(opensearch)
        #: The directory for what users have decided, which nothing can build again.
        self.decisions = data / "archive"
        with ExitStack() as stack:
            self.archive = archive = Archive(data, create=create, clock=clock)
            stack.callback(archive.close)
            archive.claim_index(shared=is_shared)
            self.index = open_index(
                data,
                opensearch,
                archive.identity,
                replace_damaged=True,
                memory=for_index,
                is_shared=is_shared,
            )
            stack.callback(self.index.close)
            self.writer = Writer(archive, self.index, data)
            stack.callback(self.writer.close)
            # In a shared store, a recent directory may belong to another process.
            _remove_scratch(data, older_than=86400 if is_shared else 0)
            self._resources = stack.pop_all()
        # A large upload needs up to 200 MB while it is decoded. Small ones do not wait for a turn.
        self.uploads = Uploads(archive, self.writer, data, 2 if memory >= DEFAULT_MEMORY else 1)
        self.accept, self.catch_up = self.uploads.accept, self.writer.catch_up
        #: Cancels every query and all background work, so that `close` is quick.
        self.interrupt = self.writer.interrupt
        self.releases = Releases(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.interrupt()
        self._resources.close()

    def start(self, keep_days: float | None = None, keep_rollup_days: float | None = None) -> None:
        """Catch up in the background, and remove what was received over `keep_days` ago."""
        if keep_days is not None:
            retention = Retention(self.archive, self.writer, keep_days, keep_rollup_days)
            retention.expire_records()
            thread = threading.Thread(target=retention.run, name="retention", daemon=True)
            thread.start()
            self._resources.callback(thread.join)
        self.writer.start()

    def records(
        self, selection: Selection, *, slowest: bool = False, limit: int | None = None
    ) -> Generator[Record, None, None]:
        """Records in order of time, or the largest values first. Close it to stop early."""
        with self.writer.current() as index:
            selection = self._with_segments(selection)
            if derived_in(selection.where):
                transfers = self._transfers(index)
                yield from derived.records(
                    index, transfers, selection, slowest=slowest, limit=limit, scratch=self.data
                )
            else:
                yield from index.records(selection, slowest=slowest, limit=limit)

    def columns(self, selection: Selection, limit: int, ends: Selection | None = None) -> Columns:
        """The latest `limit` stored records, as arrays."""
        with self.writer.current() as index:
            return index.columns(
                self._with_segments(selection), limit, ends and self._with_segments(ends)
            )

    def summary(
        self, selection: Selection, by: Sequence[str], step: timedelta | None = None
    ) -> Generator[Row, None, None]:
        """Figures from the raw records. On the embedded index, they are exact."""
        with self.writer.current() as index:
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
        question = Aggregation(selection, by, step)
        answer = self._answer(question)
        return answer.rows() if answer else self._from_records(question)

    def curves(
        self, selection: Selection, by: Sequence[str], step: timedelta | None
    ) -> list[Curve]:
        """The answer of `rollup`, as arrays."""
        question = Aggregation(selection, by, step)
        answer = self._answer(question)
        return answer.curves() if answer else fallback.curves(self._from_records(question), by)

    def finest_step(self, selection: Selection, by: Sequence[str], step: timedelta) -> timedelta:
        """`step`, or the next longer one that retention has left of the selection's period."""
        if horizon := self.archive.horizon():
            with self.writer.current():
                if rollups := self.writer.current_rollups():
                    return rollups.finest_step(Aggregation(selection, by, step), horizon) or step
        return step

    def versions(self, hosts: Collection[str] | None = None) -> dict[str, list[Version]]:
        """The ARC versions of each host that has named one, oldest first."""
        return {
            host: [Version(time_of(slot), name) for slot, name in changes]
            for host, changes in self._timelines(hosts).items()
            if changes
        }

    def revisions(self) -> dict[str, int]:
        """For each host, a number that changes whenever its records do."""
        with self.writer.current():
            if rollups := self.writer.current_rollups():
                return rollups.revisions()
        return {host["host"]: host["records"] for host in self.archive.hosts() if host["records"]}

    def days(self, host: str) -> dict[int, int] | None:
        """For each day since 1970 with records of the host, the last segment that added some.

        `None` says that the roll-ups are not whole.
        """
        with self.writer.current():
            rollups = self.writer.current_rollups()
            return rollups.days(host) if rollups else None

    def condition(
        self, hosts: Collection[str] | None = None, since: datetime | None = None
    ) -> Condition:
        """What answers have lacked, for these hosts from `since` on. Never waits for indexing."""
        roller = self.writer.roller
        lost: Counter[str] = Counter()
        for loss in roller.losses.values():
            if loss.bears_on(since):
                lost[loss.host] += loss.records
        over = {host: each.records for host, each in roller.crowded.items() if each.bears_on(since)}
        left_out, crowded = (
            {host: records for host, records in counts.items() if hosts is None or host in hosts}
            for counts in (lost, over)
        )
        faults = self.archive.is_partial, bool(roller.failure)
        return Condition(roller.building, left_out, crowded, *faults)

    def hosts(self, name: str | None = None) -> list[dict[str, Any]]:
        """Each uploader, or the one of this name, with what the archive holds from it."""
        return self.archive.hosts(name)

    def names_of_hosts(self) -> list[str]:
        """Each host that has records."""
        return list(self.revisions())

    def rejected(
        self, host: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> Generator[dict[str, Any], None, None]:
        """The lines that gave no record, by uploader and by when they were received."""
        for segment in self.archive.with_rejected(host and host.lower(), since, until):
            try:
                content = io.BytesIO(self.archive.read(segment))
                reading = reading_of(segment, segment.state_before)
            except Expired:
                continue
            except (Damaged, UsageError) as error:  # The segment's time zone may be uninstalled.
                _log.error("%s", error)
                continue
            where = {
                "host": segment.host,
                "received": format_time(segment.received),
                "filename": segment.filename,
                "offset": segment.offset,
            }
            for item in stored_records(content, reading):
                if not isinstance(item, Record):
                    yield {**where, "line": item.line, "cause": item.cause, "text": item.text}

    def _answer(self, question: Aggregation) -> Aggregates | None:
        if question.unkept_names or question.has_fine_step:
            return None
        with self.writer.current():
            rollups = self.writer.current_rollups(question if derived_in(question.where) else None)
            try:
                return rollups.answer(question) if rollups else None
            except RollupsUnavailableError as error:
                self.writer.roller.note_failure(error)
                return None

    def _from_records(self, question: Aggregation) -> list[Row]:
        timelines = self._timelines(question.selection.hosts) if question.names_version else {}
        return fallback.rows(self.summary, question, timelines)

    def _timelines(self, hosts: Collection[str] | None) -> dict[str, Timeline]:
        with self.writer.current():
            if rollups := self.writer.current_rollups():
                return {host.name: host.versions for host in rollups.hosts(hosts)}
        return fallback.timelines(self.summary, hosts)

    def _with_segments(self, selection: Selection) -> Selection:
        """Name the segments to read, if the filter asks for certain jobs."""
        keys = jobs.required(selection.where)
        if keys and (rollups := self.writer.current_rollups()):
            return replace(selection, segments=rollups.segments_of(keys))
        return selection

    def _transfers(self, index: Index) -> Transfers:
        rollups = self.writer.current_rollups()
        return FromRollups(rollups, self.archive.horizon()) if rollups else FromIndex(index)


def _remove_scratch(data: Path, older_than: float) -> None:
    """Remove the working directories of a process that was killed."""
    for path in data.iterdir():
        with suppress(OSError):
            if (
                SCRATCH.fullmatch(path.name)
                and max(0, time.time() - path.stat().st_mtime) >= older_than
            ):
                shutil.rmtree(path)
