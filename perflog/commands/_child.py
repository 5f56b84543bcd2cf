"""Running a command so that neither it nor our caller notices that it is being timed."""

from __future__ import annotations

import errno
import os
import resource
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from shutil import which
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
_SHELL = "/bin/sh"


def run_child(argv: Sequence[str]) -> int:
    """Run `argv` to its end, passing signals on. Returns its exit status, or minus its signal.

    Those signals stay blocked afterwards, so that a late one cannot cut off the caller's last work.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, there would be no status to get.
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = _spawn(argv, mask)
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # A terminal's keys reach the whole process group, so the child has had those already.
        elif received.si_code <= 0 or received.si_signo in (signal.SIGALRM, signal.SIGHUP):
            os.kill(child, received.si_signo)


def _spawn(argv: Sequence[str], mask: Iterable[int]) -> int:
    try:
        return os.posix_spawnp(
            argv[0], list(argv), _given_environment(), setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC or argv[0] == _SHELL:
            raise
    return _spawn([_SHELL, which(argv[0]) or argv[0], *argv[1:]], mask)  # A script with no `#!`.


def _given_environment() -> dict[bytes, bytes]:
    """The caller's environment, without the `LC_CTYPE` that Python adds in the C locale."""
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in entries if name}
    return dict(os.environb)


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
