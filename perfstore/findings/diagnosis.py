"""Gives a finding its severity, and its diagnosis and advice from the table of diagnoses."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, tzinfo

from perflog.internal.diagnoses.table import Case, Severity, find_case
from perflog.internal.words import capitalised
from perfstore.findings import sentences
from perfstore.findings.model import Finding

#: A slowdown that adds less than both of these is at most a notice: the seconds added to one call,
#: and the share of the host's time that all its calls add.
_FELT_SECONDS, _FELT_SHARE = 0.005, 0.01
#: A program that meets another on a CPU can take nearly this many times as long. A slowdown under
#: that ratio must add these seconds instead.
_MILD_RATIO, _MILD_FELT_SECONDS = 3, 0.03
_CRITICAL_RATIO = 10
#: A busy day on a sound host can slow a timing by nearly this much, so less wakes no one.
_WARNING_RATIO = 1.5
_CRITICAL_FAILED_SHARE = 0.5


def diagnose(findings: Iterable[Finding]) -> list[Finding]:
    """The findings with their words and severity, by their present figures."""
    return [_diagnosed(finding) for finding in findings]


def _diagnosed(finding: Finding) -> Finding:
    case, words = case_of(finding), _words(finding, UTC)
    return replace(
        finding,
        severity=_severity(finding),
        diagnosis=case.diagnosis if case else None,
        summary=_summary(finding, case, words),
        advice=case.advice_for(facts(finding), words) if case else _advice(finding),
    )


def facts(finding: Finding) -> dict[str, str]:
    """What the table's filters can test."""
    own = {"kind": finding.kind, "system": finding.system or "", "metric": finding.metric or ""}
    own["ratio"] = f"{finding.ratio or 0:.0f}"
    for lead in finding.moved_with[:1]:
        own.update(lead=lead.metric, lead_of=" ".join(lead.params.values()))
    return {**finding.figures, **finding.params, **own}


def case_of(finding: Finding) -> Case | None:
    return find_case(facts(finding))


def summary(finding: Finding, zone: tzinfo = UTC) -> str:
    """One sentence on what is wrong, with its times in the reader's zone."""
    return _summary(finding, case_of(finding), _words(finding, zone))


def _summary(finding: Finding, case: Case | None, words: dict[str, str]) -> str:
    text = (case and case.summary_for(words, is_over=not finding.lasting)) or words["moved"]
    return capitalised(text)


def _words(finding: Finding, zone: tzinfo) -> dict[str, str]:
    names = {**finding.figures, **finding.params, "example": finding.example}
    words = {key: sentences.name(text) for key, text in names.items() if text}
    if finding.moved_with:
        words["lead"] = sentences.describe_lead(finding.moved_with[0])
    if finding.ratio:
        words["times"] = sentences.times(finding.ratio)
    moved = sentences.describe(finding, zone)
    return {**words, "since": sentences.when(finding, zone), "moved": moved}


def _advice(finding: Finding) -> str:
    """The next step for a finding that has no diagnosis."""
    metric = shlex.quote(sentences.name(finding.metric or ""))
    step = "Compare its onset with ARC's logs in /var/log/arc, and with what was changed then."
    if finding.kind == "failing" and finding.metric == "lrmscalltiming":
        step = "Run that command by hand to see its error, and check the batch system's server."
    elif finding.kind == "stopped" and finding.system == "backends":
        step = (
            "ARC may not notice that jobs end. Look for its scanner with `pgrep -af scan-`, and "
            "read /var/log/arc/arex.log. `systemctl restart arc-arex` starts it again."
        )
    return f"{step} `perfstore explain --metric {metric}` shows whether other hosts have it too."


def _severity(finding: Finding) -> Severity:
    """The detector's findings go by their figures. Other judges' findings keep their own."""
    before, after = finding.before or {}, finding.after or {}
    statistic = finding.statistic or "p50"
    if finding.kind in ("slower", "drift") and after.get(statistic) is not None:
        added, ratio = after[statistic] - (before.get(statistic) or 0), finding.ratio or 1
        least = _MILD_FELT_SECONDS if ratio < _MILD_RATIO else _FELT_SECONDS
        is_felt = added >= least or added * finding.rate >= _FELT_SHARE
        # The sampler's own probes cost jobs nothing, however slow they are.
        if not is_felt or ratio < _WARNING_RATIO or finding.system == "sysinfo":
            return "notice"
        return "critical" if ratio >= _CRITICAL_RATIO else "warning"
    if finding.kind == "failing" and "failed" in after:
        return "critical" if after["failed"] >= _CRITICAL_FAILED_SHARE else "warning"
    return finding.severity or "critical"
