"""The metric page: is it us or everyone?"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from operator import itemgetter
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import EVERYTHING, is_
from perflog.internal.query.filter import comparisons, resolve_name
from perflog.internal.query.summary import Row, parse_by
from perflog.internal.records.metrics import CATALOGUE, find_metric, meaning_of
from perflog.internal.times import EPOCH
from perfstore.dashboard.answers import Answer, of_metric
from perfstore.dashboard.charts import STEPS, Chart, chart, line
from perfstore.dashboard.empty import closest, why_nothing
from perfstore.dashboard.question import Question
from perfstore.dashboard.versions import versions_at_the_end
from perfstore.findings import Verdict
from perfstore.query.comparison import side_by_side
from perfstore.query.scope import PARTIAL, Scope
from perfstore.rollups import HOLDING

#: More lines than this cannot be told apart. The table has every host.
_MAX_LINES = 7
#: Several lines in one chart are easier to follow with fewer points.
_STEPS = STEPS // 2
_MAX_KINDS = 8
_MAX_JUDGED_AT_ONCE = 12
_MAX_VALUES = 30
_DAY = timedelta(days=1)


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a metric's name")
    known, period = find_metric(name), question.period.rounded()
    records = period.where(is_("metric", name), question.where)
    series = records.rollup("system", *HOLDING)
    about = {"name": name, "meaning": known.meaning if known else None}
    if not series:
        return {**about, "kind": None, **_why_empty(question, period, name)}
    kinds = _kinds(series)
    asked = (question.text("system"), question.text("unit"))
    system, unit = max(kinds, key=lambda kind: (kind == asked, kind[0] == asked[0]))
    records = records.where(is_("system", system), is_("unit", unit))
    rows = side_by_side(name, records.rollup("host", "version"))
    versions, hosts = ([row for row in rows if bool(row["host"]) is kept] for kept in (False, True))
    names = list(dict.fromkeys(row["host"] for row in hosts))
    passed_over = _passed_over(question, names)
    verdicts = _verdicts(question, set(names), passed_over, system, name, unit)
    own = [row for row in series if (row["system"], row["unit"]) == (system, unit)]
    parameters = [key for key in HOLDING if len({row[key] for row in own}) > 1]
    present = versions_at_the_end(question)
    by = question.text("by") or next(iter(parameters), None)
    return {
        **about,
        "kind": (system, unit),
        "kinds": kinds[:_MAX_KINDS],
        "answer": of_metric(
            rows, list(verdicts.values()), present, question.text("host"), question.zone
        ),
        "versions": versions,
        "hosts": hosts,
        "present": present,
        "verdicts": verdicts,
        "passed_over": len(passed_over) if verdicts else 0,
        "charts": _by_host(question, records, unit, hosts, verdicts),
        "parameters": parameters,
        "split": _split(question, records, unit, by, own if parameters == [by] else None)
        if by
        else None,
    }


def _kinds(series: list[Row]) -> list[tuple[str, str]]:
    """Each system and unit that has this metric's name, the one with most records first."""
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for row in series:
        counts[row["system"], row["unit"]] += row["count"]
    return sorted(counts, key=counts.__getitem__, reverse=True)


def _passed_over(question: Question, highest_first: list[str]) -> set[str]:
    """The hosts that are judged only on request, so that zooming does not wait for a whole fleet.

    The store keeps its judgements of the present. Those of any other period or filter take about a
    sixth of a second for each host.
    """
    tested = {term.name for term in comparisons(question.where or EVERYTHING)}
    if (question.ends_now and tested <= {"host", *PARTIAL}) or question.text("judge") == "all":
        return set()
    return set(highest_first[_MAX_JUDGED_AT_ONCE:]) - {question.text("host")}


def _verdicts(
    question: Question, hosts: set[str], passed_over: set[str], system: str, metric: str, unit: str
) -> dict[str, Verdict]:
    """The verdicts with only this metric's findings, for `hosts` and those on which it stopped."""
    row = meaning_of(system, metric, unit)
    if row.role != "failure" and not row.is_judged({}):
        return {}
    # Failed transfers are held against those that completed.
    timing = "transfertime" if row.role == "failure" else metric
    allowed = list(filter(question.allows, question.store.known_hosts()))
    if passed_over:
        allowed = sorted(hosts - passed_over)
    verdicts = {}
    for verdict in question.report(allowed).verdicts:
        own = [each for each in verdict.findings if (each.system, each.metric) == (system, metric)]
        if not own and verdict.host not in hosts:
            continue
        own += [each for each in verdict.findings if each.kind == "silent" and each.lasting]
        judged = timing in verdict.judged_metrics and f"{system} {timing}" not in verdict.unjudged
        reason = verdict.reason or (None if judged or own else "it has too few records")
        verdicts[verdict.host] = replace(verdict, findings=tuple(own), reason=reason)
    return verdicts | {host: Verdict(host, reason="it was not judged") for host in passed_over}


def _by_host(
    question: Question, records: Scope, unit: str, hosts: list[Row], verdicts: dict[str, Verdict]
) -> list[Chart]:
    """The host that was asked about and those that slowed are drawn first, and then the highest."""
    names = list(dict.fromkeys(row["host"] for row in hosts))
    slowed = {name for name, verdict in verdicts.items() if verdict.state == "slowed"}
    names.sort(key=lambda name: (name != question.text("host"), name not in slowed))
    step, shown = records.step(_STEPS), names[:_MAX_LINES]
    curves = records.where(is_("host", *shown)).curves("host", step=step)
    everyone = records.curves(step=step) if len(names) > 1 else []
    note = f"{len(shown)} of {len(names):,} hosts" if len(names) > len(shown) else ""
    return [
        chart(
            *(f"{statistic} by host", question.period, unit),
            [
                line(each.labels["host"] or "", each.time, getattr(each, statistic))
                for each in curves
            ]
            + [
                line("all hosts", each.time, getattr(each, statistic), faint=True)
                for each in everyone
            ],
            note=note,
            wide=True,
        )
        for statistic in ("p50", "p95")
    ]


def _split(
    question: Question, records: Scope, unit: str, text: str, known: list[Row] | None
) -> dict[str, Any]:
    """The metric for each value of one parameter. `known` has those rows, if they are at hand."""
    by, *others = parse_by(text) or ("unit",)
    if others or by == "unit":
        raise UsageError("by: name one parameter, such as command")
    key, is_parameter = resolve_name(by)
    # The roll-ups do not keep a parameter such as an id, which has very many values.
    rows = known or (records.rollup if key in HOLDING or not is_parameter else records.summary)(by)
    largest = nlargest(_MAX_VALUES + 1, rows, key=itemgetter("sum"))
    values = [{**row, "value": row[by]} for row in largest[:_MAX_VALUES]]
    drawn = [row["value"] for row in values if row["value"] is not None][:_MAX_LINES]
    curves = records.where(is_(by, *drawn)).curves(by, step=records.step(_STEPS)) if drawn else []
    lines = [line(each.labels[by] or "", each.time, each.p50) for each in curves]
    return {
        "by": by,
        "rows": values if drawn else [],
        "is_cut": len(largest) > _MAX_VALUES,
        "chart": chart(f"p50 by {by}", question.period, unit, lines, wide=True),
        "meant": None if drawn else closest(by, [*HOLDING, "subsystem", "version"]),
    }


def _why_empty(question: Question, period: Scope, name: str) -> dict[str, Any]:
    """The filter is to blame, or else the period, or else the name."""
    ever = Scope(question.store, EPOCH, question.now + _DAY).where(is_("metric", name))
    days = [int(curve.time[-1]) for curve in ever.curves(step=_DAY)]
    if days:
        last = datetime.fromtimestamp(max(days), UTC)
        link = question.between(last, last + _DAY) if last + _DAY <= period.since else None
        reasons = why_nothing(question, period.where(is_("metric", name)), "record of this metric")
        return {"answer": Answer("plain", reasons), "last_day": link, "meant": None}
    recent = replace(period, since=min(period.since, question.now - 7 * _DAY)).rounded()
    stored = {row["metric"] for row in recent.rollup("metric")}
    meant = closest(name, stored) or closest(name, {row.name for row in CATALOGUE})
    reasons = [f"The store has no metric called {name[:80]}, in any period."]
    return {"answer": Answer("plain", reasons), "last_day": None, "meant": meant != name and meant}
