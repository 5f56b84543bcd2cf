"""Running a command so that neither it nor our caller can tell that we stand between them."""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

_PASSED_ON = {
    signal.SIGALRM,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGWINCH,
    signal.SIGXCPU,
}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def run_child(argv: Sequence[str]) -> int:
    """Run `argv` to its end, passing signals on. Returns its exit status, or minus its signal.

    Those signals stay blocked afterwards, so that a late one cannot cut off the caller's last work.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, there would be no status to get.
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.posix_spawnp(
        argv[0], list(argv), os.environ, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
    )
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # A terminal's keys reach the whole process group, so the child has had those already.
        elif received.si_code <= 0 or received.si_signo in (signal.SIGALRM, signal.SIGHUP):
            os.kill(child, received.si_signo)


def exit_as(status: int) -> NoReturn:
    """End as the child did. A shell stops its loop only for a command that SIGINT really killed."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The child's core is the one to keep.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    sys.exit(shell_status(status))


def shell_status(status: int) -> int:
    """What `$?` would be."""
    return 128 - status if status < 0 else status
