"""Counts and lists as people write them."""

from __future__ import annotations

from collections.abc import Sequence


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """`1 host` or `1,200 hosts`. `nouns` is for a plural that does not just add an s."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def in_short(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 2 more`."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
