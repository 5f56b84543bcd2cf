"""Counts, lists, lengths of time and sentences as people write them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

#: A name that a host or a user chose is cut to this length in a sentence.
MAX_NAME = 80


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """`1 host` or `1,200 hosts`. `nouns` is for a plural that does not just add an s."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def in_short(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 2 more`."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def duration(length: timedelta | float) -> str:
    """`40 s`, `45 min`, `3.5 h` or `12 days`. A number is seconds."""
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if seconds < 90 * 60:
        return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
    hours = seconds / 3600
    return f"{round(hours, 1):g} h" if hours < 48 else plural(round(hours / 24), "day")


def capitalised(text: str) -> str:
    """With a capital, unless it starts with a name, such as a host's or a metric's own."""
    is_prose = text.startswith(("a ", "could ", "each ", "no ", "the "))
    return text[0].upper() + text[1:] if is_prose else text


def sentence(clause: str) -> str:
    return capitalised(clause) + "." * (not clause.endswith(("?", ".")))
