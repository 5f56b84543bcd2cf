"""What slowed, and what moved with it. It asks only for summaries, so any engine can answer."""

from __future__ import annotations

from collections.abc import Generator

from perflog.internal.errors import UsageError
from perflog.internal.query.summary import Row
from perfstore.findings.comparison import compare
from perfstore.findings.model import Finding, Incident, Lead, Report, Verdict, incidents
from perfstore.findings.scope import Queryable, Scope, is_
from perfstore.findings.slowdowns import slowdowns
from perfstore.index import Selection

__all__ = ["Finding", "Incident", "Lead", "Report", "Verdict", "explain", "incidents"]


def explain(
    store: Queryable, selection: Selection, host: str | None, metric: str | None
) -> Generator[Row, None, None]:
    """What slowed on `host`, or with no host how `metric` compares across versions and hosts."""
    period = Scope.of(store, selection.since, selection.until)
    if host:
        terms = period.where(selection.where, is_("metric", metric) if metric else None).terms
        yield from slowdowns(period, host.lower(), *terms)
    elif metric:
        yield from compare(period, metric, selection.where)
    else:
        raise UsageError("name a host to see what slowed on it, or a metric to compare")
