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


class Trace(NamedTuple):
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
    """The traces of one host. `longer` reads them further back, which is dear."""

    def __init__(
        self, traces: Iterable[Trace], longer: Callable[[str], Samples] | None = None
    ) -> None:
        self._longer = longer
        self._traces: dict[str, list[Trace]] = {}
        for trace in traces:
            self._traces.setdefault(trace.metric, []).append(trace)

    def named(self, metric: str, **params: str) -> list[Trace]:
        """The traces of a metric that have these parameters, the last to be written first."""
        traces = self._traces.get(metric, ())
        found = (trace for trace in traces if params.items() <= trace.params.items())
        return sorted(found, key=lambda trace: -trace.times[-1])

    def latest(self, metric: str, **params: str) -> Trace | None:
        return next(iter(self.named(metric, **params)), None)

    def reader(self, metric: str, **params: str) -> Callable[[float], float | None]:
        """`Trace.near` for a metric that the host may not write, as older releases do not."""
        trace = self.latest(metric, **params)
        return trace.near if trace else lambda time: None

    def with_past(self, trace: Trace) -> Trace:
        """`trace`, from as far back as it can be had."""
        longer = self._longer and self._longer(trace.metric).latest(trace.metric, **trace.params)
        return longer or trace
