"""The one writer of the index and the roll-ups.

The archive is the truth, and the writer makes the other two follow it. It is a single thread that
does short steps in the order in which they were handed in, so its state needs no lock. A step of
the index moves the watermark, and a step of the roll-ups follows that. Taking a step twice changes
nothing, so whoever needs the writer to be further on simply hands in steps until it is:

- A query, until the watermark has passed every upload that has a receipt. It usually has.
- An upload hands over its decoded records, and waits only if work is piling up.
- A command calls `catch_up`, and so does a serving store's timer, every `ROUND_SECONDS`.

No one hands in a second step before the first is done. So a rebuild that takes hours holds up an
upload or a query for one step, and stopping the store never waits for more than one.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from perflog.internal.errors import PerflogError, TryLaterError
from perfstore import cancelling
from perfstore.archive import Archive, Segment
from perfstore.archive.space import release_ballast
from perfstore.decoding import Batch
from perfstore.index import Decoded, Index, IndexDamagedError, IndexUnavailableError, Selection
from perfstore.ingest import reconciling
from perfstore.ingest.reconciling import Progress
from perfstore.ingest.rolling import Roller
from perfstore.rollups import Rollups, RollupsDamagedError, RollupsUnavailableError
from perfstore.rollups.question import Aggregation

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

#: The pause between the timer's rounds. It is long, so that many uploads share a round's cost.
ROUND_SECONDS = 30.0
#: How often a segment that was left out is tried again.
RETRY_SECONDS = 60.0

_MAX_WAIT_SECONDS = 30.0
_PAUSE_AFTER_FAILURE_SECONDS = 5.0
_MAX_HANDED_SEGMENTS = 2000


class Watermark(NamedTuple):
    #: The index has every segment up to this one, but for those that are left out.
    sequence: int = 0
    #: That holds while the index's generation and the archive's horizon are these. If the index
    #: is deleted, or retention removes a pack, the two are compared from the start.
    basis: tuple[str, int] | None = None


class Writer:
    """Any thread may call any public method. Only what goes through `_run` changes anything."""

    def __init__(self, archive: Archive, index: Index, data: Path) -> None:
        self.rollups = Rollups(data / "rollups", archive.identity)
        self.roller = Roller(archive, index, self.rollups, data)
        self.closing = threading.Event()
        self._archive, self._index, self._scratch = archive, index, data
        self._thread = ThreadPoolExecutor(1, "writer")
        self._timer = threading.Thread(target=self._keep_up, name="rounds", daemon=True)
        self._wake = threading.Event()
        self._watermark = Watermark()
        #: Uploads that are decoded already. This is only a short cut: what a kill or a failure
        #: loses here is read from the archive.
        self._handed: deque[Decoded] = deque()
        # These two only say when work is due, so a count that two threads spoil does no harm.
        self._handed_bytes = self._unrolled_records = 0
        #: The segments of the large uploads that wait for their receipts, and the last segment
        #: that got one all the same, because its host sent it again.
        self._unreceipted: set[int] = set()
        self._repeated = 0
        with self._noting_failures():
            self._run(self.roller.assess)

    def start(self) -> None:
        """Start the timer. From now on, no query waits for roll-ups that are far behind."""
        self._timer.start()

    def interrupt(self) -> None:
        self.closing.set()
        self._wake.set()
        self._index.interrupt()
        self.rollups.interrupt()

    def close(self) -> None:
        self.interrupt()
        if self._timer.is_alive():
            self._timer.join()
        self._thread.shutdown()
        self._flush()
        self.rollups.close()

    def add(
        self, segments: Sequence[Segment], batch: Batch | None, announce: Callable[[], None]
    ) -> None:
        """Hand over an upload that was just committed. No failure here costs it its receipt.

        `batch` has the records of its only segment; without one, they are read from the archive.
        Small uploads gather until a step is due, since a transaction costs more than they do. A
        large one holds much memory, so it waits for its step. `announce` is called before any wait.
        """
        large = [] if batch and batch.is_small else [segment.sequence for segment in segments]
        self._unreceipted.update(large)
        if batch:
            self._handed.append(Decoded(segments[0].sequence, segments[0].sha256, batch))
            self._handed_bytes += batch.size
        self._unrolled_records += sum(segment.records for segment in segments)
        with suppress(Exception):  # Watchers also look for themselves, so they only wait longer.
            announce()
        is_full = self._handed_bytes >= reconciling.BATCH_BYTES
        with suppress(Exception):  # The timer meets the same failure, and logs it.
            if large or is_full or len(self._handed) >= _MAX_HANDED_SEGMENTS:
                # This wait has no limit, because the batch is closed when it ends.
                self._thread.submit(self._index_step).result()
        self._unreceipted.difference_update(large)
        # An upload also waits for a full step of the roll-ups, so that none can outrun them.
        if self._unrolled_records > reconciling.STEP_RECORDS and self.roller.building is None:
            self._unrolled_records = 0
            with suppress(Exception), self.current():
                self.current_rollups()
            self._wake.set()

    def note_repeat(self, sequence: int) -> None:
        """An upload that timed out is sent again, and may get its receipt before the first does."""
        if sequence in self._unreceipted:
            self._repeated = max(self._repeated, sequence)

    @contextmanager
    def current(self) -> Iterator[Index]:
        """The index, once it holds every segment that has a receipt."""
        try:
            spared = {each for each in self._unreceipted.copy() if each > self._repeated}
            self._wait_for_index(time.monotonic() + _MAX_WAIT_SECONDS, spared)
            yield self._index
        except IndexDamagedError as error:
            if not self._timer.is_alive():
                raise
            self._discard_index(error)
            raise TryLaterError("the index was damaged, and is being built again") from error
        except RollupsDamagedError as error:
            self._run(partial(self.roller.discard, error))
            raise TryLaterError("the roll-ups were damaged, and are being built again") from error

    def current_rollups(self, question: Aggregation | None = None) -> Rollups | None:
        """Inside `current`: the roll-ups once they have reached the watermark, if that is soon.

        Derived metrics are worked out for a whole day at once, which would cost too much after
        each upload. So they wait until a `question` needs them.
        """
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        if self.roller.building is None or not self._timer.is_alive():
            with self._noting_failures():
                if self._wait_for_rollups(deadline, if_near=True):
                    self.take(self.rollups.deriving(question) if question else [], deadline)
                    return self.rollups
        self._wake.set()
        return None

    def catch_up(self, progress: Progress | None = None) -> None:
        """Bring the index and the roll-ups up to date, however long that takes."""
        self._wait_for_index(progress=progress)
        with self._noting_failures():
            if not self._wait_for_rollups(if_near=True):
                _log.info("building the roll-ups; until then, answers come from the records")
                self._wait_for_rollups(progress=progress)
                _log.info("the roll-ups are built")
            self.take(self.rollups.tidying())

    def rebuild(self, progress: Progress | None = None) -> None:
        """Build both afresh. The days that have records from expired segments keep their roll-ups.

        A kill at any point loses nothing: the roll-ups are emptied in one transaction, of only
        what the archive can give again, and retention then waits until they have it back.
        """
        self._run(self._index.clear)
        self._wait_for_index(progress=progress)
        try:
            position = self.rollups.position()
            if position.through < position.kept_through:  # No half-built day may be kept.
                self._wait_for_rollups()
            self._run(self.roller.reset)
        except RollupsDamagedError as error:
            self._run(partial(self.roller.discard, error))
        self._wait_for_rollups()
        self.take(self.rollups.tidying())

    def take(self, steps: Iterable[Callable[[], object]], deadline: float = math.inf) -> None:
        """Have the writer take these steps, with those of other callers in between."""
        for step in steps:
            self._run(step, deadline)

    def _run(self, step: Callable[[], _Result], deadline: float = math.inf) -> _Result:
        """Hand in a step, and wait for its result or its error. A step that has begun runs on."""
        future = None
        while not (future and wait([future], 0.1).done):
            cancelling.check()
            if self.closing.is_set():
                raise cancelling.CancelledError("the store is stopping")
            if time.monotonic() > deadline:
                self._wake.set()
                raise TryLaterError("the index is catching up with the archive; try again later")
            future = future or self._thread.submit(step)
        return future.result()

    def _wait_for_index(
        self,
        deadline: float = math.inf,
        spared: Iterable[int] = (),
        progress: Progress | None = None,
    ) -> None:
        """Wait for all that is in the archive now, from any process, but the `spared` segments."""
        last, spared = self._archive.newest(), set(spared)
        while True:
            watermark = self._watermark
            following = set(self._archive.after(watermark.sequence, len(spared) + 1)) - spared
            if watermark.basis == self._basis() and min(following, default=math.inf) > last:
                return
            records = self._run(self._index_step, deadline)
            if progress:
                progress(records)

    def _wait_for_rollups(
        self, deadline: float = math.inf, progress: Progress | None = None, *, if_near: bool = False
    ) -> bool:
        """Wait until they reach the watermark. With `if_near`, give up if they are far behind."""
        last, roller = self._watermark.sequence, self.roller
        if roller.has_reached(last):
            return True
        if not self._run(roller.assess, deadline) and if_near:
            return False
        if had_failed := bool(roller.failure):  # A failure is over once all kinds of step work.
            self.take(self.rollups.deriving(Aggregation(Selection(), (), None)), deadline)
        while (records := self._run(lambda: roller.step(last), deadline)) is not None:
            self.take(self.rollups.tidying(in_backlog=True), deadline)
            if progress:
                progress(records)
        self._unrolled_records = 0
        if had_failed:
            roller.failure = ""
        return True

    def _basis(self) -> tuple[str, int]:
        return self._index.generation(), self._archive.horizon()

    def _index_step(self) -> int:
        """Move the watermark on by some segments. Returns how many records they have."""
        release_ballast(self._scratch)
        # The end is read before the flush, so that what arrives later is not decoded twice.
        archive, index, last = self._archive, self._index, self._archive.newest()
        self._flush()
        after, basis = self._watermark.sequence, self._basis()
        if basis != self._watermark.basis:
            after = reconciling.compare(archive, index)
            self.roller.forget()
        counts = reconciling.first_step(archive.counts(after, reconciling.WINDOW), last)
        self.roller.leave_out(reconciling.reconcile(archive, index, after, counts, self._scratch))
        self._watermark = Watermark(max(counts, default=max(after, last)), basis)
        return sum(counts.values())

    def _flush(self) -> None:
        segments = [self._handed.popleft() for _ in range(len(self._handed))]
        self._handed_bytes = 0
        try:
            if segments:
                self._index.add(sorted(segments, key=lambda segment: segment.sequence))
        except Exception as error:
            _log.debug("uploads will be indexed from the archive: %s", error)

    @contextmanager
    def _noting_failures(self) -> Iterator[None]:
        """An error of the roll-ups ends this block, and sends queries to the index for now."""
        try:
            yield
        except RollupsDamagedError as error:
            self._run(partial(self.roller.discard, error))
        except RollupsUnavailableError as error:
            self.roller.note_failure(error)

    def _discard_index(self, cause: IndexDamagedError) -> None:
        _log.warning("building the index again from the archive: %s", cause)
        with suppress(IndexUnavailableError, cancelling.CancelledError):  # It will be met again.
            self._run(self._index.clear)
        self._wake.set()

    def _keep_up(self) -> None:
        failure, retried = "", time.monotonic()
        while not self.closing.is_set():
            self._wake.clear()
            try:
                if self.roller.losses and time.monotonic() - retried >= RETRY_SECONDS:
                    retried = time.monotonic()
                    self._run(self.roller.retry)
                self.catch_up()
            except Exception as error:
                if str(error) != failure and not self.closing.is_set():
                    trace = None if isinstance(error, (PerflogError, OSError)) else error
                    _log.warning("uploads will be indexed later: %s", error, exc_info=trace)
                failure = str(error)
                if isinstance(error, IndexDamagedError):
                    self._discard_index(error)
            else:
                if failure:
                    _log.info("the index has caught up")
                failure = ""
            if failure or self.roller.building is not None:
                self.closing.wait(_PAUSE_AFTER_FAILURE_SECONDS)
            elif not self.closing.is_set():
                self._wake.wait(ROUND_SECONDS)
