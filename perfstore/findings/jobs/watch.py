"""Turns a judge's observations of one subject into findings that last until a measured recovery."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from perfstore.findings.arrays import Floats, Mask, running_total
from perfstore.findings.history import History, time_of
from perfstore.findings.model import Finding

#: Gives a finding its figures, from the observations up to and including an index.
Describe = Callable[[Finding, int], Finding]


@dataclass(frozen=True)
class Watch:
    """What a judge was asked, with times in Unix seconds."""

    history: History
    first: int
    lasting: Sequence[Finding]

    @cached_property
    def since(self) -> float:
        return self.history.seconds(self.first)

    def subject(self, kind: str, system: str, metric: str, /, **params: str) -> Finding:
        """The lasting finding on this subject, or else one to start from, which has no severity."""
        host, now = self.history.host, time_of(self.history.end)
        blank = Finding(host, kind, now, None, system, metric, params)
        return next((each for each in self.lasting if each.subject == blank.subject), blank)

    def held(self, kind: str, metric: str, param: str) -> set[str]:
        """The values of a parameter for which such a finding lasts."""
        own = (each.params for each in self.lasting if (each.kind, each.metric) == (kind, metric))
        return {params[param] for params in own if param in params}

    def follow(
        self,
        subject: Finding,
        times: Floats,
        bad: Mask,
        good: Mask,
        onset: Callable[[int], float],
        describe: Describe,
    ) -> Iterator[Finding]:
        """A finding for each spell from a bad observation to the next good one.

        Most observations are neither, and that gap keeps a finding from flapping. `onset` dates
        the trouble that was noticed at an index.
        """
        finding, at = (subject if subject.severity else None), 0
        if finding:
            # Before it was noticed, or before it came back, an observation may have been good.
            # That is no recovery. So it is taken up at its last bad one that is not new.
            began, at = finding.onset.timestamp(), int(np.searchsorted(times, self.since))
            if began >= times[:1].sum() and len(own := np.flatnonzero(bad & (times >= began))):
                at = int(own[own < at].max(initial=own[0]))
        while True:
            if not finding:
                if (noticed := _next(bad, at)) is None:
                    return
                start = max(onset(noticed), times[at] if at else 0)
                finding, at = replace(subject, onset=time_of(int(start)), incident=None), noticed
            end = _next(good, at)
            if (worst := _last(bad[:end], at)) is not None:
                finding = describe(finding, len(times) - 1 if end is None else worst)
            if end is None:
                yield finding
                return
            if times[end] >= self.since or finding.onset == subject.onset:
                yield replace(finding, ended=time_of(int(times[end])))
            finding, at = None, end + 1
            if at == len(times):
                return


def trailing(times: Floats, values: Floats | Mask, at: Floats, seconds: float) -> Floats:
    """For each of the times `at`, the sum of the values in the seconds up to and including it."""
    total = running_total(values)
    ends, starts = (np.searchsorted(times, each, "right") for each in (at, at - seconds))
    return total[ends] - total[starts]


def _next(mask: Mask, start: int) -> int | None:
    found = np.flatnonzero(mask[start:])
    return start + int(found[0]) if len(found) else None


def _last(mask: Mask, start: int) -> int | None:
    found = np.flatnonzero(mask[start:])
    return start + int(found[-1]) if len(found) else None
