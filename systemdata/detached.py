"""Doing work in a process that can be left behind.

A thread that waits on a dead Lustre, GPFS or FUSE mount cannot even be killed, and its process
never ends. Whoever started the command must not be made to wait for that.
"""

from __future__ import annotations

import os
import pickle
import select
import signal
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn, TypeVar

from perflog.internal.errors import PerflogError, TryLaterError
from systemdata.programs import kill_programs

Result = TypeVar("Result")


def run_detached(work: Callable[[], Result], seconds: float) -> Result:
    """Return or raise what `work` does in a child process. Call this before starting a thread."""
    # If our parent ignored this signal, every command that a probe runs would seem to succeed.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(reading)
        _work_and_exit(work, writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        try:
            if not select.select([pipe], [], [], seconds)[0]:
                raise TryLaterError(
                    f"no sample after {seconds:.0f} s: perflogdir or controldir may be hung"
                )
            result: Result | Exception = pickle.load(pipe)
        except EOFError:
            raise PerflogError("the sampling process was killed") from None
    _reap(child)
    if isinstance(result, Exception):
        raise result
    return result


def _work_and_exit(work: Callable[[], object], writing: int) -> NoReturn:
    try:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: _exit())
        # cron waits until every copy of its pipe is closed.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in {0, 1, 2} - {writing}:
            os.dup2(nowhere, stream)
        threading.Thread(target=_exit_with_parent, args=(os.dup(writing),), daemon=True).start()
        try:
            result = work()
        except (PerflogError, OSError) as error:
            result = error
        except Exception:
            result = RuntimeError(traceback.format_exc())
        with open(writing, "wb") as pipe:
            pickle.dump(result, pipe)
    finally:
        _exit()


def _exit_with_parent(writing: int) -> None:
    """Exit once the parent's end of the pipe closes, as it does when it gives up or is killed."""
    watch = select.poll()
    watch.register(writing, 0)
    watch.poll()
    _exit()


def _exit() -> NoReturn:
    kill_programs()
    os._exit(0)


def _reap(child: int) -> None:
    """Wait up to a second for the child, since a container's init may never reap an orphan."""
    for _ in range(200):
        if os.waitpid(child, os.WNOHANG)[0]:
            return
        time.sleep(0.005)
