"""The store: uploads go to the archive and then the index, and queries are answered from them."""

from __future__ import annotations

import io
import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, nullcontext, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.protocol import MAX_SEGMENT
from perflog.internal.records.record import Record, format_time
from perflog.internal.times import find_zone
from perfstore.archive import (
    Archive,
    Body,
    Damaged,
    Expired,
    Origin,
    Receipt,
    Segment,
    Upload,
)
from perfstore.archive.archive import Clock, system_clock
from perfstore.archive.body import is_small
from perfstore.archive.directory import SCRATCH
from perfstore.decoding import decode, stored_records
from perfstore.index.engines import open_index
from perfstore.ingest import Indexer, Progress, reading_of
from perfstore.query.queries import Queries

_log = logging.getLogger(__name__)

MIN_MEMORY, DEFAULT_MEMORY = 512 << 20, 1 << 30
_MIN_INDEX_MEMORY = 128 << 20
_RETENTION_SECONDS = 3600.0
_CHUNK = 2**20


class Store(Queries):
    """A data directory with its index. Any thread may call any method, and all of them block."""

    def __init__(
        self,
        data: Path,
        opensearch: str | None = None,
        *,
        create: bool = True,
        clock: Clock = system_clock,
        memory: int | None = None,
    ) -> None:
        """`memory` is the budget of the whole process, in bytes."""
        memory = DEFAULT_MEMORY if memory is None else memory
        if memory < MIN_MEMORY:
            raise UsageError(
                f"the store needs at least {MIN_MEMORY >> 20} MiB of memory, not {memory >> 20}"
            )
        # The index gets half of what is above the minimum. The rest is for answers and uploads.
        for_index = _MIN_INDEX_MEMORY + (memory - MIN_MEMORY) // 2
        # A large upload needs up to 200 MB while it is decoded. Small ones do not wait for a turn.
        self._large_uploads = threading.Semaphore(2 if memory >= DEFAULT_MEMORY else 1)
        self._closing = threading.Event()
        self._listeners: list[Callable[[], None]] = []
        with ExitStack() as stack:
            archive = Archive(data, create=create, clock=clock)
            stack.callback(archive.close)
            archive.claim_index(shared=bool(opensearch))
            self.index = open_index(
                data, opensearch, archive.identity, replace_damaged=True, memory=for_index
            )
            stack.callback(self.index.close)
            super().__init__(data, archive, Indexer(archive, self.index, data))
            stack.callback(self._indexer.close)
            # With OpenSearch, a recent directory may belong to another process.
            _remove_scratch(data, older_than=86400 if opensearch else 0)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.interrupt()
        self._resources.close()

    def interrupt(self) -> None:
        """Cancel every query and all background work, so that `close` is quick."""
        self._closing.set()
        self._indexer.interrupt()

    def start(self, keep_days: float | None = None, keep_rollup_days: float | None = None) -> None:
        """Catch up in the background, and remove what was received over `keep_days` ago.

        Roll-ups by hour and day outlive their records, until they are `keep_rollup_days` old.
        """
        if keep_days is not None:
            self._expire_records(keep_days)

            def keep_expiring() -> None:
                self._expire_rollups(keep_rollup_days)
                while not self._closing.wait(_RETENTION_SECONDS):
                    self._expire_records(keep_days)
                    self._expire_rollups(keep_rollup_days)

            thread = threading.Thread(target=keep_expiring, name="retention", daemon=True)
            thread.start()
            self._resources.callback(thread.join)
        self._indexer.start()

    def catch_up(self, progress: Progress | None = None) -> None:
        """Bring the index and the roll-ups up to date now, however long that takes."""
        self._indexer.catch_up(progress)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` after each commit in this process. Call the result to unsubscribe."""
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def scratch(self) -> BinaryIO:
        """A file with no name, on the data's disk: /tmp is often memory."""
        return tempfile.TemporaryFile(dir=self.data)

    def accept(self, origin: Origin, source: BinaryIO, offset: int | None) -> Receipt:
        """Store the plain, gzip or zstd bytes of a seekable `source`, unless they are stored.

        `offset` is where they lie in their file; `None` means a whole file. Raises `Conflict`,
        `TooLarge`, `Unreadable`, `UsageError` or `OSError`, and has then stored nothing.
        """
        find_zone(origin.timezone)
        with nullcontext() if is_small(source) else self._large_uploads:
            body = Body(source)
            while not isinstance(last := self.archive.admit(origin, body, offset), Receipt):
                if receipt := self._commit(origin, body, offset, last.state if last else None):
                    return receipt
        # A host whose upload timed out repeats it, perhaps while the first is still being indexed.
        self._indexer.wait_for(
            self.archive.last_of(origin, body.sha256 if offset is None else None)
        )
        return last

    def _commit(
        self, origin: Origin, body: Body, offset: int | None, state: dict[str, Any] | None
    ) -> Receipt | None:
        """Return `None` if another upload to the same file was committed first."""
        segments: list[Segment] = []
        lengths: list[int] = []
        start = offset or 0
        staged = self.scratch() if body.size > MAX_SEGMENT else io.BytesIO()
        with staged, ExitStack() as latest:
            for piece in body.pieces():
                # Memory has room for one batch, so an upload of several is decoded again later.
                latest.close()
                decoded = decode(io.BytesIO(piece), reading_of(origin, state), self.data)
                batch = latest.enter_context(decoded)
                segment = Segment(
                    **vars(origin),
                    received=self.archive.clock(),
                    offset=start,
                    end=start + len(piece),
                    sha256=body.digest(piece),
                    records=batch.records,
                    rejected=batch.rejected,
                    first=batch.first,
                    last=batch.last,
                    version=batch.version,
                    state_before=state,
                    state_after=batch.state,
                )
                segments.append(segment)
                lengths.append(staged.write(body.compressed(piece)))
                start, state = segment.end, batch.state
            staged.seek(0)
            upload = self.archive.commit(
                Upload(tuple(segments), body.sha256, whole=offset is None),
                tuple(lengths),
                iter(partial(staged.read, _CHUNK), b""),
            )
            if upload is None:
                return None
            del piece
            if len(segments) > 1:
                latest.close()
            self._indexer.add(
                upload.segments, batch if len(segments) == 1 else None, self._tell_listeners
            )
        return upload.file_end.receipt(duplicate=False)

    def _tell_listeners(self) -> None:
        for listener in self._listeners.copy():
            try:
                listener()
            except Exception:  # The upload is committed, and must still get its receipt.
                _log.exception("a listener failed")

    def hosts(self) -> list[dict[str, Any]]:
        """Each uploader, with what the archive holds from it."""
        return self.archive.hosts()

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

    def _expire_records(self, keep_days: float) -> None:
        try:
            self.archive.expire(self.archive.clock() - timedelta(days=keep_days))
        except OverflowError:
            return  # Nothing is that old.
        except (PerflogError, OSError) as error:
            _log.error("retention failed, and will be tried again: %s", error)

    def _expire_rollups(self, keep_days: float | None) -> None:
        archive = self.archive
        try:
            self._indexer.rollups.expire(archive.horizon(), archive.trusted_time(), keep_days)
        except (PerflogError, OSError) as error:
            if not self._closing.is_set():
                _log.error("retention of the roll-ups failed, and will be tried again: %s", error)


def _remove_scratch(data: Path, older_than: float) -> None:
    """Remove the working directories of a process that was killed."""
    for path in data.iterdir():
        with suppress(OSError):
            if (
                SCRATCH.fullmatch(path.name)
                and max(0, time.time() - path.stat().st_mtime) >= older_than
            ):
                shutil.rmtree(path)
