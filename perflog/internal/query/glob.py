"""Globs of `*` and `?`, matched in time linear in the text.

`fnmatch` also gives `[` a meaning, which the indexes could not mirror.
"""

from __future__ import annotations

import re
from collections.abc import Callable


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """A test of whether a whole text fits `pattern`."""
    first, *rest = pattern.split("*")
    head = _fixed(first)
    if not rest:
        return lambda text: head.fullmatch(text) is not None
    last = rest.pop()
    tail = _fixed(last)
    finders = [_finder(piece) for piece in rest if piece]

    def matches(text: str) -> bool:
        start, end = len(first), len(text) - len(last)
        if start > end or not head.match(text) or not tail.match(text, end):
            return False
        # The leftmost place for each piece leaves the most room, so nothing is tried twice.
        for find in finders:
            start = find(text, start, end)
            if start < 0:
                return False
        return True

    return matches


def _fixed(piece: str) -> re.Pattern[str]:
    return re.compile(".".join(map(re.escape, piece.split("?"))), re.DOTALL)


def _finder(piece: str) -> Callable[[str, int, int], int]:
    """A search that gives where the first `piece` in `text[start:end]` ends, or -1."""

    def find_literal(text: str, start: int, end: int) -> int:
        found = text.find(piece, start, end)
        return found if found < 0 else found + len(piece)

    if "?" not in piece:
        return find_literal

    # Shift-and: bit i of `alive` says that the piece's first i + 1 characters end here.
    masks: dict[str, int] = {}
    for index, char in enumerate(piece):
        masks[char] = masks.get(char, 0) | 1 << index
    wild, whole = masks["?"], 1 << len(piece) - 1

    def find_wild(text: str, start: int, end: int) -> int:
        alive = 0
        for index in range(start, end):
            alive = (alive << 1 | 1) & (masks.get(text[index], 0) | wild)
            if alive & whole:
                return index + 1
        return -1

    return find_wild
