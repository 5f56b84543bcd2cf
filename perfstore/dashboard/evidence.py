"""An incident's charts: each finding against what is usual, and its leads on the same time axis."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from perfstore.dashboard.charts import Chart, chart, line, mark
from perfstore.dashboard.question import Question
from perfstore.findings import Finding, Incident, Lead, sentences
from perfstore.query.scope import Scope
from perfstore.rollups import HOLDING

_POINTS = 200
_MAX_FINDINGS = 13
_MIN_RUN_UP = timedelta(hours=2)


def shown(question: Question, incident: Incident, upgrades: list[dict[str, Any]]) -> dict[str, Any]:
    period = question.period
    run_up = incident.onset - max(_MIN_RUN_UP, (period.until - incident.onset) / 4)
    began_earlier = incident.onset < period.since
    # A reader who has zoomed to a period gets just that. Anyone else wants to see the onset.
    if began_earlier and question.ends_now:
        period = replace(period, since=run_up)
    findings = [finding for finding in incident.findings[:_MAX_FINDINGS] if finding.evidence]
    led = next((finding for finding in findings if finding.moved_with), None)
    charts = [_of_finding(question, finding, period, upgrades) for finding in findings]
    if charts:
        charts[0]["note"] = ""  # The incident's heading, or the page's answer, says it.
    return {
        "incident": incident,
        "main": [*charts[:1], *(_of_leads(led, period, charts[0]["marks"]) if led else ())],
        "others": charts[1:],
        "uncharted": max(0, len(incident.findings) - _MAX_FINDINGS),
        "is_widened": period.since < question.period.since,
        "onset_link": question.between(run_up, period.until)
        if incident.onset < period.since
        else None,
    }


def _of_finding(
    question: Question, finding: Finding, period: Scope, upgrades: list[dict[str, Any]]
) -> Chart:
    assert finding.evidence is not None
    series = finding.evidence.chart(period.since, period.until, _POINTS)
    times = [time.timestamp() for time in series.times]
    observed, usual, low, high = (
        line(name, times, np.array(values, np.float64))
        for name, values in (
            (_measure(finding), series.observed),
            ("usual", series.usual),
            ("low", series.low),
            ("high", series.high),
        )
    )
    subject = sentences.subject(finding)
    ends = [mark(finding.ended, "ended")] if finding.ended else []
    return chart(
        *(subject, period, series.unit, [observed, {**usual, "faint": True}]),
        band={"x": times, "low": low["y"], "high": high["y"]},
        marks=[{**mark(finding.onset, "onset"), "alarm": True}, *ends, *upgrades],
        link=question.link(
            "/metric",
            name=finding.metric,
            system=finding.system,
            host=finding.host,
            **{key: text for key, text in finding.params.items() if key in HOLDING},
        ),
        note=sentences.describe(finding, question.zone).removeprefix(subject),
    )


def _measure(finding: Finding) -> str:
    if finding.kind == "failing":
        return "share that failed"
    return "records in a step" if finding.kind == "stopped" else finding.statistic or "p50"


def _of_leads(finding: Finding, period: Scope, marks: list[dict[str, Any]]) -> list[Chart]:
    assert finding.evidence is not None
    series = finding.evidence.chart(period.since, period.until, _POINTS)
    times = [time.timestamp() for time in series.times]
    return [
        chart(
            f"Lead: {sentences.describe_lead(lead)}",
            *(period, lead.unit, [line(_name(lead), times, np.array(values, np.float64), tone=1)]),
            marks=[{**each, "label": ""} for each in marks],
            small=True,
        )
        for lead, values in zip(finding.moved_with, series.leads, strict=True)
        if lead.metric != "arcversion"  # An upgrade is a mark on every chart.
    ]


def _name(lead: Lead) -> str:
    return " ".join([lead.metric, *lead.params.values()])
