"""Groups findings by their cause, so that one fault is one incident."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from perflog.internal.diagnoses.table import Severity, cases
from perfstore.findings.diagnosis import case_of, facts
from perfstore.findings.model import Finding, Lead, worst_first

#: Findings with no diagnosis to join them are one incident if they begin this close together.
_TOGETHER = timedelta(minutes=20)
#: A symptom may be dated this long before its cause, and may take this long to show.
_SYMPTOM_EARLY, _SYMPTOM_LATE = timedelta(hours=1), timedelta(hours=6)
#: These parameters name the thing at fault. Findings that differ in one have different causes.
_CULPRITS = ("node", "storage", "deliveryhost", "mountpoint", "path", "process")

#: What has yet to run out has broken nothing.
_NOT_YET = ("nearly full", "expiring")

#: Jobs pile up in these kinds of outage, and these timings grow with the pile.
_OUTAGES = ("down", "standstill")
_BACKLOG_TIMINGS = ("controldirscantiming", "jobhandlingtiming", "jobstage")
#: Catching up begins within the first time of an outage's end, and may take the second.
_CATCHING_UP_BEGINS, _CATCHING_UP_TAKES = timedelta(hours=1), timedelta(hours=6)
#: By this time, jobs that pile up in the batch system have shown whether they stand still.
_STANDSTILL_SHOWS = timedelta(hours=3)


@dataclass(frozen=True)
class Incident:
    """The findings on one host that have one cause. The first is its head, which names it."""

    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Incident:
        return cls(tuple(sorted(findings, key=lambda each: (not each.lasting, _cause_first(each)))))

    @property
    def head(self) -> Finding:
        return self.findings[0]

    @property
    def worst(self) -> Finding:
        return min(self.findings, key=worst_first)

    @property
    def severity(self) -> Severity:
        return self.worst.severity or "warning"

    @property
    def host(self) -> str:
        return self.head.host

    @property
    def onset(self) -> datetime:
        return min(finding.onset for finding in self.findings)

    @property
    def ended(self) -> datetime | None:
        ends = [finding.ended for finding in self.findings if finding.ended]
        return max(ends) if len(ends) == len(self.findings) else None

    @property
    def leads(self) -> tuple[Lead, ...]:
        """Those of the first finding that has any, but for the sample that the head is about."""
        leads = next((finding.moved_with for finding in self.findings if finding.moved_with), ())
        return tuple(lead for lead in leads if lead.metric != self.head.metric)


def incidents(findings: Iterable[Finding]) -> list[Incident]:
    """Incidents, worst first. Findings with an id go by that, and the others by their causes."""
    by_id: dict[tuple[str, str | None], list[Finding]] = defaultdict(list)
    for finding in findings:
        by_id[finding.host, finding.incident].append(finding)
    found = [
        incident
        for (_, id), group in by_id.items()
        for incident in ([Incident.of(group)] if id else causes(group))
    ]
    return sorted(found, key=lambda incident: worst_first(incident.worst))


def causes(findings: Iterable[Finding]) -> list[Incident]:
    """Group one host's diagnosed findings. Each joins the first cause that accounts for it."""
    groups: list[list[Finding]] = []
    for finding in sorted(findings, key=_cause_first):
        if group := next((group for group in groups if accounts_for(group[0], finding)), None):
            group.append(finding)
        else:
            groups.append([finding])
    return [Incident.of(group) for group in groups]


def accounts_for(cause: Finding, other: Finding) -> bool:
    """Whether `other` is the same trouble as `cause`, or one of its symptoms."""
    if _is_backlog_of(cause, other):
        return True
    if not (cause.overlaps(other) and _same_culprit(cause, other)):
        return False
    # A drift's onset is too vague to go by, so drifts go by their diagnosis alone.
    drifts = [cause.kind, other.kind].count("drift")
    delay = other.onset - cause.onset
    if cause.kind == other.kind == "expiring":  # The certificate and the CRLs expire apart.
        return cause.metric == other.metric
    if cause.diagnosis and cause.diagnosis == other.diagnosis:
        return bool(drifts) or abs(delay) <= _SYMPTOM_LATE
    case = case_of(cause)
    if case and case.explains({**facts(other), "diagnosis": other.diagnosis or ""}):
        is_too_small = cause.severity == "notice" != other.severity
        is_too_small |= cause.figures.get("how") in _NOT_YET
        return not is_too_small and (drifts == 2 or -_SYMPTOM_EARLY <= delay <= _SYMPTOM_LATE)
    # A notice may last for ever. One that is no known symptom must not keep an incident open.
    if cause.diagnosis and other.severity == "notice" != cause.severity:
        return False
    # With no diagnosis, all that speaks for one cause is that the same thing happened at once.
    is_alike = other.diagnosis is None and cause.kind == other.kind
    return is_alike and (drifts == 2 or abs(delay) <= _TOGETHER)


def is_only_backlog(finding: Finding, others: Iterable[Finding], until: datetime) -> bool:
    """Whether jobs that have piled up explain a finding, which is known to last until `until`.

    Such a slowdown should wake no one. The outage is what is wrong, and catching up needs no help.
    """
    if not _grows_with_backlog(finding):
        return False
    if outages := [each for each in others if _is_backlog_of(each, finding)]:
        return any(until - (each.ended or until) <= _CATCHING_UP_TAKES for each in outages)
    is_piling_up = any(lead.metric == "batchjobs" for lead in finding.moved_with)
    return is_piling_up and not finding.diagnosis and until - finding.onset <= _STANDSTILL_SHOWS


def _is_backlog_of(cause: Finding, other: Finding) -> bool:
    if cause.kind not in _OUTAGES or not _grows_with_backlog(other):
        return False
    if other.onset < cause.onset:
        return cause.overlaps(other) and cause.onset - other.onset <= _SYMPTOM_EARLY
    return not cause.ended or other.onset - cause.ended <= _CATCHING_UP_BEGINS


def _grows_with_backlog(finding: Finding) -> bool:
    return finding.kind == "slower" and finding.metric in _BACKLOG_TIMINGS


def _same_culprit(one: Finding, other: Finding) -> bool:
    named = (name for name in _CULPRITS if name in one.params and name in other.params)
    return all(one.params[name] == other.params[name] for name in named)


def _cause_first(finding: Finding) -> tuple[object, ...]:
    case = case_of(finding)
    rank = case.rank if case else len(cases())
    return finding.severity == "notice", rank, worst_first(finding)[1:], finding.onset
