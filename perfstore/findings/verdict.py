"""How each host did in a period."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from perfstore.findings.causes import Incident, incidents
from perfstore.findings.model import Finding, worst_first

State = Literal["slowed", "silent", "unknown", "well"]

_STATES_WORST_FIRST: tuple[State, ...] = ("silent", "slowed", "unknown", "well")


@dataclass(frozen=True)
class Verdict:
    """How one host did in a period."""

    host: str
    #: Those in force at some time in the period, worst first.
    findings: tuple[Finding, ...] = ()
    #: Why the host, or a part of the period, could not be judged.
    reason: str | None = None
    #: How many timings were judged, and the names of those that had too little data.
    judged: int = 0
    unjudged: tuple[str, ...] = ()
    #: The metrics of the timings that were judged.
    judged_metrics: frozenset[str] = frozenset()

    @property
    def state(self) -> State:
        if any(finding.kind == "silent" and finding.lasting for finding in self.findings):
            return "silent"
        return "slowed" if self.findings else "unknown" if self.reason else "well"

    @property
    def alerting(self) -> Finding | None:
        """The worst finding that needs someone's attention."""
        return next((finding for finding in self.findings if finding.alerts), None)

    @property
    def lasting(self) -> bool:
        return any(finding.lasting for finding in self.findings)

    @property
    def incidents(self) -> list[Incident]:
        return incidents(self.findings)


@dataclass(frozen=True)
class Report:
    """The verdicts on some hosts for one period, worst first."""

    since: datetime
    until: datetime
    verdicts: Sequence[Verdict]

    @classmethod
    def of(cls, since: datetime, until: datetime, verdicts: Iterable[Verdict]) -> Report:
        def rank(verdict: Verdict) -> tuple[object, ...]:
            worst = map(worst_first, verdict.findings[:1])
            return _STATES_WORST_FIRST.index(verdict.state), *worst, verdict.host

        return cls(since, until, sorted(verdicts, key=rank))

    @property
    def findings(self) -> list[Finding]:
        return sorted((each for host in self.verdicts for each in host.findings), key=worst_first)

    @property
    def incidents(self) -> list[Incident]:
        return incidents(self.findings)

    @property
    def untold(self) -> Mapping[str, str]:
        """Each host that could not be judged in full, with the reason."""
        return {verdict.host: verdict.reason for verdict in self.verdicts if verdict.reason}
