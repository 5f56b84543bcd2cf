"""When a host had records, and enough of them to be judged. The verdict for a period follows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from perflog.internal.words import duration
from perfstore.findings.arrays import Ints
from perfstore.findings.history import HOUR, History, time_of
from perfstore.findings.model import Finding, worst_first
from perfstore.findings.sentences import name
from perfstore.findings.timings import Timing
from perfstore.findings.tuning import MIN_PAUSE_SECONDS, MIN_STEPS
from perfstore.findings.verdict import Verdict

#: An all-clear needs records from this long before the period, or half its length if that is less.
_MIN_HISTORY = timedelta(hours=6)
_MIN_PAST_PAUSE_SECONDS = 6 * HOUR
_MAX_RUNS = _MAX_TIMINGS = 1000
NO_TIMINGS = "it has no timings in the period"
ONLY_PROBES = "only the sampler's probes have enough records, and none of ARC's timings"

#: The start and the end of a stretch of time, in seconds since 1970.
Span = tuple[int, int]


@dataclass
class Coverage:
    """It grows with each history that is judged, and is stored as JSON."""

    #: The stretches with records, in order. Pauses of up to `MIN_PAUSE_SECONDS` lie inside them.
    runs: list[Span] = field(default_factory=list)
    #: For each timing, as "system metric": when it had records, and when enough to be judged.
    seen: dict[str, Span] = field(default_factory=dict)
    judged: dict[str, Span] = field(default_factory=dict)
    #: The time of the latest record, if that is known more exactly than by its step.
    latest: float | None = None
    #: The host is silent once it has no record for this many seconds.
    patience: float = MIN_PAUSE_SECONDS
    #: Why the latest records could not be judged, if they could not.
    fault: str | None = None

    @property
    def end(self) -> int | None:
        """The end of the last step that has a record."""
        return self.runs[-1][1] if self.runs else None

    def add(self, history: History, seen: Iterable[Timing], judged: Iterable[Timing]) -> None:
        self.add_steps(history.start + history.alive * history.step, history.step)
        self.seen, self.judged = _widened(self.seen, seen), _widened(self.judged, judged)

    def add_steps(self, times: Ints, step: int) -> None:
        """Note the steps that begin at these times, which rise, as having records."""
        cuts = np.flatnonzero(np.diff(times) - step > MIN_PAUSE_SECONDS) + 1
        own = [(int(run[0]), int(run[-1]) + step) for run in np.split(times, cuts) if len(run)]
        runs: list[Span] = []
        for start, end in sorted((start, end) for start, end in [*self.runs, *own]):
            if runs and start - runs[-1][1] <= MIN_PAUSE_SECONDS:
                runs[-1] = runs[-1][0], max(runs[-1][1], end)
            else:
                runs.append((start, end))
        self.runs = runs[-_MAX_RUNS:]

    def cut(self, limit: int) -> None:
        """Forget what lies after `limit`, as a clock that has since been set back left it."""
        self.runs = [(start, min(end, limit)) for start, end in self.runs if start < limit]

    def is_silent(self, now: float) -> bool:
        return bool(self.end and now - self.end > self.patience)

    def silences(self, host: str, now: float) -> Iterator[Finding]:
        alive = 0
        for (start, end), (next_start, _) in pairwise(self.runs):
            alive += end - start
            # A stray record with an old date does not make the time since then a silence.
            if next_start - end > self.patience and alive >= MIN_PAUSE_SECONDS:
                yield Finding(host, "silent", time_of(end), time_of(next_start))
        if self.is_silent(now):
            yield Finding(host, "silent", time_of(self.runs[-1][1]))

    def is_brief(self, silence: Finding) -> bool:
        """Whether a silence is over, and was too short to be worth telling of afterwards."""
        least = timedelta(seconds=max(_MIN_PAST_PAUSE_SECONDS, 2 * self.patience))
        return silence.ended is not None and silence.ended - silence.onset <= least

    def verdict(
        self, host: str, findings: Iterable[Finding], since: datetime, until: datetime
    ) -> Verdict:
        """`findings` are those of the period."""
        low, high = since.timestamp(), until.timestamp()
        seen, judged = (
            sorted(each for each, (start, end) in spans.items() if start < high and end > low)
            for spans in (self.seen, self.judged)
        )
        end = max((min(end, high) for start, end in self.runs if start < high), default=None)
        last = None if end is None else time_of(min(end, self.latest or end))
        found = tuple(sorted(findings, key=worst_first))
        # Trouble speaks for itself, but its end is no all-clear for a host that is hardly known.
        # Beside a mere notice, the host must be known to be well.
        is_new = not self.runs or high - self.runs[0][0] < _MIN_HISTORY.total_seconds()
        told = (each for each in found if not (is_new and each.ended and each.ended <= until))
        is_told = any(finding.severity != "notice" for finding in told)
        return Verdict(
            host,
            found,
            self.fault or (None if is_told else self._doubt(since, until, last, seen, judged)),
            len(judged),
            tuple(each for each in seen if each not in judged),
            frozenset(each.partition(" ")[2] for each in judged),
        )

    def _doubt(
        self,
        since: datetime,
        until: datetime,
        last: datetime | None,
        seen: Sequence[str],
        judged: Sequence[str],
    ) -> str | None:
        """Why the lack of findings is no all-clear."""
        if not last or last <= since:
            return "it has no records in the period"
        if not seen:
            return NO_TIMINGS
        if not judged:
            return f"it has too few records: a timing needs them at {MIN_STEPS} different times"
        if all(each.startswith("sysinfo ") for each in judged):
            return ONLY_PROBES
        first = time_of(min(start for start, _ in self.judged.values()))
        if since - first < min(_MIN_HISTORY, (until - since) / 2):
            return (
                "it has too little history: there is little or nothing before the period to "
                f"compare with. Nothing stands out in its {duration(last - first)} of timings"
            )
        return None


def name_of(timing: Timing) -> str:
    return f"{name(timing.system)} {name(timing.metric)}"


def _widened(spans: dict[str, Span], timings: Iterable[Timing]) -> dict[str, Span]:
    spans = dict(spans)
    for timing in timings:
        history, first = timing.history, min(int(part.at[0]) for part in timing.parts)
        start, end = (history.start + step * history.step for step in (first, timing.end))
        earlier = spans.get(name_of(timing), (start, end))
        spans[name_of(timing)] = min(start, earlier[0]), max(end, earlier[1])
    return dict(sorted(spans.items(), key=lambda item: -item[1][1])[:_MAX_TIMINGS])
