"""The rules for memory: little is left, or one of ARC's processes keeps growing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from operator import sub

from perflog.internal.diagnoses.table import Severity
from perflog.internal.records.units import part_of, readable
from perflog.internal.vitals.samples import DAY, GIB, HOUR, MIB, MINUTE, Samples, Trace
from perflog.internal.vitals.watch import Limits, Sign, Trouble, scarcity
from perflog.internal.words import duration

_LIMITS: Limits = (("critical", 0.02, GIB), ("warning", 0.05, 4 * GIB), ("warning", 0.01, math.inf))
#: The size of a host whose samples do not give it.
_ASSUMED_TOTAL_BYTES = 8 * GIB

#: A process keeps growing if its least size rises through four windows in a row, so a burst of
#: work is no leak. Each row has a severity, a window, and how soon the memory must run out.
_GROWTH: tuple[tuple[Severity, int, int], ...] = (
    ("critical", 15 * MINUTE, HOUR),
    ("warning", 15 * MINUTE, 6 * HOUR),
    ("warning", 90 * MINUTE, DAY),
    ("warning", 5 * HOUR, 3 * DAY),
    ("notice", 5 * HOUR, 14 * DAY),
)
_WINDOWS = 4
_MIN_GROWTH_BYTES = 256 * MIB


def low_memory(samples: Samples) -> Iterator[Sign]:
    if not (available := samples.latest("memavailable")):
        return
    total = samples.reader("memtotal")

    def assess(index: int, ease: float) -> Trouble | None:
        left, size = available.values[index], total(available.times[index])
        severity = scarcity(_LIMITS, left, size or _ASSUMED_TOTAL_BYTES, ease)
        return severity and Trouble(severity, {"left": part_of(left, size, "B")}, is_sure=False)

    yield Sign("low-memory", "memavailable", {}, available.times, assess, 3)


def growing_processes(samples: Samples) -> Iterator[Sign]:
    for sizes in samples.named("arcmemory"):
        if process := sizes.params.get("process"):
            assess = _growth(samples, sizes)
            yield Sign("growing", "arcmemory", {"process": process}, sizes.times, assess, 3)


def _growth(samples: Samples, sizes: Trace) -> Callable[[int, float], Trouble | None]:
    available, limit = samples.reader("memavailable"), samples.reader("memlimit")
    least = min(sizes.values)

    def assess(index: int, ease: float) -> Trouble | None:
        now, size = sizes.times[index], sizes.values[index]
        if (size - least) * ease < _MIN_GROWTH_BYTES or (room := available(now)) is None:
            return None
        room = max(min(room, (limit(now) or math.inf) - size), 0)
        for severity, window, horizon in _GROWTH:
            ends = (now - number * window for number in range(_WINDOWS))
            lows = [min(sizes.between(end - window, end), default=math.inf) for end in ends]
            if (lows[0] - lows[-1]) * ease < _MIN_GROWTH_BYTES or math.inf in lows:
                continue
            rate = min(map(sub, lows, lows[1:])) / window
            if room < rate * horizon * ease:
                figures = {"size": readable(size, "B"), "eta": duration(room / rate)}
                return Trouble(severity, {**figures, "rate": readable(rate * HOUR, "B")})
        return None

    return assess
