"""The job page: how did it end, and where did the time go?"""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import matcher
from perflog.internal.query.printer import typed
from perflog.internal.query.slips import why_empty
from perflog.internal.query.summary import Row
from perflog.internal.records.record import Record, format_time, parse_time
from perflog.internal.words import sentence
from perfstore.dashboard.charts import Chart, chart, line, mark
from perfstore.dashboard.question import Question
from perfstore.jobs import progress
from perfstore.jobs.answer import rows
from perfstore.jobs.search import Job, search
from perfstore.jobs.waterfall import bars
from perfstore.query.scope import Scope

_MAX_RECORDS = 200
_MAX_CHARTS = 24
_MAX_COUNTERS = 1024
_MAX_POINTS = 200


def page(question: Question) -> dict[str, Any]:
    text = question.required("id", "a job's id")
    try:
        where, mistake = question.where, None
    except UsageError as error:  # One that came along from another page must not hide the job.
        where, mistake = None, sentence(str(error))
    found = search(
        question.store, text, question.text("host") or None, question.text("uid") or None
    )
    answers = list(rows(question.store, found.jobs))
    if len(answers) != 1:
        return {"id": text, "job": None, "choices": answers, "is_cut": found.is_cut}
    (job,), (answer,) = found.jobs, answers
    records = list(filter(matcher(where), job.records))
    counters, skip = progress.counters(job), question.skip(len(records))
    return {
        "id": job.id,
        "job": answer,
        "is_cut": found.is_cut,
        "mistake": mistake,
        "on_its_node": answer["node"] and _on_its_node(question, answer),
        "bars": list(bars(answer)),
        "counters": {key: history[-1] for key, history in list(counters.items())[:_MAX_COUNTERS]},
        "charts": _charts(question, job, counters),
        "uncharted": max(0, len(counters) - _MAX_CHARTS),
        "config": progress.last_snapshot(job, "jobconfig")[:_MAX_COUNTERS],
        "environment": progress.last_snapshot(job, "jobenv")[:_MAX_COUNTERS],
        "skip": skip,
        "records": records[skip : skip + _MAX_RECORDS],
        "matching": len(records),
        "all_records": len(job.records),
        "guesses": map(sentence, why_empty(question.fixed_where) if where and not records else ()),
    }


def _on_its_node(question: Question, job: Row) -> str:
    """A link to the other jobs of its node, in the day round its end."""
    end, half = parse_time(job["end"]), timedelta(hours=12)
    since, until = format_time(end - half), format_time(min(end + half, max(end, question.now)))
    where = typed("node", job["node"])
    return question.link("/jobs", host=job["host"], where=where, since=since, until=until)


def _charts(question: Question, job: Job, counters: dict[str, list[Record]]) -> list[Chart]:
    """A chart lasts as long as the job was sampled, so that a stall shows as its empty end."""
    samples = job.named("jobprogress", "jobstall")
    if not counters:
        return []
    margin = max(timedelta(seconds=1), (samples[-1].time - samples[0].time) / 50)
    life = Scope(question.store, samples[0].time - margin, samples[-1].time + margin)
    marks = []
    if (progress.still_for(job) or 0) >= progress.STALLED.total_seconds():
        moved = job.named("jobprogress")[-1].time
        marks.append({**mark(moved, "last progress"), "alarm": True})
    charts = []
    for key, history in list(counters.items())[:_MAX_CHARTS]:
        # Counted from the end, so that the last value is always drawn.
        kept = history[:: -(len(history) // _MAX_POINTS + 1)][::-1]
        times, values = [each.time.timestamp() for each in kept], [each.value for each in kept]
        charts.append(chart(key, life, "count", [line(key, times, values)], marks=marks, own=True))
    return charts
