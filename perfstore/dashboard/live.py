"""The live page: one sampled metric and the matching records, as they happen."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from perflog.internal.errors import UsageError
from perflog.internal.records.metrics import SAMPLED
from perfstore.dashboard.question import Question

#: With no filter, every node would publish every second.
_DEFAULTS = {"metric": "loadavg", "where": "value > 1s", "since": "10m"}


def page(question: Question) -> dict[str, Any]:
    asked = {name: question.text(name) or default for name, default in _DEFAULTS.items()}
    # A browser does not show why a stream was refused, so a mistake must be caught here.
    _ = question.where, question.time("since")
    if asked["metric"] not in SAMPLED:
        raise UsageError(f"no node samples a metric called {asked['metric']!r}")
    return {"asked": asked, "metrics": sorted(SAMPLED), "stream": f"/v1/watch?{urlencode(asked)}"}
