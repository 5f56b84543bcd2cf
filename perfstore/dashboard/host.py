"""The host page: what happened?"""

from __future__ import annotations

from datetime import timedelta
from heapq import nlargest
from operator import itemgetter
from typing import Any

from perflog.internal.query.algebra import is_
from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.words import plural
from perfstore.dashboard import evidence, jobs, workload
from perfstore.dashboard.answers import Answer, of_host
from perfstore.dashboard.charts import STEPS, Chart, chart, mark, percentiles
from perfstore.dashboard.empty import closest, why_nothing
from perfstore.dashboard.question import Question
from perfstore.dashboard.versions import versions_at_the_end
from perfstore.query.scope import TIMINGS, WORK, Scope

_MAX_INCIDENTS = 8
_MAX_CHARTS = 12
_MAX_TIMINGS = 100
_SLOWEST = 10
_MAX_UPGRADES = 10


def page(question: Question) -> dict[str, Any]:
    name = question.required("name", "a host's name").lower().removesuffix(".")
    period = question.period.rounded().where(is_("host", name))
    known = question.store.known_hosts()
    if name not in known:
        return {"name": name, "facts": None, "meant": closest(name, known)}
    (verdict,) = question.report(host=name).verdicts
    history = question.store.versions([name]).get(name, [])
    upgrades = [mark(each.since, each.name) for each in history[1:][-_MAX_UPGRADES:]]
    work = period.where(WORK, question.where)
    timings = nlargest(_MAX_TIMINGS + 1, work.rollup("system", "metric"), key=itemgetter("sum"))
    stages, its_jobs = workload.stages(period.where(question.where)), jobs.of_a_host(question, name)
    matching = its_jobs["count"] if its_jobs else 0
    last = known[name]["last_record"] and parse_time(known[name]["last_record"])
    answer = of_host(verdict, question.zone)
    if question.where and not (
        timings if matching else period.where(TIMINGS, question.where).rollup()
    ):
        only_jobs = [
            f"The filter matches {plural(matching, 'job')}, and none of ARC's own timings."
        ]
        reasons = only_jobs if matching else why_nothing(question, period.where(TIMINGS), "timing")
        silence = answer.sentences[:1] if verdict.state == "silent" else []
        answer = Answer("bad" if silence else "plain", [*silence, *reasons])
    return {
        "name": name,
        "facts": known[name],
        "version": versions_at_the_end(question, [name]).get(name),
        "verdict": verdict,
        "answer": answer,
        "last_day": last + timedelta(seconds=1) if last and last < period.since else None,
        "incidents": [
            evidence.shown(question, incident, upgrades)
            for incident in verdict.incidents[:_MAX_INCIDENTS]
        ],
        "is_sampled": bool(verdict.findings and period.where(is_("system", "sysinfo")).rollup()),
        "jobs": its_jobs,
        "stages": stages,
        "has_stages": bool(stages or (question.where and workload.stages(period))),
        "timing_charts": _charts(question, name, work, timings[:_MAX_CHARTS], upgrades),
        "timings": timings[:_MAX_TIMINGS],
        "more_timings": len(timings) > _MAX_TIMINGS,
        "load": workload.charts(period, question.period),
        "slowest": work.slowest(_SLOWEST) if timings else [],
    }


def _charts(
    question: Question, host: str, work: Scope, timings: list[Row], upgrades: list[dict[str, Any]]
) -> list[Chart]:
    wanted = work.where(is_("metric", *(row["metric"] for row in timings)))
    curves = wanted.curves("system", "metric", step=work.step(STEPS)) if timings else []
    by_name = {(each.labels["system"], each.labels["metric"]): each for each in curves}
    return [
        chart(
            *(metric, question.period, "s", percentiles(by_name[system, metric])),
            note=f"{system[:40]}, {count:,} records",
            link=question.link("/metric", name=metric, system=system, host=host),
            marks=upgrades,
            wide=True,
        )
        for system, metric, count in map(itemgetter("system", "metric", "count"), timings)
        if (system, metric) in by_name
    ]
