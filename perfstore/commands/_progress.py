"""A running count on the terminal, for work that takes more than a moment."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_INTERVAL = 0.5


@contextmanager
def progress(doing: str, noun: str = "records") -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the count. The line is wiped when the block ends."""
    count, shown, due = 0, False, time.monotonic() + _INTERVAL

    def advance(more: int) -> None:
        nonlocal count, shown, due
        count += more
        if time.monotonic() >= due and os.isatty(2):
            click.echo(f"{doing}: {count:,} {noun}\r", nl=False, err=True)
            shown, due = True, time.monotonic() + _INTERVAL

    try:
        yield advance
    finally:
        if shown:
            click.echo("\033[K", nl=False, err=True)
