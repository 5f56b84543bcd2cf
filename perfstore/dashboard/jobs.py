"""The jobs page: how did jobs fare, and which are stuck?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from perflog.internal.query.algebra import is_
from perflog.internal.query.filter import Or, comparisons
from perflog.internal.query.printer import typed
from perflog.internal.query.slips import closest, period_slips
from perflog.internal.query.summary import Row
from perflog.internal.records.endings import FINISH_STATES
from perflog.internal.words import duration, sentence
from perfstore.dashboard.charts import STEPS, Chart, chart, line
from perfstore.dashboard.question import Question, instant
from perfstore.findings import Finding, Incident
from perfstore.findings.diagnosis import case_of
from perfstore.jobs import fields, standouts
from perfstore.jobs.alive import longest
from perfstore.jobs.fields import Order
from perfstore.jobs.listing import JobListing
from perfstore.jobs.samples import UNFINISHED
from perfstore.jobs.table import JobTable
from perfstore.query.scope import Scope

#: The fields of a job in a page's list. Its storage hosts would take another read.
LISTED = tuple(name for name in fields.FIELDS if name not in fields.LISTS)

_JOBS_ON_A_PAGE = 50
_JOBS_OF_A_HOST = 15
#: With more jobs than this and no filter, a host's page has the longest, and counts no outcomes.
_MAX_COUNTED_ON_A_HOST = 2000
_MAX_ROWS = 10
#: A page shows only the end of a period that is both longer and fuller than these.
_LONG_PERIOD, _MANY_JOBS = timedelta(days=10), 20_000
#: The kinds of finding about jobs that need not name an example.
_WAITING = ("standstill", "stuck")
#: The colour of each line, as dashboard.css numbers them.
_TONES = {"arrived": 0, "completed": 3, "failed": 2, "cancelled": 1, "finished": 4}


def page(question: Question) -> dict[str, Any]:
    host = question.text("host").lower().removesuffix(".") or None
    known = [row["host"] for row in question.store.hosts()]
    sort = fields.parse_sort(question.text("sort"))
    listing, period = listed(question, host)
    jobs, unfinished = listing.jobs, listing.unfinished
    skip = question.skip(len(jobs))
    incidents = _incidents(question, host, jobs)
    findings = [finding for each in incidents for finding in each.findings]
    hosts = [] if host else jobs.counts(("host",))
    slips = period_slips(period.since, period.until, question.zone) or listing.slips()
    return {
        "host": host,
        "is_unknown": bool(host and host not in known and not listing.found.jobs),
        "meant": closest(host, known) if host and host not in known else None,
        "totals": totals(jobs),
        "incidents": incidents,
        "all_jobs": len(listing.found.jobs),
        "remarks": [sentence(each) for each in (*slips, *listing.gaps())],
        "cut_at": period.since if period.since > question.period.since else None,
        "narrowed": partial(narrowed, question, host, period),
        "charts": list(_charts(listing, period)),
        "outcomes": _outcomes(jobs),
        "nodes": standouts.nodes(jobs, findings, _MAX_ROWS),
        "storage": standouts.storage_hosts(jobs, findings, _MAX_ROWS),
        "hosts": hosts[:_MAX_ROWS] if len(hosts) > 1 else [],
        "all_hosts": len(hosts),
        "states": list(_states(unfinished)),
        "waiting": _waiting(listing),
        "oldest": first(unfinished, [Order("instate", True)], _MAX_ROWS),
        "coverage": list(map(sentence, listing.coverage())),
        "rows": first(jobs, sort, _JOBS_ON_A_PAGE, skip),
        "sort": sort[0] if sort else None,
        "skip": skip,
        "page_size": _JOBS_ON_A_PAGE,
    }


def listed(question: Question, host: str | None) -> tuple[JobListing, Scope]:
    """The jobs that a page's filter selects, and the period that they are from."""
    period = question.period
    if period.until - period.since > _LONG_PERIOD and _ended(period, host) > _MANY_JOBS:
        end = min(period.until, question.now)
        period = replace(period, since=max(period.since, end - _LONG_PERIOD))
    until = None if question.ends_now and period.since < question.now else period.until
    listing = JobListing.of(
        question.store, period.since, until, host, question.where, question.zone
    )
    return listing, period


def of_a_host(question: Question, host: str) -> dict[str, Any] | None:
    """The host page's list, or `None` if it is empty or the filter is not about jobs."""
    where = question.where and fields.of_jobs(question.where, question.zone)
    if where and any(each.name not in fields.FIELDS for each in comparisons(where)):
        return None
    order = [Order("seconds", True)]
    if not where and (ended := _ended(question.period, host)) > _MAX_COUNTED_ON_A_HOST:
        jobs = longest(question.period, host, _JOBS_OF_A_HOST)
        return {"rows": first(jobs, order, _JOBS_OF_A_HOST), "totals": None, "count": ended}
    listing, period = listed(question, host)
    if not listing.jobs:
        return None
    return {
        "rows": first(listing.jobs, order, _JOBS_OF_A_HOST),
        "totals": totals(listing.jobs),
        "count": len(listing.jobs),
        "narrowed": partial(narrowed, question, host, period),
        "cut_at": period.since if period.since > question.period.since else listing.found.cut,
    }


def _ended(period: Scope, host: str | None) -> int:
    """About how many jobs ended, from the roll-ups."""
    own = period.rounded().on([host] if host else None)
    return sum(row["count"] for row in own.where(is_("metric", "jobturnaround")).rollup())


def totals(jobs: JobTable) -> Row:
    """The `COUNTS` of all the jobs, and how many ended in some `other` way that is not known."""
    (row,) = jobs.counts(()) or [dict.fromkeys(fields.COUNTS, 0)]
    return row | {"other": 2 * row["count"] - sum(row.values())}


def first(jobs: JobTable, orders: Sequence[Order], most: int, skip: int = 0) -> list[Row]:
    return list(jobs.sorted(orders, slice(skip, skip + most)).rows(LISTED))


def narrowed(
    question: Question, host: str | None, period: Scope, *terms: str, **values: str | None
) -> str:
    """A link to those of the page's jobs that also meet `terms` and have these `values`."""
    host = values.pop("on", host)
    own = [
        f"({question.text('where')})" if isinstance(question.where, Or) else question.text("where")
    ]
    own += [*terms, *(typed(name, value) for name, value in values.items())]
    where = " and ".join(filter(None, own))
    # A count from the end of a long period must not lead to the jobs of all of it.
    since = {"since": instant(period.since)} if period.since > question.period.since else {}
    return question.link("/jobs", host=host, where=where, **since) + "#list"


def _incidents(question: Question, host: str | None, jobs: JobTable) -> list[Incident]:
    """The period's incidents that were found in these hosts' jobs, or that cost jobs something."""
    if not jobs:
        return []
    hosts = (
        sorted(jobs.values("host")) if host or question.where else question.store.names_of_hosts()
    )

    def bears_on_jobs(finding: Finding) -> bool:
        case = case_of(finding)
        return bool(finding.example or finding.kind in _WAITING or (case and case.cost))

    found = question.report(hosts, is_whole=True).incidents
    return [x for x in found if x.severity != "notice" and any(map(bears_on_jobs, x.findings))]


def _outcomes(jobs: JobTable) -> list[Row]:
    """How jobs ended, failures first, with the `fields` that select those jobs."""
    failed = jobs.take(jobs.text("finishstate") == "failed")
    return [
        {"reason": None, "exitcode": None, **row, "fields": {name: row[name] for name in by}}
        for some, by in ((failed, ("state", "reason", "exitcode")), (jobs, ("state",)))
        for row in some.counts(by)
        if some is failed or not (row["failed"] or row["unfinished"])
    ]


def _states(unfinished: JobTable) -> Iterator[Row]:
    for state in UNFINISHED:
        ages = unfinished.numbers["instate"][unfinished.text("state") == state]
        if len(ages):
            yield {"state": state, "count": len(ages), "oldest": float(ages.max())}


def _waiting(listing: JobListing) -> list[tuple[str, str, int]]:
    """The commonest reasons for which batch jobs wait, each with its host and its jobs."""
    reasons = [
        (host, reason, jobs)
        for host, sample in listing.found.samples.items()
        for reason, jobs in sample.waiting.items()
    ]
    return sorted(reasons, key=lambda each: -each[2])[:_MAX_ROWS]


def _charts(listing: JobListing, period: Scope) -> Iterator[Chart]:
    """Jobs in and out, and how long they took, in steps that grow as the jobs get fewer."""
    jobs = listing.jobs
    step = int(period.step(min(STEPS, max(24, len(jobs) // 10))).total_seconds())
    # Where the records end, the lines end. A count of 0 there would not be a measured one.
    reached = max(listing.found.reached.values(), default=period.until) + timedelta(seconds=1)
    since, until = period.since.timestamp(), min(period.until, reached).timestamp()
    times = np.arange(since // step * step, until, step)

    def steps(name: str) -> tuple[Any, Any]:
        """Which jobs have this time within the period, and in which step each of those has it."""
        seconds = jobs.numbers[name] / 1e6
        within = (seconds >= since) & (seconds < until)
        return within, ((seconds[within] - times[0]) // step).astype(int)

    has_ended, ended = steps("end")
    states = jobs.text("state")[has_ended]
    flows = {"arrived": steps("start")[1]}
    flows |= {state: ended[states == state] for state in (*FINISH_STATES, "finished")}
    lines = [
        line(name, times, np.bincount(own, minlength=len(times)), tone=_TONES[name])
        for name, own in flows.items()
        if len(own)
    ]
    if lines:
        yield chart("Jobs in and out", period, "count", lines, note=f"for each {duration(step)}")
    if len(ended):
        took = jobs.numbers["seconds"][has_ended]
        took, sizes = took[np.lexsort((took, ended))], np.bincount(ended)
        used = np.flatnonzero(sizes)
        below = (np.cumsum(sizes) - sizes)[used]
        lines = [
            line(name, times[used], took[below + ((sizes[used] - 1) * share).round().astype(int)])
            for name, share in (("p50", 0.5), ("p95", 0.95))
        ]
        yield chart("How long jobs took", period, "s", lines, note="by when they ended", wide=True)
