"""Following the archive: before each query, after uploads, and from a thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from perflog.internal.errors import PerflogError, TryLaterError
from perfstore import decoding
from perfstore.archive import Archive, Segment
from perfstore.index import Decoded, Index, IndexDamagedError, IndexUnavailableError, Selection
from perfstore.ingest import rolling
from perfstore.ingest.loss import Loss
from perfstore.ingest.queueing import Queue
from perfstore.ingest.readiness import Readiness
from perfstore.ingest.reconciling import Progress, Reconciled, index_segments, reconcile
from perfstore.ingest.waiting import MAX_WAIT_SECONDS, Waiting
from perfstore.rollups import Rollups, RollupsDamagedError
from perfstore.rollups.question import Question

_log = logging.getLogger(__name__)

#: How often a segment that was left out is tried again.
RETRY_SECONDS = 60.0
#: The pause between rounds. Queries catch up by themselves, and many uploads share a round's cost.
ROUND_SECONDS = 30.0

_PAUSE_AFTER_FAILURE = 5.0


class Indexer:
    """Any thread may call any method."""

    def __init__(self, archive: Archive, index: Index, data: Path) -> None:
        self.rollups = Rollups(data / "rollups", archive.identity)
        #: The segments that could not be indexed.
        self.left_out: list[Loss] = []
        self._scratch = data
        self._archive = archive
        self._index = index
        self._roller = rolling.Roller(archive, index, self.rollups, data)
        self._waiting = Waiting()
        self.readiness = Readiness(self.rollups, self._roller, self._waiting.closing)
        self._queue = Queue(index)
        self._reconciling, self._rolling = threading.Lock(), threading.Lock()
        self._done = Reconciled(0, {})
        #: The index's generation and the archive's horizon, for which `_done` holds.
        self._basis: tuple[str, int] | None = None
        #: The segments that their uploads are indexing now, and that have no receipt yet.
        self._adding: set[int] = set()
        #: About how many records this process has taken since the roll-ups were last whole.
        self._unrolled = 0
        #: The segments that `left_out` counts.
        self._lacking: dict[int, int] = {}
        #: Whether the whole index has been compared with the archive since `_basis` changed.
        self._is_compared = False
        self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)
        with self.readiness.noting_failures():
            self.readiness.check()

    def start(self) -> None:
        self._thread.start()

    def interrupt(self) -> None:
        self._waiting.closing.set()
        self._waiting.wake.set()
        self._index.interrupt()
        self.rollups.interrupt()

    def close(self) -> None:
        self.interrupt()
        if self._thread.is_alive():
            self._thread.join()
        self._queue.flush()
        self.rollups.close()

    def add(
        self,
        segments: Sequence[Segment],
        batch: decoding.Batch | None,
        announce: Callable[[], None],
    ) -> None:
        """Index an upload that was just committed. If that fails, `reconcile` does it later.

        `batch` holds the records of its only segment. With none, they are read from the archive.
        A small upload waits in a queue, so that many share a transaction. `announce` is called
        before the slow part, and once a query would no longer decode the upload a second time.
        """
        first = segments[0]
        if batch and batch.is_small:
            self._queue.put(Decoded(first.sequence, first.sha256, batch))
            announce()
        else:
            self._adding.update(segment.sequence for segment in segments)
            announce()
            self._add_now(segments, batch)
        self._unrolled += sum(segment.records for segment in segments)
        # Uploads do the work themselves when it piles up, so they cannot outrun the roll-ups.
        if self._unrolled > rolling.STEP_RECORDS and self.readiness.building is None:
            self._unrolled = 0
            with suppress(Exception):  # The thread meets the same failure, and logs it.
                self._catch_up_index(self._waiting.limited(), wait=0)
                self._roll_up(self._waiting.limited())
            self._waiting.wake.set()

    def wait_for(self, sequence: int) -> None:
        """Return once queries no longer pass over this segment, which its upload is indexing."""
        while sequence in self._adding and not self._waiting.closing.wait(0.05):
            pass

    def _add_now(self, segments: Sequence[Segment], batch: decoding.Batch | None) -> None:
        counts = {segment.sequence: segment.records for segment in segments}
        try:
            if batch:
                self._index.add([Decoded(segments[0].sequence, segments[0].sha256, batch)])
                return
            if not index_segments(self._archive, self._index, counts, self._scratch):
                return
        except Exception as error:
            _log.warning("an upload will be indexed later: %s", error)
        finally:
            self._adding.difference_update(counts)
        self._basis = None  # `reconcile` may have skipped these segments meanwhile.
        self._waiting.wake.set()

    @contextmanager
    def current(self) -> Iterator[Index]:
        """The index, once it holds every segment that has a receipt."""
        try:
            self._catch_up_index(self._waiting.limited())
            yield self._index
        except IndexDamagedError as error:
            if not self._thread.is_alive():
                raise
            self._discard(error)
            raise TryLaterError("the index was damaged, and is being built again") from error
        except RollupsDamagedError as error:
            self.readiness.discard(error)
            raise TryLaterError("the roll-ups were damaged, and are being built again") from error

    def current_rollups(self) -> Rollups | None:
        """Inside `current`: the roll-ups once they are level with the index, if that is soon."""
        if self.readiness.building is None or not self._thread.is_alive():
            with self.readiness.noting_failures():
                if self.readiness.check():
                    self._roll_up(self._waiting.limited())
                    return self.rollups
        self._waiting.wake.set()
        return None

    def catch_up(self, progress: Progress | None = None) -> None:
        """Bring the index and the roll-ups up to date, however long that takes."""
        self._catch_up_index(progress)
        with self.readiness.noting_failures():
            was_building = not self.readiness.check()
            if was_building:
                _log.info("building the roll-ups; until then, answers come from the records")
            self._roll_up(progress if was_building else self._waiting.unlimited())
            self.rollups.tidy()
            if was_building:
                _log.info("the roll-ups are built")

    def _catch_up_index(self, progress: Progress | None, wait: float = MAX_WAIT_SECONDS) -> None:
        with self._waiting.holding(self._reconciling, wait):
            basis = self._index.generation(), self._archive.horizon()
            if basis != self._basis:
                self._basis, self._is_compared, self.readiness.is_compared = basis, False, False
            done = self._done if self._is_compared else Reconciled(0, {})
            self._queue.flush()
            last, left_out = reconcile(
                self._archive,
                self._index,
                done.last,
                scratch=self._scratch,
                skip=self._adding,
                progress=progress,
            )
            self._done, self._is_compared = Reconciled(last, done.left_out | left_out), True
            self._count_left_out()

    def _retry_left_out(self) -> None:
        with self._waiting.holding(self._reconciling):
            last, left_out = self._done
            still = index_segments(self._archive, self._index, left_out, self._scratch)
            self._done, self._roller.refused = Reconciled(last, still), {}

    def _count_left_out(self) -> None:
        lacking = self._done.left_out | self._roller.refused
        if lacking != self._lacking:
            losses = []
            for sequence, records in lacking.items():
                host, last = self._archive.host_and_last(sequence)
                losses.append(Loss(host or "an unknown host", records, last))
            self._lacking, self.left_out = lacking, losses

    def _roll_up(self, progress: Progress | None) -> None:
        last, left_out = self._done
        if had_failed := bool(self.readiness.failure):
            # Queries write derived metrics too, so that must work before the failure is over.
            self.rollups.derive(Question(Selection(), (), None))
        while True:
            with self._waiting.holding(self._rolling):
                records = self._roller.step(last, {*left_out, *self._adding})
                self._count_left_out()
                if records is None:
                    break
                self.rollups.tidy(in_backlog=True)
                self.readiness.note_step()
            if progress:
                progress(records)
        self._unrolled = 0
        if had_failed:
            self.readiness.failure = ""

    def _run(self) -> None:
        failure, retried = "", time.monotonic()
        while not self._waiting.closing.is_set():
            self._waiting.wake.clear()
            try:
                if self._lacking and time.monotonic() - retried >= RETRY_SECONDS:
                    retried = time.monotonic()
                    self._retry_left_out()
                self.catch_up(self._waiting.unlimited())
            except Exception as error:
                if str(error) != failure and not self._waiting.closing.is_set():
                    trace = None if isinstance(error, (PerflogError, OSError)) else error
                    _log.warning("uploads will be indexed later: %s", error, exc_info=trace)
                failure = str(error)
                if isinstance(error, IndexDamagedError):
                    self._discard(error)
            else:
                if failure:
                    _log.info("the index has caught up")
                failure = ""
            if failure or self.readiness.building is not None:
                self._waiting.closing.wait(_PAUSE_AFTER_FAILURE)
            elif not self._waiting.closing.is_set():
                self._waiting.wake.wait(ROUND_SECONDS)

    def _discard(self, cause: IndexDamagedError) -> None:
        _log.warning("building the index again from the archive: %s", cause)
        with suppress(IndexUnavailableError):  # The damage will be met again.
            self._index.clear()
        self._waiting.wake.set()
