"""The live page: can I believe it? static/live.js asks perfstore.live.updates for its data."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from perflog.internal.errors import UsageError
from perflog.internal.query.slips import closest, why_empty
from perflog.internal.records.metrics import SAMPLED, find_metric
from perflog.internal.words import sentence
from perfstore.dashboard.answers import heading
from perfstore.dashboard.question import Question

#: Slow calls. Samples, stalls, stages and transfers are long by nature, and would push those out.
_SLOW_CALLS = (
    "value > 1s and system != sysinfo and system != jobmon "
    "and metric != jobstage and metric != jobturnaround and metric != storagetime "
    "and metric != transfertime and metric != schedulertime"
)


def page(question: Question) -> dict[str, Any]:
    asked = {
        "metric": question.text("metric") or "loadavg",
        "since": question.text("since") or "10m",
        "where": question.text("where") if "where" in question.query else _SLOW_CALLS,
    }
    # The nodes and the store must read the filter's times alike, so they get those in UTC.
    where = question.fixed_where if question.where else asked["where"]
    since = question.time("since")
    if since and since >= question.now:
        raise UsageError("since: the live page starts at a time in the past")
    metric = find_metric(asked["metric"])
    if not metric or asked["metric"] not in SAMPLED:
        meant = closest(asked["metric"], SAMPLED)
        guess = f": did you mean {meant}?" if meant else ""
        raise UsageError(f"no node samples a metric called {asked['metric'][:80]!r}{guess}")
    seconds = (question.now - since).total_seconds() if since else 600
    wanted = {"metric": asked["metric"], "where": where, "seconds": f"{seconds:.0f}"}
    return {
        "asked": asked,
        "title": heading(metric.title({})),
        "meaning": metric.meaning,
        "is_default": asked["where"] == _SLOW_CALLS,
        "guesses": " ".join(map(sentence, why_empty(where) if question.where else ())),
        "metrics": sorted(SAMPLED),
        "seconds": seconds,
        "updates": f"/live/updates?{urlencode(wanted)}",
    }
