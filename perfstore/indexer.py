"""Keeping the index in step with the archive, whatever has become of it."""

from __future__ import annotations

import io
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.times import find_zone
from perfstore import decoding
from perfstore.archive import Archive, Damaged, Expired, Origin, Segment
from perfstore.index import Index, IndexDamagedError, IndexUnavailableError

_log = logging.getLogger(__name__)

#: Told how many more records have been dealt with.
Progress = Callable[[int], None]

_WINDOW = 5000
_ROUND_SECONDS = 5.0
_QUERY_WAIT_SECONDS = 30.0
#: A busy index also refuses large segments and takes small ones, but not for this long.
_REFUSAL_SECONDS = 300.0


def open_index(data: Path, opensearch: str | None, identity: str) -> Index:
    """The OpenSearch cluster at this URL, or else the data directory's own index."""
    if opensearch:
        from perfstore.index.opensearch import OpenSearchIndex, SearchCluster

        return OpenSearchIndex(SearchCluster.from_url(opensearch), identity)
    from perfstore.index.embedded import DuckDBIndex

    return DuckDBIndex(data / "index")


def delete_embedded_index(data: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(data / "index")


def reading_of(origin: Origin, state: dict[str, Any] | None) -> decoding.DecodeContext:
    """How to read bytes from `origin` that follow on from `state`."""
    zone = find_zone(origin.timezone)
    return decoding.DecodeContext(origin.uploader, origin.names, zone, origin.modified, state)


class Indexer:
    """Owns the index. A query is answered in full or not at all, and an upload never fails here."""

    def __init__(self, archive: Archive, data: Path, opensearch: str | None) -> None:
        self._archive = archive
        self._data = data
        self._opensearch = opensearch
        try:
            self.index = open_index(data, opensearch, archive.identity)
        except IndexDamagedError as error:
            self.index = self._replacement(error)
        #: How many segments could not be indexed.
        self.left_out = 0
        self._changed = threading.Condition()
        #: Every segment up to `_checked` is known to be indexed. Queries need those up to `_owed`.
        self._checked = -1
        self._owed = archive.newest()
        self._adding: set[int] = set()
        self._horizon = 0
        self._failure: Exception | None = None
        self._failing_since = 0.0
        #: Why the index must be built again, until that has begun.
        self._damage: IndexDamagedError | None = None
        #: A segment that was seen in the index.
        self._witness: int | None = None
        #: Segments that the index refused while it took others, and when each was last tried.
        self._refused: dict[int, float] = {}
        self._attempts = 0
        self._wanted = threading.Event()
        self._closing = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Catch up in the background from now on."""
        self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._wanted.set()
        if self._thread:
            self._thread.join()
        self.index.close()

    def add(self, segments: Sequence[Segment], batch: decoding.Batch | None) -> None:
        """Index an upload that was just committed, or else leave it for later.

        `batch` is that of its only segment. With none, the segments are read from the archive.
        """
        first = segments[0]
        self._adding.add(first.sequence)
        try:
            if self._failure:
                self.owe(segments[-1].sequence)
            elif batch:
                self.index.add(first.sequence, first.sha256, batch)
            else:
                for segment in segments:
                    self._index_from_archive(segment.sequence)
        except Exception as error:
            self.owe(segments[-1].sequence)
            self._failed(error)
        finally:
            self._adding.discard(first.sequence)

    def owe(self, sequence: int) -> None:
        """Answer no more queries until the segments up to this one are known to be indexed."""
        with self._changed:
            self._owed = max(self._owed, sequence)

    @contextmanager
    def current(self) -> Iterator[Index]:
        """The index, once it holds every segment that this process has given a receipt for."""
        if self._is_behind(self._owed):
            self._wait() if self._thread else self.catch_up()
        index = self.index
        try:
            if self._thread:
                self._check_not_deleted()
            yield index
        except IndexDamagedError as error:
            if not self._thread:
                raise
            if index is self.index:
                self._failed(error)
                self._wanted.set()
            raise TryLaterError("the index was damaged, and is being built again") from error

    def catch_up(self, progress: Progress | None = None, *, last: int | None = None) -> None:
        """Index the segments that are missing, and remove those that the archive has lost."""
        if self._damage:
            self._start_again(self._damage)
        last = self._archive.newest() if last is None else last
        horizon = self._archive.horizon()
        if self._checked < 0 or horizon != self._horizon:
            self._remove_lost(0, horizon)
            self._remove_lost(self._archive.newest() + 1, None)
            self._horizon = horizon
        while not self._closing and self._checked < last:
            counts = self._archive.counts(self._checked, _WINDOW)
            counts = {sequence: count for sequence, count in counts.items() if sequence <= last}
            self._reconcile(counts, max(counts, default=last), progress)
        if self._failure:
            _log.info("the index has caught up")
        self._failure = None

    def _is_behind(self, owed: int) -> bool:
        return bool(
            self._checked < owed or self._horizon != self._archive.horizon() or self._damage
        )

    def _check_not_deleted(self) -> None:
        """Neither engine objects to a query after its files have been deleted under it."""
        if not self._opensearch and not (self._data / "index").exists():
            raise IndexDamagedError(f"{self._data / 'index'} was deleted")
        witness = self._witness
        if witness is None or not self._archive.has(witness):
            first = next(self.index.segments(self._archive.horizon() + 1), None)
            self._witness = first and first.sequence
        elif not any(self.index.segments(witness, witness)) and self._archive.has(witness):
            raise IndexDamagedError("the index was deleted")

    def _wait(self) -> None:
        with self._changed:
            owed, attempts = self._owed, self._attempts

            def settled() -> bool:
                # The attempt that is under way may have begun before the index came back.
                if self._failure and self._attempts > attempts + 1:
                    raise TryLaterError(f"the index is behind the archive: {self._failure}")
                if behind := self._is_behind(owed):
                    self._wanted.set()
                return not behind

            if not self._changed.wait_for(settled, _QUERY_WAIT_SECONDS):
                raise TryLaterError("the index is catching up with the archive; try again later")

    def _run(self) -> None:
        # Others' segments are left for a round: whoever committed one is most likely indexing it.
        seen = 0
        while not self._closing:
            try:
                settled = min([seen, *(sequence - 1 for sequence in self._adding.copy())])
                seen = self._archive.newest()
                if not self._damage:
                    self._check_not_deleted()
                self.catch_up(last=max(self._owed, settled))
                self._retry_refused()
            except Exception as error:
                self._failed(error)
            with self._changed:
                self._attempts += 1
                self._changed.notify_all()
            self._wanted.wait(_ROUND_SECONDS)
            self._wanted.clear()

    def _reconcile(self, counts: dict[int, int], last: int, progress: Progress | None) -> None:
        indexed = {known.sequence for known in self.index.segments(self._checked + 1, last)}
        if lost := indexed - counts.keys():
            self.index.remove(lost)
        missing = sorted(counts.keys() - indexed - self._refused.keys())
        others = [sequence for sequence in missing if counts[sequence]]
        for sequence in missing:
            if self._closing:
                return
            try:
                self._index_from_archive(sequence)
            except IndexUnavailableError:
                if not (others and others[-1] > sequence and self._has_waited()):
                    raise
                self._index_after(others.pop(), sequence)
            if progress:
                progress(counts[sequence])
        with self._changed:
            self._checked = last
            self._changed.notify_all()

    def _has_waited(self) -> bool:
        """Whether a refusal cannot be put down to load. Only a started store has any."""
        failing = time.monotonic() - self._failing_since if self._failure else -1
        return not self._thread or failing >= _REFUSAL_SECONDS

    def _index_after(self, other: int, sequence: int) -> None:
        """If the index takes `other` and still refuses `sequence`, the segment is at fault."""
        left_out = self.left_out
        self._index_from_archive(other)
        try:
            self._index_from_archive(sequence)
        except IndexUnavailableError as error:
            if self.left_out != left_out:  # The index never saw `other`.
                raise
            self._refused[sequence] = time.monotonic()
            self.left_out += 1
            _log.error("segment %d is left out until the index takes it: %s", sequence, error)

    def _retry_refused(self) -> None:
        for sequence, tried in self._refused.copy().items():
            if not self._closing and time.monotonic() - tried >= _REFUSAL_SECONDS:
                try:
                    self._index_from_archive(sequence)
                except IndexUnavailableError as error:
                    self._refused[sequence] = time.monotonic()
                    _log.error("segment %d is still left out: %s", sequence, error)
                else:
                    del self._refused[sequence]

    def _index_from_archive(self, sequence: int) -> None:
        try:
            segment = self._archive.segment(sequence)
            if segment is None:
                return
            content = io.BytesIO(self._archive.read(segment))
            reading = reading_of(segment, segment.state_before)
            with decoding.decode(content, reading, self._data) as batch:
                self.index.add(sequence, segment.sha256, batch)
        except Expired:
            return
        except Damaged as error:
            self.left_out += 1
            _log.error("%s, and is left out of the index; restore it from a backup", error)
        except (IndexUnavailableError, IndexDamagedError, OSError):
            raise
        except Exception as error:  # One host's segment must not hold up everyone's queries.
            self.left_out += 1
            trace = None if isinstance(error, PerflogError) else error
            _log.error("segment %d is left out of the index: %s", sequence, error, exc_info=trace)

    def _remove_lost(self, first: int, last: int | None) -> None:
        while True:
            listed = [known.sequence for known in islice(self.index.segments(first, last), _WINDOW)]
            if not listed:
                return
            # Asked second, because a segment reaches the archive first.
            if lost := [sequence for sequence in listed if not self._archive.has(sequence)]:
                self.index.remove(lost)
            first = listed[-1] + 1

    def _start_again(self, cause: IndexDamagedError) -> None:
        with self._changed:
            self._checked, self._owed = -1, self._archive.newest()
        if not self._opensearch:
            with suppress(PerflogError):
                self.index.close()
            self.index = self._replacement(cause)
        self._refused.clear()
        self._witness = self._failure = self._damage = None

    def _replacement(self, cause: IndexDamagedError) -> Index:
        _log.warning("building the index again from the archive: %s", cause)
        delete_embedded_index(self._data)
        return open_index(self._data, self._opensearch, self._archive.identity)

    def _failed(self, error: Exception) -> None:
        if str(error) != str(self._failure):
            expected = isinstance(error, (IndexUnavailableError, IndexDamagedError, OSError))
            message = "uploads will be indexed later: %s"
            _log.warning(message, error, exc_info=None if expected else error)
        if not self._failure:
            self._failing_since = time.monotonic()
        if isinstance(error, IndexDamagedError):
            self._damage = error
        self._failure = error
