"""When a file system will be full, if it is really filling.

Jobs fill and empty a session directory all day, and any stretch of that, drawn on, ends at zero.
So a fall counts only if it is steady, and is well beyond what this file system is known to give
back. A file system whose lowest point sinks from day to day is filling too, however it swings.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from operator import sub
from typing import NamedTuple

from perflog.internal.diagnoses.table import Severity
from perflog.internal.vitals.samples import DAY, HOUR, MINUTE, Samples, Trace

_HORIZON_SECONDS, _CRITICAL_SECONDS = DAY, HOUR
#: A fall is steady if it goes on through both of the last two readings, or through each third of
#: one of these windows. Its rate is that of its slowest part, so one large file is no trend.
_WINDOW_SECONDS = (HOUR, 6 * HOUR)
#: Falls, as shares of what is left. A small one is at most a notice, until it has lasted an hour.
_SMALL_FALL, _LARGE_FALL = 0.02, 0.125
#: A large fall is unusual at this many times the usual swing. A small one could more easily be
#: chance, so it needs more, and several readings.
_LARGE_FALL_SWINGS, _SMALL_FALL_SWINGS, _SMALL_FALL_READINGS = 3, 5, 7
#: With less than this share left, a large fall needs fewer swings, and no known habit.
_LOW_SHARE, _LOW_SWINGS = 0.15, 1.5
#: Real jobs come in bursts of many times a usual day's. Where jobs write and there is still room,
#: a fall of fewer swings than this is only a notice.
_BURST_SWINGS = 15
#: With less than this share left, a fall to half of the usual lowest point is unusual too.
_VERY_LOW_SHARE = 0.1
_HABIT_DAYS = 14


class Outlook(NamedTuple):
    severity: Severity
    #: Until nothing is left.
    seconds: float


class _Habit(NamedTuple):
    """What a file system did on the days before a fall."""

    days: float
    #: How much it gives back in a day, and the least that it has left.
    swing: float
    lowest: float


class Forecast:
    """`free` is what is left. `is_busy` says that jobs may be expected to fill and empty it."""

    def __init__(self, samples: Samples, free: Trace, *, is_busy: bool) -> None:
        self._samples, self._free, self._is_busy = samples, free, is_busy
        self._habits: dict[float, _Habit] = {}

    def at(self, index: int, size: float, ease: float) -> Outlook | None:
        times, values = self._free.times, self._free.values
        start = bisect_left(times, times[index] - DAY + HOUR)
        day, left = values[start : index + 1], values[index]
        peak = max(day)
        if (peak - left) * ease <= _SMALL_FALL * left:
            return None
        # The cheap tests come first, since the others read the host's past.
        falling, (of_late, *of_windows) = None, self._rates(index)
        if left < (rate := max(of_late, *of_windows)) * _HORIZON_SECONDS * ease:
            has_lasted = left < max(of_windows) * _HORIZON_SECONDS * ease
            began = times[index - day[::-1].index(peak)]
            if severity := self._severity(day, began, size, ease, has_lasted):
                seconds = left / rate
                is_near = seconds < _CRITICAL_SECONDS * ease and left < _LOW_SHARE * size * ease
                falling = Outlook("critical" if is_near else severity, seconds)
        if falling and falling.severity != "notice":
            return falling
        is_low = min(day) < ease * min(peak / 2, _LOW_SHARE * size)
        return (self._sinking(times[index], ease) if is_low else None) or falling

    def _rates(self, index: int) -> list[float]:
        """The steady falls up to this reading, by the second: the latest, and each window's."""
        times, values = self._free.times, self._free.values
        marks = [[max(index - 2, 0), max(index - 1, 0), index]]
        marks += (
            [bisect_left(times, times[index] - window * part / 3) for part in (3, 2, 1)] + [index]
            for window in _WINDOW_SECONDS
        )

        def fall(early: int, late: int) -> float:
            seconds = times[late] - times[early]
            return (values[early] - values[late]) / seconds if seconds > 0 else 0

        return [min(map(fall, each, each[1:])) for each in marks]

    def _severity(
        self, day: Sequence[float], began: float, size: float, ease: float, has_lasted: bool
    ) -> Severity | None:
        left = day[-1]
        fall, share = (max(day) - left) * ease, left / size / ease
        is_large = fall >= _LARGE_FALL * left
        if not is_large and len(day) < _SMALL_FALL_READINGS:
            return None
        swing, is_low = _largest_rise(day), share < _LOW_SHARE
        swings = (_LOW_SWINGS if is_low else _LARGE_FALL_SWINGS) if is_large else _SMALL_FALL_SWINGS
        if fall < swings * swing and share >= _VERY_LOW_SHARE:
            return None
        habit = self._habit(began)
        swing = max(swing, habit.swing)
        is_new_low = share < _VERY_LOW_SHARE and left < ease * habit.lowest / 2
        if fall < swings * swing and not is_new_low:
            return None
        if habit.days >= 1 and fall >= _BURST_SWINGS * swing and (is_large or has_lasted):
            return "warning"
        return "warning" if is_large and (is_low or not self._is_busy) else "notice"

    def _habit(self, before: float) -> _Habit:
        before -= before % (10 * MINUTE)
        if before not in self._habits:
            past = self._samples.with_past(self._free)
            ends = (before - number * DAY for number in range(_HABIT_DAYS))
            days = [day for end in ends if (day := past.between(end - DAY, end))] or [[0.0]]
            swings = sorted(min(max(day) - min(day), _total_rise(day)) for day in days)
            # One day may have had a full disk and its clearing, which is no habit.
            odd = int(len(days) >= 3)
            lowest = sorted(map(min, days))[odd]
            self._habits[before] = _Habit((before - past.times[0]) / DAY, swings[-1 - odd], lowest)
        return self._habits[before]

    def _sinking(self, now: float, ease: float) -> Outlook | None:
        """Whether the lowest point has sunk for three days, so that tomorrow's would be zero."""
        past = self._samples.with_past(self._free)
        days = [past.between(now - (ago + 1) * DAY, now - ago * DAY) for ago in range(4)]
        lows = [min(day) for day in days if day]
        if len(lows) < 4 or (fall := min(map(sub, lows[1:], lows))) * ease <= lows[0]:
            return None
        return Outlook("warning", lows[0] / fall * DAY)


def _largest_rise(values: Sequence[float]) -> float:
    return float(max(map(sub, values, accumulate(values, min))))


def _total_rise(values: Sequence[float]) -> float:
    return float(sum(step for step in map(sub, values[1:], values) if step > 0))
