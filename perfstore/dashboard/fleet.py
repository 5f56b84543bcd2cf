"""The fleet page: who needs attention?"""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from heapq import nlargest
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record
from perfstore.dashboard import standing
from perfstore.dashboard.answers import Headline, of_fleet
from perfstore.dashboard.empty import why_nothing
from perfstore.dashboard.question import Question
from perfstore.findings import Incident, Verdict
from perfstore.jobs.progress import stalled_jobs
from perfstore.query.scope import TIMINGS, WORK, Scope

#: So many incidents are in view, and the rest are folded away.
_MAX_INCIDENTS = 20
_MAX_SILENT = 5
_MAX_METRICS = 100
_MAX_STALLED, _MAX_STALLED_PER_HOST = 200, 20
_MAX_SPELLS = 8
#: For a period of over twice this length, the table of timings has only this much of its end.
_SUMMED = timedelta(days=45)


def page(question: Question) -> dict[str, Any]:
    known = question.store.known_hosts()
    period = question.period.rounded()
    metrics, summed = _metrics(question, period)
    unmatched = _why_unmatched(question, period) if known and not metrics else []
    allowed = [name for name in known if question.allows(name)]
    report = standing.report(question, allowed)
    verdicts = {verdict.host: verdict for verdict in report.verdicts}
    for name in allowed:
        verdicts.setdefault(name, Verdict(name, reason="none of its lines gave a record"))
    versions = question.last_versions()
    stalled = [
        jobs for host, jobs in stalled_jobs(question.period).items() if question.allows(host)
    ]
    places, answer = standing.by_place(report.incidents), of_fleet(list(verdicts.values()))
    if unmatched and (question.where or not report.findings):
        answer = Headline("plain", unmatched)
    alerting = places["critical"] + places["warning"]
    shown = _in_view(alerting)
    hosts = [
        {
            **known[name],
            **_standing(verdict, question.period),
            "version": versions.get(name),
        }
        for name, verdict in verdicts.items()
    ]
    return {
        "is_empty": not known,
        "answer": answer,
        "hidden_hosts": len(known) - len(allowed),
        "incidents": shown,
        "more": [each for each in alerting if each not in shown],
        "places": places,
        "focus": next((each.onset for each in (*shown, *places["over"])), None),
        "hosts": sorted(hosts, key=lambda row: standing.STATES.index(row["state"])),
        "metrics": nlargest(_MAX_METRICS, metrics, key=itemgetter("sum")),
        "summed_since": summed.since if summed.since > period.since else None,
        "all_metrics": len(metrics),
        "stalled": _longest(stalled),
        "all_stalled": sum(map(len, stalled)),
    }


def _metrics(question: Question, period: Scope) -> tuple[list[Row], Scope]:
    """Each timing's figures, and their period. Of a long one, the end will do if it has any."""
    start = min(period.until, question.now) - _SUMMED
    end = replace(period, since=start).rounded() if period.since < start - _SUMMED else period
    if (rows := end.where(WORK, question.where).rollup("system", "metric")) or end is period:
        return rows, end
    return period.where(WORK, question.where).rollup("system", "metric"), period


def _in_view(incidents: list[Incident]) -> list[Incident]:
    """Many hosts may fall silent at once, and they must not push out the other incidents."""
    silent = [each for each in incidents if each.head.kind == "silent"]
    others = [each for each in incidents if each.head.kind != "silent"]
    room = max(_MAX_SILENT, _MAX_INCIDENTS - len(others))
    return [*nlargest(room, silent, key=attrgetter("onset")), *others][:_MAX_INCIDENTS]


def _standing(verdict: Verdict, period: Scope) -> dict[str, Any]:
    """A host's cells in the table. Notices are only counted."""
    incidents = verdict.incidents
    told = [each for each in incidents if each.severity != "notice"]
    state = standing.state_of(verdict)
    return {
        "state": state,
        "reason": verdict.reason,
        "incidents": [each for each in told if not each.ended or state == "over"],
        "notices": len(incidents) - len(told),
        "spells": [_spell(each, period) for each in told[:_MAX_SPELLS]],
    }


def _why_unmatched(question: Question, period: Scope) -> list[str]:
    """Nothing, if the filter matches timings that the table leaves out, such as jobs' stages."""
    if question.where and period.where(TIMINGS, question.where).rollup():
        return []
    return why_nothing(question, period.where(TIMINGS), "timing")


def _spell(incident: Incident, period: Scope) -> dict[str, Any]:
    """When an incident was in force, in per cent of the period."""
    start, end = (
        100 * min(max((time - period.since) / (period.until - period.since), 0), 1)
        for time in (incident.onset, incident.ended or period.until)
    )
    place = standing.place_of(incident)
    return {"place": place, "left": round(start, 1), "width": round(end - start, 1)}


def _longest(stalled: list[list[Record]]) -> list[Record]:
    """The longest stalls, with a limit for each host so that no one host fills the list."""
    still = attrgetter("value")
    shares = (nlargest(_MAX_STALLED_PER_HOST, jobs, key=still) for jobs in stalled)
    return nlargest(_MAX_STALLED, chain.from_iterable(shares), key=still)
