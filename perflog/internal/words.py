"""Counts as people write them."""

from __future__ import annotations


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """`1 host` or `1,200 hosts`. `nouns` is for a plural that does not just add an s."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"
