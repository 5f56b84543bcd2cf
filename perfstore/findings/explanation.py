"""`explain`: what slowed on one host, or how one metric compares across hosts."""

from __future__ import annotations

from collections.abc import Generator, Mapping

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import is_
from perflog.internal.query.summary import Row
from perflog.internal.times import moment
from perfstore.findings.model import Finding
from perfstore.findings.service import Findings
from perfstore.findings.verdict import Report
from perfstore.index import Selection
from perfstore.query.comparison import compare
from perfstore.query.scope import Scope


def explain(
    findings: Findings, selection: Selection, host: str | None, metric: str | None
) -> Generator[Row, None, None]:
    """What slowed on `host`, or with no host how `metric` compares across versions and hosts."""
    if host:
        slowed = _slowed(findings.report(selection, host), metric)
        yield from (each.as_row() for each in sorted(slowed, key=lambda each: -(each.ratio or 0)))
    elif metric:
        period = Scope.of(findings.store, selection.since, selection.until)
        visible = None if selection.hosts is None else is_("host", *selection.hosts)
        yield from compare(period.where(visible), metric, selection.where)
    else:
        raise UsageError("name a host to see what slowed on it, or a metric to compare")


def untold(
    findings: Findings, selection: Selection, host: str | None, metric: str | None
) -> Mapping[str, str]:
    """The host with a reason, if a lack of rows from `explain` would be no all-clear."""
    if not host:
        return {}
    report = findings.report(selection, host)
    (verdict,) = report.verdicts
    if verdict.reason or _slowed(report, metric):
        return report.untold
    if verdict.state == "silent":
        return {verdict.host: f"it has been silent since {moment(verdict.findings[0].onset)}"}
    if metric and metric not in verdict.judged_metrics:
        return {verdict.host: f"it has no timing {metric} with enough records in the period"}
    if not verdict.judged:
        return {verdict.host: "it has no timing with enough records in the period"}
    return {}


def _slowed(report: Report, metric: str | None) -> list[Finding]:
    return [
        finding
        for finding in report.findings
        if finding.kind in ("slower", "drift") and (not metric or finding.metric == metric)
    ]
