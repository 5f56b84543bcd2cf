"""Living inside the host program: its signals, its `logging`, its threads and its exit.

The host's signal handler may raise any exception between any two steps, and the host must get it.
So the logging path catches only `InvalidValueError`, an `OSError` with an errno, and `EXHAUSTED`.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import repeat, starmap
from typing import TypeVar

from perflog.internal.errors import InvalidValueError, checked

T = TypeVar("T")

#: The program is out of memory or of stack. The record is dropped, and the program goes on.
EXHAUSTED = (MemoryError, RecursionError)

_lock = threading.RLock()
_reported: set[str] = set()
_reports: deque[str] = deque()
_forked = False


def exclusive() -> AbstractContextManager[object]:
    """The one lock, for everything but writing a record.

    With two locks, a signal handler could take them in the wrong order and deadlock. Handlers of
    `logging` have locks too, so none is called while this one is held.
    """
    # At shutdown Python freezes the other threads, and one of them may hold the lock.
    return nullcontext() if sys.is_finalizing() else _lock


def report_once(topic: str, message: str) -> None:
    """Warn through the `perflog` logger of `logging`, the first time that `topic` comes up."""
    # A program that has not imported `logging` has no handler to tell.
    if topic not in _reported and "logging" in sys.modules:
        _reported.add(topic)  # First, since the handler may itself log to us.
        _reports.append(message)
        deliver_reports()


def deliver_reports() -> None:
    """Pass on what was reported under `exclusive`, unless this thread is still under it."""
    if not _reports or _lock._is_owned():  # type: ignore[attr-defined]
        return
    for message in drain(_reports, []):
        with suppress(InvalidValueError):  # The program's handler is broken.
            checked(_warn, message)


def _warn(message: str) -> None:
    logging = sys.modules["logging"]
    logger = logging.getLogger("perflog")
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    logger.warning("%s", message)


def may_end_abruptly() -> bool:
    """Whether this is a child process, which `os._exit` or its pool's SIGTERM usually ends."""
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    return _forked or (parent_process is not None and parent_process() is not None)


def drain(queue: deque[T], into: list[T]) -> list[T]:
    """Move what `queue` holds. Each item moves in one step, whoever adds or drains meanwhile."""
    try:  # noqa: SIM105 (`suppress` costs as much as moving twenty items)
        into.extend(starmap(queue.popleft, repeat((), len(queue))))
    except IndexError:
        pass
    return into


def start_thread(work: Callable[[], object]) -> threading.Thread | None:
    """Start a thread, if Python can, that neither delays the exit nor takes the host's signals."""
    if sys.is_finalizing():  # The thread would never run, and `start` would wait for it.
        return None
    import signal  # Slow to import, and most programs need no thread.

    thread = threading.Thread(target=work, name="perflog", daemon=True)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        thread.start()
    except RuntimeError:  # No threads left.
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread


class FlushThread:
    """Calls `flush` at intervals, from a thread that starts when first needed, and at exit.

    `flush` never raises, and returns whether to go on. Its owner makes a new one after a fork.
    """

    def __init__(self, flush: Callable[[], bool], at_exit: Callable[[], object], interval: float):
        #: Whether the thread will call `flush` again.
        self.running = False
        self._interval = interval
        self._flush = flush
        self._at_exit = at_exit
        self._pid = os.getpid()
        self._registered = self._exiting = False
        self._wake = threading.Lock()
        self._wake.acquire()

    def start(self) -> bool:
        """Whether `flush` will be called. If not, the caller must not leave anything waiting."""
        # Once the main thread has ended, it is too late to ask for a call at exit.
        if self.running or self._exiting or not threading.main_thread().is_alive():
            return self.running
        self.call_at_exit()
        thread = None
        try:
            self.running = True
            thread = start_thread(self._run)
        finally:
            if not thread:
                self.running = False
        return self.running

    def set_interval(self, seconds: float) -> None:
        """Change the interval, cutting short the wait in progress."""
        self._interval = seconds
        if self.running and self._wake.locked():
            self._wake.release()

    def call_at_exit(self) -> None:
        """Have `at_exit` called, whether or not the thread ever starts."""
        if self._registered:
            return
        self._registered = True
        atexit.register(self._exit)
        # The children of `multiprocessing` skip `atexit`, but run its own finalizers.
        finalize = getattr(sys.modules.get("multiprocessing.util"), "Finalize", None)
        if finalize:
            finalize(None, self._exit, exitpriority=-1)

    def _run(self) -> None:
        due = time.monotonic()
        while self.running:
            now = time.monotonic()
            due = min(max(due + self._interval, now), now + self._interval)
            self._wake.acquire(timeout=due - now)
            if not self._flush():
                self.running = False
                # A caller that saw `running` a moment ago may have left a record waiting.
                self._flush()
                return

    def _exit(self) -> None:
        if self._pid == os.getpid():
            self._exiting, self.running = True, False
            self._at_exit()


def _after_fork() -> None:
    global _forked
    _forked = True
    _reports.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
