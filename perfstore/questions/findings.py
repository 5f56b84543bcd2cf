"""Questions about what is wrong."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import is_
from perflog.internal.query.slips import closest
from perflog.internal.records.metrics import meaning_of
from perfstore.client._judged import Judged
from perfstore.findings import Finding, Report
from perfstore.findings.sentences import subject
from perfstore.index import Selection
from perfstore.query.comparison import NOT_COMPARED, lately, side_by_side
from perfstore.query.releases.sentences import doubts
from perfstore.query.releases.shifts import is_compared
from perfstore.query.scope import Scope
from perfstore.questions.answer import Answer
from perfstore.questions.view import View


def findings(view: View, selection: Selection, host: str | None = None) -> Answer:
    report = view.report(selection, host)
    return _judged(view, report, report.findings, report.untold, host)


def explain(
    view: View, selection: Selection, host: str | None = None, metric: str | None = None
) -> Answer:
    """The slowdowns among a host's findings, or with no host the metric page's comparison."""
    if not host:
        if not metric:
            raise UsageError("name a host to see what slowed on it, or a metric to compare")
        period = Scope.of(view, selection.since, selection.until).where(
            is_("metric", metric), selection.where
        )
        rows = period.rollup("host", "version")
        is_timing = any(is_compared(meaning_of("", metric, row["unit"]), {}) for row in rows)
        effects, untold = view.releases(lately(period)) if is_timing else NOT_COMPARED
        return Answer(side_by_side(metric, rows, effects), period.since, notes=doubts(untold))
    report = view.report(selection, host)
    (verdict,) = report.verdicts
    slowdowns = [each for each in report.findings if each.kind in ("slower", "drift")]
    others = [each for each in report.findings if each not in slowdowns]
    asked = [each for each in slowdowns if metric in (None, each.metric)]
    asked.sort(key=lambda each: -(each.ratio or 0))
    # No rows would read as an all-clear, so they come with the reason why they are none.
    reason = verdict.reason
    if not (asked or reason):
        if others:
            reason = "it has a finding of another kind"
        elif not (metric in verdict.judged_metrics if metric else verdict.judged):
            timing = f"timing {metric}" if metric else "timing"
            reason = f"it has no {timing} with enough records in the period"
    answer = _judged(view, report, asked, {verdict.host: reason} if reason else {}, host)
    notes = [
        f"{verdict.host} has a finding of the kind {each.kind}, about {subject(each)}; "
        "'perfstore findings' tells of it"
        for each in others
    ]
    misses = [] if selection.where else view.near_misses(report, metric)
    return answer._replace(notes=notes + misses)


def _judged(
    view: View, report: Report, found: Iterable[Finding], why: Mapping[str, str], host: str | None
) -> Answer:
    """Findings, with a header that says which hosts could not be judged, and why."""
    reasons = dict(why)
    if host and (name := host.lower()) in reasons:
        known = view.known_hosts()
        if name not in known and (meant := closest(name, known)):
            reasons[name] += f" (the nearest name is {meant})"
    judged = len(report.verdicts) - len(reasons)
    rows = Judged((each.as_row() for each in found), judged, len(reasons), reasons)
    return Answer(rows, report.since, rows.headers())
