"""What the detector made of a host's history, and the verdict that follows for any period."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from perfstore.findings.absence import MIN_PAUSE
from perfstore.findings.diagnosis import diagnose
from perfstore.findings.model import Finding, worst_first
from perfstore.findings.sentences import duration
from perfstore.findings.timings import MIN_STEPS
from perfstore.findings.verdict import Verdict

#: An all-clear needs records from this long before the period, or half its length if that is less.
_MIN_HISTORY = timedelta(hours=6)

#: A timing's system and metric.
_Name = tuple[str, str]


@dataclass(frozen=True)
class Judgement:
    """It does not depend on when the period starts, so one serves many questions."""

    findings: Sequence[Finding] = ()
    #: The timings that had enough records and those that had not, each with its last time.
    judged: Mapping[_Name, datetime] = field(default_factory=dict)
    unjudged: Mapping[_Name, datetime] = field(default_factory=dict)
    first_record: datetime | None = None
    last_record: datetime | None = None
    #: The host is silent once it has no record for this many seconds.
    patience: float = MIN_PAUSE
    upgrades: Sequence[tuple[datetime, str]] = ()
    #: Why the detector gave up, if it did.
    fault: str | None = None

    def verdict(self, host: str, since: datetime, until: datetime, filtered: bool) -> Verdict:
        """`filtered` says that a filter has narrowed the timings."""
        last = self.last_record and min(self.last_record, until)
        silent = last and (until - last).total_seconds() > self.patience
        findings = [
            finding
            for finding in self.findings
            if (finding.ended or (last if last and silent else until)) > since
        ]
        if last and silent:
            findings += diagnose([Finding(host, "silent", last)])
        judged, unjudged = (
            sorted(name for name, time in timings.items() if time > since)
            for timings in (self.judged, self.unjudged)
        )
        return Verdict(
            host,
            tuple(sorted(findings, key=worst_first)),
            None if findings else self._doubt(since, until, judged, unjudged, filtered),
            len(judged),
            tuple(map(" ".join, unjudged)),
            last,
            tuple(upgrade for upgrade in self.upgrades if upgrade[0] >= since),
            frozenset(metric for _, metric in judged),
        )

    def _doubt(
        self,
        since: datetime,
        until: datetime,
        judged: Sequence[_Name],
        unjudged: Sequence[_Name],
        filtered: bool,
    ) -> str | None:
        """Why the lack of findings is no all-clear."""
        if self.fault:
            return self.fault
        if not self.last_record or self.last_record < since:
            return "it has no records in the period"
        if not self.first_record or not (judged or unjudged):
            matching = "no timing in the period matches the filter"
            return matching if filtered else "it has no timings in the period"
        if not judged:
            return f"it has too few records: a timing needs them at {MIN_STEPS} different times"
        if not filtered and all(system == "sysinfo" for system, _ in judged):
            return "only the sampler's probes have enough records, and none of ARC's timings"
        if since - self.first_record < min(_MIN_HISTORY, (until - since) / 2):
            return (
                "it has too little history: there is little or nothing before the period to "
                "compare with. Nothing stands out in its "
                f"{duration(min(self.last_record, until) - self.first_record)} of timings"
            )
        return None
