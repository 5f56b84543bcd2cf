"""What the detector says: findings with their leads, incidents, and a verdict for each host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, parse_time

if TYPE_CHECKING:
    from perfstore.findings.evidence import Evidence

Kind = Literal["slower", "drift", "stopped", "failing", "silent"]
State = Literal["slowed", "silent", "unknown", "well"]

_KINDS_WORST_FIRST: tuple[Kind, ...] = ("silent", "failing", "stopped", "slower", "drift")
_STATES_WORST_FIRST: tuple[State, ...] = ("silent", "slowed", "unknown", "well")
#: Findings on one host that begin this close together are one incident.
_SAME_INCIDENT = timedelta(hours=1)
MAX_LEADS = 3


@dataclass(frozen=True)
class Lead:
    """A host sample that moved when a finding began. It is a correlation, and no proof."""

    metric: str
    params: dict[str, str]
    unit: str
    before: float
    after: float
    #: The rank correlation with the timing, over `steps` steps round the onset.
    correlation: float
    #: Whether the two also rise and fall together on each side of the onset.
    in_step: bool
    steps: int


@dataclass(frozen=True)
class Finding:
    """One thing that went wrong on one host."""

    host: str
    kind: Kind
    onset: datetime
    ended: datetime | None = None
    system: str | None = None
    metric: str | None = None
    #: The parameter that holds it, such as one batch command.
    params: dict[str, str] = field(default_factory=dict)
    statistic: str | None = None
    ratio: float | None = None
    #: `count`, `p50` and `p95`, as is usual and since the onset. `failing` adds the share `failed`.
    before: Row | None = None
    after: Row | None = None
    moved_with: tuple[Lead, ...] = ()
    evidence: Evidence | None = field(default=None, compare=False, repr=False)

    @property
    def lasting(self) -> bool:
        return self.ended is None

    def as_row(self) -> Row:
        """The finding's JSON form."""
        return {
            "host": self.host,
            "system": self.system,
            "metric": self.metric,
            "statistic": self.statistic,
            "ratio": self.ratio,
            "before": self.before,
            "after": self.after,
            "moved_with": [asdict(lead) for lead in self.moved_with],
            "kind": self.kind,
            "onset": format_time(self.onset),
            "ended": self.ended and format_time(self.ended),
            "params": self.params,
        }

    @classmethod
    def from_row(cls, row: Row) -> Finding:
        """The reverse of `as_row`. Keys that it does not know are left out."""
        known = _known(cls, row)
        known.update(
            onset=parse_time(row["onset"]),
            ended=row["ended"] and parse_time(row["ended"]),
            moved_with=tuple(Lead(**_known(Lead, lead)) for lead in row["moved_with"]),
        )
        return cls(**known)


def _known(kind: type, row: Row) -> Row:
    return {each.name: row[each.name] for each in fields(kind) if each.name in row}


def severity(finding: Finding) -> tuple[bool, int, float]:
    """A key that sorts the worst first: what lasts, then by kind, then by size."""
    return not finding.lasting, _KINDS_WORST_FIRST.index(finding.kind), -(finding.ratio or 0)


@dataclass(frozen=True)
class Incident:
    """The findings on one host that began together, worst first."""

    findings: tuple[Finding, ...]

    @property
    def worst(self) -> Finding:
        return self.findings[0]

    @property
    def host(self) -> str:
        return self.worst.host

    @property
    def onset(self) -> datetime:
        return min(finding.onset for finding in self.findings)

    @property
    def ended(self) -> datetime | None:
        ends = [finding.ended for finding in self.findings if finding.ended]
        return max(ends) if len(ends) == len(self.findings) else None

    @property
    def leads(self) -> tuple[Lead, ...]:
        """The leads of the worst finding that has any."""
        return next((finding.moved_with for finding in self.findings if finding.moved_with), ())


def incidents(findings: Iterable[Finding]) -> list[Incident]:
    """Group findings into incidents, worst first."""
    groups: dict[str, list[list[Finding]]] = {}
    for finding in sorted(findings, key=severity):
        own = groups.setdefault(finding.host, [])
        if group := next((group for group in own if _together(group[0], finding)), None):
            group.append(finding)
        else:
            own.append([finding])
    found = (Incident(tuple(group)) for own in groups.values() for group in own)
    return sorted(found, key=lambda incident: severity(incident.worst))


def _together(one: Finding, other: Finding) -> bool:
    kinds = {one.kind, other.kind}
    if kinds & {"drift", "silent"}:
        return kinds == {"drift"}  # A drift's onset is too vague to tell two apart.
    return abs(one.onset - other.onset) <= _SAME_INCIDENT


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
    last_record: datetime | None = None
    #: When the host changed its ARC version, and to which.
    upgrades: tuple[tuple[datetime, str], ...] = ()
    #: The metrics of the timings that were judged.
    judged_metrics: frozenset[str] = frozenset()

    @property
    def state(self) -> State:
        if any(finding.kind == "silent" and finding.lasting for finding in self.findings):
            return "silent"
        return "slowed" if self.findings else "unknown" if self.reason else "well"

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
            worst = map(severity, verdict.findings[:1])
            return _STATES_WORST_FIRST.index(verdict.state), *worst, verdict.host

        return cls(since, until, sorted(verdicts, key=rank))

    @property
    def findings(self) -> list[Finding]:
        return sorted((each for host in self.verdicts for each in host.findings), key=severity)

    @property
    def incidents(self) -> list[Incident]:
        return incidents(self.findings)

    @property
    def untold(self) -> Mapping[str, str]:
        """Each host that could not be judged in full, with the reason."""
        return {verdict.host: verdict.reason for verdict in self.verdicts if verdict.reason}
