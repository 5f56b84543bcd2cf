"""Incidents as text, for terminals and messages. Hosts chose some of it, so callers must escape."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo

from perflog.internal.times import moment
from perflog.internal.words import capitalised
from perfstore.findings.causes import Incident, incidents
from perfstore.findings.diagnosis import summary
from perfstore.findings.model import Finding
from perfstore.findings.sentences import describe, describe_lead

_MAX_OTHER_FINDINGS = 3


def headline(incident: Incident, zone: tzinfo = UTC) -> str:
    """One line: the host, and what is wrong."""
    return f"{incident.host}: {summary(incident.head, zone)}"


def details(incident: Incident, zone: tzinfo = UTC) -> list[str]:
    """The sentences that follow the headline: what to do, the other findings, and the leads."""
    head, *others = incident.findings
    lines = [head.advice] if head.advice and head.lasting else []
    lines += [f"Also: {_symptom(finding, zone)}" for finding in others[:_MAX_OTHER_FINDINGS]]
    if rest := others[_MAX_OTHER_FINDINGS:]:
        lines.append(f"More findings with the same cause: {len(rest)}.")
    labels = ["Likeliest lead"] + ["Other lead"] * len(incident.leads)
    return lines + [
        f"{label}: {describe_lead(lead)}." for label, lead in zip(labels, incident.leads)
    ]


def _symptom(finding: Finding, zone: tzinfo) -> str:
    """A timing says only what moved, since the headline has the diagnosis."""
    is_timing = finding.after and "storage" not in finding.params
    return capitalised(describe(finding, zone)) if is_timing else summary(finding, zone)


def standing(incident: Incident, zone: tzinfo = UTC) -> str:
    """`CRITICAL`, `ENDED` or `WARNING, muted until 2 Mar 12:05 CET`."""
    if incident.ended:
        return "ENDED"
    muted = incident.head.muted
    return incident.severity.upper() + (f", muted until {moment(muted, zone)}" if muted else "")


def paragraphs(findings: Iterable[Finding], zone: tzinfo = UTC) -> Iterator[str]:
    """Lines for a terminal, one incident at a time."""
    found = incidents(findings)
    for number, incident in enumerate(found):
        if number:
            yield ""
        id = f" [{incident.head.incident}]" if incident.head.incident else ""
        yield f"{standing(incident, zone)}{id} {headline(incident, zone)}"
        yield from (f"    {line}" for line in details(incident, zone))
    if any(incident.leads for incident in found):
        yield from ("", "A lead moved at the same time. That shows correlation, not cause.")
