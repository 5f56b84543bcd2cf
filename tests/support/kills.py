"""Killing a process in the middle of its work."""

import multiprocessing
import signal
from contextlib import contextmanager

from perfstore import maintenance

# A fork of this server starts at once, so no kill is spent on an import. All tests in a process
# share one server, so they share one list of what it loads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["tests.interop.test_soak_incidents", "tests.interop.test_soak_rollups"]
)


@contextmanager
def killed_after(work, *arguments):
    """Start `work(*arguments, is_working)`, and kill it when the block ends.

    The block begins once `work` has released `is_working`. `work` must not end by itself.
    """
    is_working = processes.Semaphore(0)
    process = processes.Process(target=work, args=(*arguments, is_working))
    process.start()
    try:
        assert is_working.acquire(timeout=200)
        yield process
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL


def reindex(data, is_working):
    is_working.release()
    maintenance.reindex(data, None)
    signal.pause()
