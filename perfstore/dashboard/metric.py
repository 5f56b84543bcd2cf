"""The metric page: is it us or everyone?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from operator import itemgetter
from typing import Any
from zlib import crc32

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import EVERYTHING, is_
from perflog.internal.query.filter import comparisons, resolve_name
from perflog.internal.query.slips import closest
from perflog.internal.query.summary import Row, parse_by
from perflog.internal.records.metrics import CATALOGUE, Metric, find_metric, meaning_of
from perflog.internal.times import EPOCH
from perflog.internal.words import capitalised, sentence
from perfstore.dashboard.answers import Headline
from perfstore.dashboard.charts import STEPS, Chart, chart, line, mark
from perfstore.dashboard.empty import why_nothing
from perfstore.dashboard.metric_answer import Facts, of_metric
from perfstore.dashboard.question import Question
from perfstore.dashboard.releases import drawn_effects
from perfstore.findings import Verdict
from perfstore.query.comparison import NOT_COMPARED, against_the_median, lately
from perfstore.query.releases.sentences import doubts
from perfstore.query.releases.shifts import is_compared
from perfstore.query.scope import PARTIAL, Scope
from perfstore.rollups import HOLDING
from perfstore.rollups.kinds import LOCAL

#: More lines than this cannot be told apart. The table has every host.
_MAX_LINES = 7
#: Several lines in one chart are easier to follow with fewer points.
_STEPS = STEPS // 2
_MAX_KINDS = 8
#: Of a larger fleet, only so many hosts' figures are read, unless the reader asks for all.
_MAX_READ_AT_ONCE = 120
#: A filter that keeps a part of a timing has each host judged anew, which takes a moment.
_MAX_JUDGED_AT_ONCE = 12
_MAX_VALUES = 30
_DAY = timedelta(days=1)
#: The roll-ups keep these parameters for all hosts together, so they cost the same in any fleet.
_SHARED = [key for key in HOLDING if key not in LOCAL]


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a metric's name")
    period = question.period.rounded()
    # A finding's link names the part that it is about, as in `command=squeue`.
    part = {key: question.text(key) for key in HOLDING if question.text(key)}
    records = period.where(is_("metric", name), question.where, *map(is_, part, part.values()))
    series = records.rollup("system", *_SHARED)
    kinds = _kinds(series)
    whole = question.here(**dict.fromkeys(part)) if part else None
    if not kinds:
        about = _about(find_metric(name), name, part)
        return {**about, "whole": whole, "kind": None, **_why_empty(question, period, name, part)}
    asked = (question.text("system"), question.text("unit"))
    system, unit = max(kinds, key=lambda kind: (kind == asked, kind[0] == asked[0]))
    metric = meaning_of(system, name, unit)
    records = records.where(is_("system", system), is_("unit", unit))

    fleet = list(filter(question.allows, question.store.names_of_hosts()))
    is_dear = _is_judged_anew(question) and question.text("hosts") != "all"
    verdicts = {} if is_dear else _verdicts(question, fleet, system, metric, part)
    sample = _sample(question, fleet, verdicts)
    if not (figures := records.on(sample).rollup("host")):
        sample, figures = None, records.rollup("host")
    hosts = against_the_median(figures)
    names = [row["host"] for row in hosts]
    passed_over = set(names[_MAX_JUDGED_AT_ONCE:] if is_dear else ()) - {question.text("host")}
    if is_dear:
        judged = sorted(set(names) - passed_over) if passed_over or sample else fleet
        if verdicts := _verdicts(question, judged, system, metric, part):
            verdicts |= {host: Verdict(host, reason="it was not judged") for host in passed_over}
    verdicts = _of_those_that_have_it(verdicts, names, sample)

    effects, untold = NOT_COMPARED
    if is_compared(metric, part):
        effects, untold = question.store.releases(lately(records.on(sample)))
    facts = Facts(metric, metric.title(part), hosts, list(verdicts.values()), effects)
    series = [row for row in series if (row["system"], row["unit"]) == (system, unit)]
    if not metric.plain or LOCAL.intersection(metric.parameters):
        series = records.on(sample).rollup(*HOLDING)
    parameters = [key for key in HOLDING if len({row.get(key) for row in series}) > 1]
    by = question.text("by") or next(iter(parameters), None)
    known = series if parameters == [by] else None
    return {
        **_about(metric, name, part),
        "whole": whole,
        "kind": (system, unit),
        "kinds": kinds[:_MAX_KINDS],
        "answer": of_metric(facts, question.text("host"), question.period.until, question.zone),
        "focus": next(
            (each.findings[0].onset for each in verdicts.values() if each.findings), None
        ),
        "effects": drawn_effects(question, effects),
        "untold": [sentence(doubt) for doubt in doubts(untold)[:_MAX_KINDS]],
        "hosts": hosts,
        "present": question.last_versions(names),
        "verdicts": verdicts,
        "unread": len(fleet) - len(sample or fleet),
        "passed_over": len(passed_over) if verdicts else 0,
        "charts": _by_host(question, records, unit, names, verdicts),
        "parameters": parameters,
        "split": _split(question, records.on(sample), unit, by, known) if by else None,
    }


def _about(metric: Metric | None, name: str, part: Mapping[str, str]) -> dict[str, Any]:
    title = capitalised(metric.title(part)) if metric and metric.name == name else name
    return {"name": name, "title": title, "meaning": metric and metric.meaning}


def _kinds(series: list[Row]) -> list[tuple[str, str]]:
    """Each system and unit that has this metric's name, the one with most records first."""
    counts: Counter[tuple[str, str]] = Counter()
    for row in series:
        counts[row["system"], row["unit"]] += row["count"]
    return [kind for kind, _ in counts.most_common()]


def _is_judged_anew(question: Question) -> bool:
    """Whether the filter keeps a part of a timing, of which the store has no findings ready."""
    tested = {term.name for term in comparisons(question.where or EVERYTHING)}
    return not tested <= {"host", "system", "metric", *PARTIAL}


def _verdicts(
    question: Question, hosts: list[str], system: str, metric: Metric, part: Mapping[str, str]
) -> dict[str, Verdict]:
    """The verdicts with only the findings that are about this part of the metric, or silence."""
    if metric.role != "failure" and not metric.is_judged(part):
        return {}
    # Failed transfers are held against those that completed.
    timing = "transfertime" if metric.role == "failure" else metric.name
    verdicts = {}
    for verdict in question.report(hosts).verdicts:
        own = [
            each
            for each in verdict.findings
            if (each.system, each.metric) == (system, metric.name)
            if all(each.params.get(key, text) == text for key, text in part.items())
        ]
        own += [each for each in verdict.findings if each.kind == "silent" and each.lasting]
        judged = timing in verdict.judged_metrics and f"{system} {timing}" not in verdict.unjudged
        reason = verdict.reason or (None if judged or own else "it has too few records")
        verdicts[verdict.host] = Verdict(verdict.host, tuple(own), reason, judged=int(judged))
    return verdicts


def _sample(
    question: Question, fleet: Sequence[str], verdicts: Mapping[str, Verdict]
) -> list[str] | None:
    """The hosts whose figures are read, or `None` for all.

    The reader's own comes first, then those with a finding, then those known to have the timing.
    Among equals a hash of the name decides, so that no country or site fills the sample.
    """
    if len(fleet) <= _MAX_READ_AT_ONCE or question.text("hosts") == "all":
        return None
    ours = question.text("host")

    def rank(host: str) -> tuple[bool, bool, int, int]:
        verdict = verdicts.get(host) or Verdict(host)
        return host == ours, verdict.state == "slowed", verdict.judged, crc32(host.encode())

    return nlargest(_MAX_READ_AT_ONCE, fleet, key=rank)


def _of_those_that_have_it(
    verdicts: Mapping[str, Verdict], found: Collection[str], sample: Collection[str] | None
) -> dict[str, Verdict]:
    """A host with no records in the period still counts if the timing has stopped on it."""
    found, read = set(found), set(sample or verdicts)
    return {
        host: verdict
        for host, verdict in verdicts.items()
        if host in found or verdict.state == "slowed" or (verdict.judged and host not in read)
    }


def _by_host(
    question: Question, records: Scope, unit: str, highest: list[str], verdicts: dict[str, Verdict]
) -> list[Chart]:
    """The host that was asked about and those that slowed are drawn first, and then the highest."""
    ours = question.text("host")
    slowed = {name for name, verdict in verdicts.items() if verdict.state == "slowed"}
    names = sorted(highest, key=lambda name: (name != ours, name not in slowed))
    step, shown = records.step(_STEPS), names[:_MAX_LINES]
    curves = records.on(shown).curves("host", step=step)
    everyone = records.curves(step=step) if len(names) > 1 else []
    note = f"{len(shown)} of {len(names):,} hosts" if len(names) > len(shown) else ""
    upgrades = question.store.versions([ours]).get(ours, [])[1:]
    marks = [mark(each.since, f"{ours.partition('.')[0]}: {each.name}") for each in upgrades]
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
            marks=marks,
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


def _why_empty(
    question: Question, period: Scope, name: str, part: Mapping[str, str]
) -> dict[str, Any]:
    """The part or the filter is to blame, or else the period, or else the name."""
    if part and period.where(is_("metric", name), question.where).rollup():
        named = " and ".join(f"the {key} {text[:80]}" for key, text in part.items())
        reasons = [f"No record of this metric has {named} in this period."]
        return {"answer": Headline("plain", reasons), "last_day": None, "meant": None}
    ever = Scope(question.store, EPOCH, question.now + _DAY).where(is_("metric", name))
    days = [int(curve.time[-1]) for curve in ever.curves(step=_DAY)]
    if days:
        last = datetime.fromtimestamp(max(days), UTC)
        link = question.between(last, last + _DAY) if last + _DAY <= period.since else None
        reasons = why_nothing(question, period.where(is_("metric", name)), "record of this metric")
        return {"answer": Headline("plain", reasons), "last_day": link, "meant": None}
    recent = replace(period, since=min(period.since, question.now - 7 * _DAY)).rounded()
    stored = {row["metric"] for row in recent.rollup("metric")}
    meant = closest(name, stored) or closest(name, {row.name for row in CATALOGUE})
    reasons = [f"The store has no metric called {name[:80]}, in any period."]
    return {
        "answer": Headline("plain", reasons),
        "last_day": None,
        "meant": meant != name and meant,
    }
