"""Letting a command remove its temporary files when it is told to end."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class _Signalled(BaseException):
    """Unwinds the stack as Ctrl-C does. Its argument is the signal's number."""


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """On SIGTERM or SIGHUP, leave the block as on an error, and then die of that signal."""

    def unwind(number: int, _: object) -> None:
        raise _Signalled(number)

    # Under nohup, SIGHUP must stay ignored.
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, unwind)
    try:
        try:
            yield
        finally:
            for number in taken:
                signal.signal(number, signal.SIG_DFL)
    except _Signalled as signalled:
        signal.raise_signal(signalled.args[0])
