"""An incident's charts, on one time axis that always holds its onset."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from heapq import nlargest
from operator import attrgetter
from typing import Any

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.records.metrics import Metric, find_metric
from perflog.internal.records.record import parse_time
from perflog.internal.words import duration
from perfstore.dashboard.answers import heading
from perfstore.dashboard.charts import STEPS, Chart, Line, chart, line, mark
from perfstore.dashboard.question import Question
from perfstore.findings import Finding, Incident, sentences
from perfstore.findings.evidence import Evidence
from perfstore.query.scope import Scope
from perfstore.rollups import HOLDING, Curve

Mark = dict[str, Any]

_POINTS = 300
_MAX_LINES = 8
_MIN_RUN_UP = timedelta(hours=2)
#: Hosts are sampled this often, so shorter steps would be mostly empty.
_MIN_STEP = timedelta(minutes=5)
#: For these metrics and findings, what counts is how many records come, and not their level.
_EVENT_ROLES = ("fact", "failure", "amount")
_EVENT_KINDS = ("failing", "idle", "silent", "stopped")


def own_period(question: Question, incident: Incident) -> Scope:
    """The incident's whole life, with enough on each side to show what is usual."""
    end = max(incident.ended or question.now, incident.onset)
    margin = max(_MIN_RUN_UP, (end - incident.onset) / 2)
    return Scope(question.store, incident.onset - margin, max(end, min(end + margin, question.now)))


def with_onset(period: Scope, incident: Incident) -> Scope:
    """The period, widened if need be so that the onset lies well inside it."""
    onset = incident.onset
    if onset < period.since:
        return replace(period, since=onset - max(_MIN_RUN_UP, (period.until - onset) / 4))
    if onset >= period.until:
        return replace(period, until=onset + max(_MIN_STEP, (onset - period.since) / 4))
    return period


def charts(
    question: Question, findings: Sequence[Finding], period: Scope, changes: Sequence[Mark]
) -> list[Chart]:
    """A chart for each finding, and after the first those of the leads."""
    found = []
    for finding in findings:
        ends = [mark(finding.ended, "ended")] if finding.ended else []
        marks = [{**mark(finding.onset, "onset"), "alarm": True}, *ends, *changes]
        evidence = finding.evidence
        # The record keeps only the last weeks of a long finding's evidence.
        if evidence and evidence.start <= finding.onset.timestamp():
            title, (unit, lines, more) = sentences.subject(finding), _judged(finding, period)
        else:
            (title, unit, lines), more = _measured(question, finding, period), {}
        if any(value is not None for each in lines for value in each["y"]):
            about = _about(question, finding)
            found.append(chart(heading(title), period, unit, lines, marks=marks, **more, **about))
    led = next((each for each in findings if each.moved_with), None)
    if led and led.evidence and found:
        leads = _of_leads(led, led.evidence, period, found[0]["marks"])
        found[1:1] = (each for each in leads if each["metric"] != findings[0].metric)
    return found


def _about(question: Question, finding: Finding) -> dict[str, Any]:
    """The chart's explanation, and a link to the same part of the metric on every host."""
    if not finding.metric:
        return {}
    part = {key: text for key, text in finding.params.items() if key in HOLDING}
    names = {"name": finding.metric, "system": finding.system, "host": finding.host}
    about = {"metric": finding.metric, "system": finding.system}
    return {"link": question.link("/metric", **names, **part), **about}


def _judged(finding: Finding, period: Scope) -> tuple[str, list[Line], dict[str, Any]]:
    """What the detector saw, against the range that it took to be usual."""
    assert finding.evidence
    series = finding.evidence.chart(period.since, period.until, _POINTS)
    times = [time.timestamp() for time in series.times]
    measures = {"failing": "share that failed", "stopped": "records in a step"}
    observed, usual, low, high = (
        line(name, times, np.array(values, np.float64))
        for name, values in (
            (measures.get(finding.kind, finding.statistic or "p50"), series.observed),
            ("usual", series.usual),
            ("low", series.low),
            ("high", series.high),
        )
    )
    band = {"x": times, "low": low["y"], "high": high["y"]}
    return series.unit, [observed, {**usual, "faint": True}], {"band": band}


def _measured(question: Question, finding: Finding, period: Scope) -> tuple[str, str, list[Line]]:
    """The title, unit and lines of the records that a finding's metric and parameters select.

    This serves every judge that keeps no evidence. A sample is drawn by its level, with a line for
    each value of the parameters that the finding leaves open. What comes as events is added up.
    """
    named = {"system": finding.system, "metric": finding.metric}
    terms = (is_(name, text) for name, text in {**named, **finding.params}.items() if text)
    records = period.rounded().on([finding.host]).where(*terms)
    known = find_metric(finding.metric or "") or Metric("", finding.metric or "", (), "s", "timing")
    are_events = known.role in _EVENT_ROLES or finding.kind in _EVENT_KINDS
    step = max(records.step(STEPS // 2 if are_events else 2 * STEPS), _MIN_STEP)
    open_keys = known.parameters if known.system == "sysinfo" else ()
    by = [key for key in open_keys if key in HOLDING and key not in finding.params]
    curves = nlargest(_MAX_LINES, records.curves(*by, step=step), key=lambda each: each.sum.sum())
    names, title = _told_apart(curves), _title(finding, known)
    if not are_events:
        levels = [line(name or "p50", each.time, each.p50) for name, each in zip(names, curves)]
        return title, curves[0].unit if curves else known.unit, levels

    times = _whole_steps(question, finding, records, int(step.total_seconds()))

    def added(name: str, amounts: Callable[[Curve], Any], **more: Any) -> Line:
        """A step with no records has 0."""
        sums = np.zeros(len(times))
        for each in curves:
            kept = np.isin(each.time, times)
            sums[np.searchsorted(times, each.time[kept])] += amounts(each)[kept]
        middles = times + step.total_seconds() / 2
        return line(f"{name}, for each {duration(step)}", middles, sums, **more)

    if known.role == "amount":
        return title, known.unit, [added("total", attrgetter("sum"))]
    if finding.kind == "failing":
        sound = added("others", lambda each: each.count - each.failed)
        return title, "count", [added("failed", attrgetter("failed"), tone=2), {**sound, "tone": 0}]
    return title, "count", [added("records", attrgetter("count"))]


def _title(finding: Finding, known: Metric) -> str:
    if not finding.metric:
        return "the host's records"
    if (finding.kind, known.role) == ("failing", "job"):
        which = "".join(f", {key} {sentences.name(text)}" for key, text in finding.params.items())
        return f"the jobs that ended{which}"
    plain = known.plain.split(" | ")[-1]  # The last form needs the fewest parameters.
    if set(re.findall(r"{(\w+)}", plain)) - finding.params.keys():
        return plain.format_map({**dict.fromkeys(known.parameters, "…"), **finding.params})
    return sentences.subject(finding)


def _whole_steps(question: Question, finding: Finding, period: Scope, seconds: int) -> Any:
    """The starts of the steps whose records have all come. A 0 after those would be no recovery."""
    end = min(period.until, question.now)
    row = question.store.known_hosts(finding.host).get(finding.host)
    if finding.kind != "silent" and row and row["last_record"]:
        end = min(end, parse_time(row["last_record"]))
    first = int(period.since.timestamp()) // seconds * seconds
    return np.arange(first, int(end.timestamp()) - seconds + 1, seconds)


def _told_apart(curves: Sequence[Curve]) -> list[str]:
    """A name for each curve, from the labels in which they differ."""
    return [
        " ".join(
            text or "none"
            for key, text in curve.labels.items()
            if any(other.labels[key] != text for other in curves)
        )
        for curve in curves
    ]


def _of_leads(
    finding: Finding, evidence: Evidence, period: Scope, marks: Sequence[Mark]
) -> Iterator[Chart]:
    series = evidence.chart(period.since, period.until, _POINTS)
    times = [time.timestamp() for time in series.times]
    for lead, values in zip(finding.moved_with, series.leads, strict=False):
        if not lead.is_change:  # A change is a mark, and has no line.
            name = " ".join([lead.metric, *lead.params.values()])
            yield chart(
                f"Lead: {sentences.describe_lead(lead)}",
                *(period, lead.unit, [line(name, times, np.array(values, np.float64), tone=1)]),
                marks=[{**each, "label": ""} for each in marks],
                metric=lead.metric,
                system="sysinfo",
                small=True,
            )
