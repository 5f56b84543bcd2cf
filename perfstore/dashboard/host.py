"""The host page: what happened?"""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from heapq import nlargest
from operator import itemgetter
from typing import Any

from perflog.internal.query.algebra import is_
from perflog.internal.query.slips import closest
from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import meaning_of
from perflog.internal.records.record import parse_time
from perflog.internal.words import plural
from perfstore.dashboard import evidence, jobs, standing, workload
from perfstore.dashboard.answers import Headline, heading, of_host
from perfstore.dashboard.charts import STEPS, Chart, chart, mark, percentiles
from perfstore.dashboard.empty import why_nothing
from perfstore.dashboard.evidence import Mark
from perfstore.dashboard.question import Question
from perfstore.findings import Incident
from perfstore.query.scope import TIMINGS, WORK
from perfstore.rollups import Curve

_MAX_CHARTED = 3
#: An incident would be lost in a chart that went on for longer than this on each side of it.
_MAX_MARGIN = timedelta(days=7)
_MAX_CHARTS = 12
_MAX_TIMINGS = 100
_SLOWEST = 10
_MAX_UPGRADES = 10


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a host's name").lower().removesuffix(".")
    period = question.period.rounded().on([name])
    facts = question.store.known_hosts(name).get(name)
    if not facts:
        return {"name": name, "facts": None, "meant": closest(name, question.store.known_hosts())}
    (verdict,) = standing.report(question, host=name).verdicts
    places = standing.by_place(verdict.incidents)
    alerting = places["critical"] + places["warning"]
    charted = (alerting or places["over"])[:_MAX_CHARTED]
    history = question.store.versions([name]).get(name, [])
    upgrades = [mark(each.since, each.name) for each in history[1:][-_MAX_UPGRADES:]]
    work = period.where(WORK, question.where)
    totals = work.rollup("system", "metric")
    timings = nlargest(_MAX_TIMINGS + 1, totals, key=itemgetter("sum"))
    # One read serves the charts, and shows in which steps the slowest records lie.
    wanted = [*timings[:_MAX_CHARTS], *nlargest(_SLOWEST, totals, key=itemgetter("max"))]
    step, names = work.step(STEPS), is_("metric", *{row["metric"] for row in wanted})
    curves = work.where(names).curves("system", "metric", step=step) if wanted else []
    stages, its_jobs = workload.stages(period.where(question.where)), jobs.of_a_host(question, name)
    matching = its_jobs["count"] if its_jobs else 0
    last = facts["last_record"] and parse_time(facts["last_record"])
    answer = of_host(verdict, question.zone)
    if question.where and not (
        timings if matching else period.where(TIMINGS, question.where).rollup()
    ):
        only_jobs = [
            f"The filter matches {plural(matching, 'job')}, and none of ARC's own timings."
        ]
        reasons = only_jobs if matching else why_nothing(question, period.where(TIMINGS), "timing")
        kept = answer if alerting else Headline("plain", [])
        answer = Headline(kept.tone, [*kept.sentences, *reasons])
    return {
        "name": name,
        "facts": facts,
        "version": question.last_versions([name]).get(name),
        "verdict": verdict,
        "answer": answer,
        "last_day": last + timedelta(seconds=1) if last and last < period.since else None,
        "places": places,
        "alerting": alerting,
        "charted": [_charted(question, incident, upgrades) for incident in charted],
        "focus": charted[0].onset if charted else None,
        "is_sampled": bool(charted and period.where(is_("metric", "loadavg", "cpuusage")).rollup()),
        "jobs": its_jobs,
        "stages": stages,
        "has_stages": bool(stages or (question.where and workload.stages(period))),
        "timing_charts": _charts(question, name, curves, timings[:_MAX_CHARTS], upgrades),
        "timings": timings[:_MAX_TIMINGS],
        "more_timings": len(timings) > _MAX_TIMINGS,
        "load": workload.charts(period, question.period),
        "slowest": work.slowest_among(_SLOWEST, curves, step),
    }


def _charted(question: Question, incident: Incident, upgrades: list[Mark]) -> dict[str, Any]:
    """The charts of its head and its leads. Its own page has the rest."""
    wide = evidence.with_onset(question.period, incident)
    until = min(wide.until, (incident.ended or wide.until) + _MAX_MARGIN)
    period = replace(wide, since=max(wide.since, incident.onset - _MAX_MARGIN), until=until)
    return {
        "incident": incident,
        "charts": evidence.charts(question, incident.findings[:1], period, upgrades),
        "is_widened": wide != question.period,
    }


def _charts(
    question: Question, host: str, curves: list[Curve], timings: list[Row], upgrades: list[Mark]
) -> list[Chart]:
    by_name = {(each.labels["system"], each.labels["metric"]): each for each in curves}
    return [
        chart(
            heading(meaning_of(system, metric, "s").title({})),
            *(question.period, "s", percentiles(by_name[system, metric])),
            metric=metric,
            system=system,
            note=f"{system[:40]}, {count:,} records",
            link=question.link("/metric", name=metric, system=system, host=host),
            marks=upgrades,
            wide=True,
        )
        for system, metric, count in map(itemgetter("system", "metric", "count"), timings)
        if (system, metric) in by_name
    ]
