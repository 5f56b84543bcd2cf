"""Cutting a stream into lists that each fit in memory, or in one request."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def batches(
    items: Iterable[_Item], weigh: Callable[[_Item], int], most: int
) -> Iterator[list[_Item]]:
    """Each list ends with the item that takes its weight past `most`."""
    some: list[_Item] = []
    weight = 0
    for item in items:
        some.append(item)
        weight += weigh(item)
        if weight > most:
            yield some
            some, weight = [], 0
    if some:
        yield some
