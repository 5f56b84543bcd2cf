"""Pages and queries over a week of 100 hosts, in the store's CPU time."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.files import host_name
from benchmarks.fleet.stores import Fleet, History, MeasuredStore, scaled, uploaded
from benchmarks.fleet.work import PAGES, WEEK, job_id, one_page_cpu, page_cpu
from benchmarks.harness import Result, budgeted, delivered

TENTH = Fleet(scaled(10), days=7, rate=0.5, hours=8)
PAGE_SECONDS = 0.2


def run(scratch: Path) -> Iterator[Result]:
    week, small = uploaded(WEEK, scratch), uploaded(TENTH, scratch)
    with MeasuredStore(week.data, scratch, now=week.end) as store:
        yield budgeted(f"Starting on {week.records / 1e6:.0f}M records", store.settle(), 30, "s")
        delivered("the store", sum(row["records"] for row in store.query("hosts")), week.records)
        for name in PAGES:
            cpu = page_cpu(store, name, week, days=7)
            yield budgeted(f"The {name} page over 7 days", cpu, PAGE_SECONDS, "s")
        past = one_page_cpu(store, "fleet", week.period(7, hours_earlier=2))
        work = "The fleet page over 7 days that ended two hours ago, asked for the first time"
        yield budgeted(work, past, PAGE_SECONDS, "s")
        asked = {"where": "metric = dtrthroughput", "by": "host"}
        hours = [store.rows("/v1/summary", **asked, **week.period(1 / 24, n)) for n in range(3)]
        delivered("`dtrthroughput`", all(rows for _, rows in hours), True)
        cpu = statistics.median(cpu for cpu, _ in hours)
        yield budgeted("`dtrthroughput` by host, one hour", cpu, PAGE_SECONDS, "s")
        job = _job_page(store, WEEK, week)
        yield budgeted("A job's page", job, PAGE_SECONDS, "s")
    with MeasuredStore(small.data, scratch, now=small.end) as store:
        store.settle()
        tenth = _job_page(store, TENTH, small)
    yield Result("A job's page", "a store a tenth the size", job, tenth, "s", 1 / 1.5)
    yield budgeted("Disk, archive and index", week.size() / week.records, 35, "B a record")


def _job_page(store: MeasuredStore, fleet: Fleet, history: History) -> float:
    """The median over five jobs of the biggest host, each from another day."""
    costs = []
    for day in range(1, 6):
        job = job_id(fleet, history, day)
        cpu, page = store.get("/job", id=job)
        delivered("a job's page", host_name(0) in page and "SUBMIT-INLRMS" in page, True)
        costs.append(cpu)
    return statistics.median(costs)
