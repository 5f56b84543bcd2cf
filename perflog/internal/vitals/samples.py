"""A host's recent samples as plain lists, which the store and the host itself can both supply."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400
MIB, GIB = 2**20, 2**30

#: The metrics of the system `sysinfo` that the rules read.
METRICS = (
    *("arexheartbeat", "arexprocess", "wakeupperiod", "wsanswered", "wslatency", "hostchange"),
    *("diskfree", "diskused", "inodesfree", "inodesused", "cachelimit", "fslatency"),
    *("memavailable", "memtotal", "memlimit", "arcmemory", "certlifetime", "crls", "clockoffset"),
)

#: ARC's own default for `wakeupperiod`.
DEFAULT_WAKEUP_SECONDS = 180
#: The store's time comes in whole seconds, so a smaller difference is not recorded.
CLOCK_SLACK_SECONDS = 10
#: Values that are this close in time belong to one sample.
_SAME_SAMPLE_SECONDS = 150


class Track(NamedTuple):
    """The readings of one metric with one set of parameters."""

    metric: str
    params: dict[str, str]
    #: Unix seconds, rising. There is at least one.
    times: Sequence[float]
    values: Sequence[float]

    def near(self, time: float) -> float | None:
        """Its value in the sample that was taken at `time`, if that has one."""
        index = bisect_left(self.times, time)
        if index == len(self.times) or (
            index and time - self.times[index - 1] < self.times[index] - time
        ):
            index -= 1
        is_near = abs(self.times[index] - time) <= _SAME_SAMPLE_SECONDS
        return self.values[index] if is_near else None

    def between(self, start: float, end: float) -> Sequence[float]:
        """Its values after `start`, up to and including `end`."""
        return self.values[bisect_right(self.times, start) : bisect_right(self.times, end)]


class Samples:
    """The tracks of one host. `longer` reads them further back, which is dear."""

    def __init__(
        self, tracks: Iterable[Track], longer: Callable[[str], Samples] | None = None
    ) -> None:
        self._longer = longer
        self._tracks: dict[str, list[Track]] = {}
        for track in tracks:
            self._tracks.setdefault(track.metric, []).append(track)

    def named(self, metric: str, **params: str) -> list[Track]:
        """The tracks of a metric that have these parameters, the last to be written first."""
        tracks = self._tracks.get(metric, ())
        found = (track for track in tracks if params.items() <= track.params.items())
        return sorted(found, key=lambda track: -track.times[-1])

    def reader(self, metric: str, **params: str) -> Callable[[float], float | None]:
        """`Track.near` for a metric that the host may not write, as older releases do not."""
        tracks = self.named(metric, **params)
        return tracks[0].near if tracks else lambda time: None

    def with_past(self, track: Track) -> Track:
        """`track`, from as far back as it can be had."""
        if not self._longer:
            return track
        longer = self._longer(track.metric).named(track.metric, **track.params)
        return longer[0] if longer else track
