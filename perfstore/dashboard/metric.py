"""The metric page: versions and hosts side by side."""

from __future__ import annotations

from typing import Any

from perflog.internal.records.metrics import find_metric
from perfstore.dashboard.charts import STEPS, chart, grouped, line
from perfstore.dashboard.question import Question
from perfstore.findings.comparison import compare
from perfstore.findings.scope import is_

#: More lines than this cannot be told apart. The table has every host.
_MAX_LINES = 8


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a metric's name")
    period = question.period
    rows = compare(period, name, question.where)
    hosts = [row for row in rows if row["host"]]
    charts = []
    for (unit,), of_unit in grouped(hosts, "unit").items():
        names = list(dict.fromkeys(row["host"] for row in of_unit))
        shown = sorted(names[:_MAX_LINES])
        records = period.where(is_("metric", name), is_("unit", unit), question.where)
        steps = records.where(is_("host", *shown)).summary("host", step=period.step(STEPS))
        by_host = grouped(steps, "host")
        note = f"the {len(shown)} highest of {len(names)} hosts" if len(names) > len(shown) else ""
        for statistic in ("p50", "p95"):
            lines = [line(host, by_host.get((host,), []), statistic) for host in shown]
            charts.append(chart(f"{statistic} by host", period, unit, lines, note=note))
    known = find_metric(name)
    return {
        "name": name,
        "meaning": known and known.meaning,
        "versions": [row for row in rows if not row["host"]],
        "hosts": hosts,
        "charts": charts,
    }
