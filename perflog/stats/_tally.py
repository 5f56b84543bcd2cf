"""What one name has gathered since the last flush.

Callers only append, which needs no lock and is safe in a signal handler. The adding up is done
later, under the lock.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from math import isfinite
from typing import Any

from perflog.internal.errors import InvalidValueError, checked
from perflog.internal.writing.guest import drain


def finite(value: Any) -> float | None:
    """`value` as a plain number, or `None` if it is not a finite one."""
    if type(value) is float or (type(value) is int and -(2**64) < value < 2**64):
        return value if isfinite(value) else None
    with suppress(InvalidValueError):
        if checked(isfinite, value):
            return value if type(value) is int else checked(float, value)
    return None


class Tally:
    """The counter, the gauge and the timings of one name. Most names use only one of them."""

    __slots__ = ("_moves", "_moving", "amounts", "changed", "level", "name", "timings")

    def __init__(self, name: str) -> None:
        self.name = name
        #: Unchecked, since checking their sum is enough, and much cheaper.
        self.amounts: deque[Any] = deque()
        self.timings: deque[float] = deque()
        self.level: float | None = None
        self.changed = False
        self._moves: list[tuple[float, bool]] = []
        self._moving = False

    def take_count(self) -> tuple[float | None, int]:
        """The sum of the amounts, if there are any, and how many were not finite numbers."""
        amounts = drain(self.amounts, [])
        with suppress(InvalidValueError):
            if amounts and (total := finite(checked(sum, amounts))) is not None:
                return total, 0
        good = [number for number in map(finite, amounts) if number is not None]
        total = finite(sum(map(float, good))) if good else None
        return total, len(amounts) - (0 if total is None else len(good))

    def move(self, amount: float, *, relative: bool) -> None:
        """Set the gauge, or add to it."""
        self._moves.append((amount, relative))
        # A signal handler that comes in halfway leaves its move to the call that it interrupted.
        while self._moves and not self._moving:
            self._moving = True
            try:
                while self._moves:
                    amount, relative = self._moves.pop(0)
                    level = finite(amount + (self.level or 0) if relative else amount)
                    if level is not None:
                        self.level, self.changed = level, True
            finally:
                self._moving = False
