"""Being a guest in another's program: its signals, its `logging`, its threads and its exit."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import repeat, starmap
from typing import TypeVar

T = TypeVar("T")

_lock = threading.RLock()
_reported: set[str] = set()
_reports: deque[str] = deque()
_forked = False


def reraise_if_hosts(error: BaseException) -> None:
    """Raise `error` again if a signal handler raised it while our code happened to be running.

    Swallowing it would cancel the program's own `alarm` timeout. A handler's frame is told by its
    argument, which is the frame that it interrupted.
    """
    trace = error.__traceback__
    while trace and trace.tb_next:
        caller, trace = trace.tb_frame, trace.tb_next
        for local in list(trace.tb_frame.f_locals.values()):
            if any(item is caller for item in (local if type(local) is tuple else (local,))):
                raise error


def exclusive() -> AbstractContextManager[object]:
    """The one lock, for everything but writing a record.

    With two, a signal handler could take them in the other order. No handler of the program's
    `logging` runs under it, as that handler's own lock would be a second.
    """
    # By then the other threads are frozen where they stand, perhaps holding it.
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
        try:
            logging = sys.modules["logging"]
            logger = logging.getLogger("perflog")
            if not logger.handlers:
                logger.addHandler(logging.NullHandler())
            logger.warning("%s", message)
        except Exception as error:
            reraise_if_hosts(error)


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


def start_thread(work: Callable[[], object]) -> threading.Thread:
    """Start a thread that neither delays the program's exit nor takes its signals."""
    if sys.is_finalizing():  # It would never run, and `start` would wait for it.
        raise RuntimeError("Python is shutting down")
    thread = threading.Thread(target=work, name="perflog", daemon=True)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread


class Pacer:
    """Calls `flush` at intervals, from a thread that starts when first needed, and at exit.

    `flush` never raises, and returns whether to go on. Its owner makes a new pacer after a fork.
    """

    def __init__(self, flush: Callable[[], bool], at_exit: Callable[[], object]) -> None:
        #: Whether the thread will call `flush` again.
        self.running = False
        self.interval = 1.0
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
        try:
            self.running = True
            start_thread(self._run)
        except BaseException as error:
            self.running = False
            reraise_if_hosts(error)
            if not isinstance(error, RuntimeError):  # No threads left, or Python is shutting down.
                raise
        return self.running

    def set_interval(self, seconds: float) -> None:
        """Change the interval, cutting short the wait in progress."""
        self.interval = seconds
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
            due = min(max(due + self.interval, now), now + self.interval)
            self._wake.acquire(timeout=due - now)
            if not self._flush():
                self.running = False
                # Whoever saw `running` a moment ago is counting on one more call.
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
