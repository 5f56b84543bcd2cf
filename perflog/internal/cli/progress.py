"""One line on the terminal, redrawn in place, for work that takes more than a moment."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import click

from perflog.internal.cli.program import printable

_FIRST_SECONDS, _REDRAW_SECONDS = 0.5, 0.2
_WIPE = "\r\x1b[K"


class ProgressLine:
    def __init__(self) -> None:
        self._due, self._is_shown = time.monotonic() + _FIRST_SECONDS, False

    def show(self, text: str) -> None:
        if time.monotonic() >= self._due and os.isatty(2):
            click.echo(_WIPE + printable(text)[:79], err=True, nl=False)
            self._due, self._is_shown = time.monotonic() + _REDRAW_SECONDS, True

    def close(self) -> None:
        """Wipe the line, as before printing anything else. It may be shown again."""
        if self._is_shown:
            click.echo(_WIPE, err=True, nl=False)
            self._is_shown = False


@contextmanager
def progress(doing: str, noun: str = "records") -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to a count on such a line."""
    count = 0

    def advance(more: int) -> None:
        nonlocal count
        count += more
        line.show(f"{doing}: {count:,} {noun}")

    with closing(ProgressLine()) as line:
        yield advance
