"""Keeping the index in step with the archive: `reconcile`, and a thread that calls it."""

from __future__ import annotations

import io
import logging
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.times import find_zone
from perfstore import decoding
from perfstore.archive import Archive, Expired, Origin, Segment
from perfstore.index import Index, IndexDamagedError, IndexUnavailableError

_log = logging.getLogger(__name__)

#: Is told how many more records are done. It may raise, to stop the work.
Progress = Callable[[int], None]

#: How many segments are compared at a time.
WINDOW = 5000
#: How often a segment that was left out is tried again.
RETRY_SECONDS = 60.0

_ROUND_SECONDS = 5.0
_MAX_WAIT_SECONDS = 30.0
_CATCHING_UP = "the index is catching up with the archive; try again later"
_INDEX_FAILURES = (IndexUnavailableError, IndexDamagedError, OSError)


class Reconciled(NamedTuple):
    #: The last sequence number that was compared.
    last: int
    #: The segments that could not be indexed, each with its number of records.
    left_out: dict[int, int]


def reading_of(origin: Origin, state: dict[str, Any] | None) -> decoding.DecodeContext:
    """How to read bytes from `origin` that follow on from the reader's `state`."""
    zone = find_zone(origin.timezone)
    return decoding.DecodeContext(origin.host, origin.names, zone, origin.modified, state)


def reconcile(
    archive: Archive,
    index: Index,
    after: int = 0,
    *,
    scratch: Path | None = None,
    skip: Container[int] = (),
    progress: Progress | None = None,
) -> Reconciled:
    """Make the index hold the archive's segments past the sequence number `after`, and no others.

    A segment that cannot be indexed is logged and left out, so that it holds up no other.
    """
    last, left_out = archive.newest(), {}
    if not after:
        _remove_lost(archive, index, 0, archive.horizon())
        _remove_lost(archive, index, last + 1, None)
    while after < last:
        counts = archive.counts(after, WINDOW)
        end = max(counts, default=last)
        indexed = {known.sequence for known in index.segments(after + 1, end)}
        index.remove(indexed - counts.keys())
        for sequence in sorted(counts.keys() - indexed):
            if sequence not in skip and not index_segment(archive, index, sequence, scratch):
                left_out[sequence] = counts[sequence]
            if progress:
                progress(counts[sequence])
        after = end
    return Reconciled(after, left_out)


def index_segment(archive: Archive, index: Index, sequence: int, scratch: Path | None) -> bool:
    """Return False if the segment is at fault. Raise if the index is."""
    try:
        if segment := archive.segment(sequence):
            content = io.BytesIO(archive.read(segment))
            reading = reading_of(segment, segment.state_before)
            with decoding.decode(content, reading, scratch) as batch:
                _add(index, segment, batch)
    except Expired:
        pass
    except _INDEX_FAILURES:
        raise
    except Exception as error:
        trace = None if isinstance(error, PerflogError) else error
        _log.error("segment %d is left out of the index: %s", sequence, error, exc_info=trace)
        return False
    return True


def _add(index: Index, segment: Segment, batch: decoding.Batch) -> None:
    try:
        index.add(segment.sequence, segment.sha256, batch)
    except IndexUnavailableError:
        # An index that is down or full also refuses an empty segment, under an unused number.
        with decoding.Batch() as empty:
            index.add(0, "", empty)
        index.remove([0])
        try:
            index.add(segment.sequence, segment.sha256, batch)
        except IndexUnavailableError as error:
            raise PerflogError(str(error)) from error


def _remove_lost(archive: Archive, index: Index, first: int, last: int | None) -> None:
    while listed := [known.sequence for known in islice(index.segments(first, last), WINDOW)]:
        # The archive is asked second, because a new segment reaches it before the index.
        index.remove([sequence for sequence in listed if not archive.has(sequence)])
        first = listed[-1] + 1


class Indexer:
    """Calls `reconcile` before each query, and from a thread once it is started."""

    def __init__(self, archive: Archive, index: Index, scratch: Path) -> None:
        self._scratch = scratch
        self._archive = archive
        self._index = index
        self._reconciling = threading.Lock()
        self._done = Reconciled(0, {})
        #: The index's generation and the archive's horizon, for which `_done` holds.
        self._basis: tuple[str, int] | None = None
        #: The segments that their uploads are indexing now, and that have no receipt yet.
        self._adding: set[int] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def add(self, segments: Sequence[Segment], batch: decoding.Batch | None) -> None:
        """Index an upload that was just committed. If that fails, `reconcile` does it later.

        `batch` holds the records of its only segment. With none, they are read from the archive.
        """
        sequences = {segment.sequence for segment in segments}
        self._adding |= sequences
        try:
            if batch:
                self._index.add(segments[0].sequence, segments[0].sha256, batch)
                return
            if all(
                index_segment(self._archive, self._index, each, self._scratch)
                for each in sorted(sequences)
            ):
                return
        except Exception as error:
            _log.warning("an upload will be indexed later: %s", error)
        finally:
            self._adding -= sequences
        self._basis = None  # `reconcile` may have skipped these segments meanwhile.

    @contextmanager
    def current(self) -> Iterator[Index]:
        """The index, once it holds every segment that has a receipt."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS

        def check_deadline(_: int) -> None:
            if time.monotonic() > deadline:
                raise TryLaterError(_CATCHING_UP)

        try:
            self.catch_up(check_deadline)
            yield self._index
        except IndexDamagedError as error:
            if not self._thread.is_alive():
                raise
            self._discard(error)
            raise TryLaterError("the index was damaged, and is being built again") from error

    def catch_up(self, progress: Progress | None = None) -> None:
        if not self._reconciling.acquire(timeout=_MAX_WAIT_SECONDS):
            raise TryLaterError(_CATCHING_UP)
        try:
            basis = self._index.generation(), self._archive.horizon()
            if basis != self._basis:
                self._basis, self._done = basis, Reconciled(0, {})
            last, left_out = reconcile(
                self._archive,
                self._index,
                self._done.last,
                scratch=self._scratch,
                skip=self._adding,
                progress=progress,
            )
            self._done = Reconciled(last, self._done.left_out | left_out)
        finally:
            self._reconciling.release()

    def _run(self) -> None:
        failure, retried = "", time.monotonic()
        while not self._closing.is_set():
            if self._done.left_out and time.monotonic() - retried >= RETRY_SECONDS:
                self._basis, retried = None, time.monotonic()
            try:
                self.catch_up(self._check_open)
            except Exception as error:
                if str(error) != failure and not self._closing.is_set():
                    trace = None if isinstance(error, (PerflogError, OSError)) else error
                    _log.warning("uploads will be indexed later: %s", error, exc_info=trace)
                failure = str(error)
                if isinstance(error, IndexDamagedError):
                    self._discard(error)
            else:
                if failure:
                    _log.info("the index has caught up")
                failure = ""
            self._closing.wait(_ROUND_SECONDS)

    def _check_open(self, _: int) -> None:
        if self._closing.is_set():
            raise TryLaterError("the store is stopping")

    def _discard(self, cause: IndexDamagedError) -> None:
        _log.warning("building the index again from the archive: %s", cause)
        with suppress(IndexUnavailableError):  # The damage will be met again.
            self._index.clear()
