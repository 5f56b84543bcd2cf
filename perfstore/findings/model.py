"""A finding, with its leads: what the detector or a check says of one thing on one host."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import TYPE_CHECKING

from perflog.internal.diagnoses.table import SEVERITIES_WORST_FIRST, Severity
from perflog.internal.query.summary import Row
from perflog.internal.records.record import format_time, parse_time

if TYPE_CHECKING:
    from perfstore.findings.evidence import Evidence

#: What moved. The detector's kinds are slower, drift, stopped, failing and silent. The table of
#: diagnoses shows those of the other judges.
Kind = str
#: What a finding is about: its kind, system, metric and parameters.
Subject = tuple[str, str | None, str | None, tuple[tuple[str, str], ...]]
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

    @property
    def is_change(self) -> bool:
        """Whether it is an event, such as an upgrade or a restart, and so has no line to draw."""
        return self.metric in ("arcversion", "hostchange")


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
    #: How many times a second the timed work is done now, which says what a slowdown costs.
    rate: float = field(default=0, compare=False)
    #: Today's figures in words, such as `{"left": "1.2 GiB"}`, for the table of diagnoses.
    figures: dict[str, str] = field(default_factory=dict)
    #: The id of a job that it struck.
    example: str | None = None
    #: A judge may set the severity. `diagnose` sets it otherwise, and the other three.
    severity: Severity | None = None
    diagnosis: str | None = None
    summary: str | None = None
    advice: str | None = None
    #: The id of the kept incident that holds it, and until when that is muted.
    incident: str | None = None
    muted: datetime | None = None

    @property
    def lasting(self) -> bool:
        return self.ended is None

    @property
    def subject(self) -> Subject:
        """What identifies it on its host, from one judgement to the next."""
        return self.kind, self.system, self.metric, tuple(sorted(self.params.items()))

    @property
    def alerts(self) -> bool:
        return self.lasting and self.severity != "notice" and not self.muted

    def overlaps(self, other: Finding) -> bool:
        return all(not a.ended or b.onset < a.ended for a, b in ((self, other), (other, self)))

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
            "diagnosis": self.diagnosis,
            "summary": self.summary,
            "advice": self.advice,
            "severity": self.severity,
            "incident": self.incident,
            "muted": self.muted and format_time(self.muted),
            "figures": self.figures,
            "example": self.example,
        }

    @classmethod
    def from_row(cls, row: Row) -> Finding:
        """The reverse of `as_row`. Keys that it does not know are left out."""
        known = _known(cls, row)
        known.update(
            onset=parse_time(row["onset"]),
            ended=row["ended"] and parse_time(row["ended"]),
            muted=row.get("muted") and parse_time(row["muted"]),
            moved_with=tuple(Lead(**_known(Lead, lead)) for lead in row["moved_with"]),
        )
        return cls(**known)


def _known(kind: type, row: Row) -> Row:
    return {each.name: row[each.name] for each in fields(kind) if each.name in row}


def is_worse(one: Severity, other: Severity) -> bool:
    return SEVERITIES_WORST_FIRST.index(one) < SEVERITIES_WORST_FIRST.index(other)


def worst_first(finding: Finding) -> tuple[bool, int, bool, float]:
    """A key that sorts by what lasts, then by severity, and then slowdowns last, by size."""
    level = SEVERITIES_WORST_FIRST.index(finding.severity or "warning")
    return not finding.lasting, level, finding.kind in ("slower", "drift"), -(finding.ratio or 0)
