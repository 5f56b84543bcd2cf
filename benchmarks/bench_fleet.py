"""Pages and queries over a week of 100 hosts, against the last release, in the store's CPU time."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.fleet.files import host_name
from benchmarks.fleet.stores import (
    Fleet,
    History,
    MeasuredStore,
    remembered,
    scaled,
    upgraded,
    uploaded,
)
from benchmarks.fleet.work import PAGES, WEEK, job_id, one_page_cpu, page_cpu
from benchmarks.harness import RELEASE, Result, delivered, released_tree

TENTH = Fleet(scaled(10), days=7, rate=0.5, hours=8)


def run(scratch: Path) -> Iterator[Result]:
    tree = released_tree(scratch)
    released = uploaded(WEEK, scratch, tree)
    theirs = remembered(
        released.data.with_name("costs.json"), lambda: _measure(released, scratch, tree)
    )
    week = upgraded(released, scratch)
    ours = _measure(week, scratch, None)
    for count in ("jobs", "transfers"):
        delivered(f"the upgraded store's {count}", ours[count], theirs[count])

    def row(work: str, cost: str, target: float | None = None) -> Result:
        return Result(work, RELEASE, ours[cost], theirs[cost], "s", target)

    for name in PAGES:
        yield row(f"The {name} page over 7 days", name, 30)
    work = "The fleet page over 7 days that ended two hours ago, asked for the first time"
    yield Result(work, RELEASE, ours["past"], theirs["fleet"], "s")
    yield row("`dtrthroughput` by host, one hour", "throughput", 30)
    yield row("A job's page", "job", 20)
    small = upgraded(uploaded(TENTH, scratch, tree), scratch)
    with MeasuredStore(small.data, scratch, now=small.end) as store:
        store.settle()
        tenth = _job_page(store, TENTH, small)
    yield Result("A job's page", "a store a tenth the size", ours["job"], tenth, "s", 1 / 1.5)
    sizes = (week.size() / week.records, released.size() / released.records)
    yield Result("Disk, archive and index", RELEASE, *sizes, "B a record", 1 / 1.15)
    size = f"{week.records / 1e6:.0f}M records"
    yield row(f"Starting on {size}", "start")
    yield Result(f"Upgrading a store of {size}", "taking them in", week.cpu, released.cpu, "s")


def _measure(week: History, scratch: Path, tree: Path | None) -> dict[str, Any]:
    """The CPU seconds of each piece of work, and the counts on which both releases must agree."""
    with MeasuredStore(week.data, scratch, tree=tree, now=None if tree else week.end) as store:
        found = {"start": store.settle()}
        delivered("a store", sum(row["records"] for row in store.query("hosts")), week.records)
        jobs = store.query("summary", where="metric = jobturnaround", **week.period(7))
        found["jobs"] = sum(row["count"] for row in jobs)
        found |= {name: page_cpu(store, name, week, days=7) for name in PAGES}
        asked = {"where": "metric = dtrthroughput", "by": "host"}
        hours = [store.rows("/v1/summary", **asked, **week.period(1 / 24, n)) for n in range(3)]
        found["throughput"] = statistics.median(cpu for cpu, _ in hours)
        found["transfers"] = sum(row["count"] for _, rows in hours for row in rows)
        found["job"] = _job_page(store, WEEK, week)
        if not tree:  # Findings are kept ready only for the present.
            found["past"] = one_page_cpu(store, "fleet", week.period(7, hours_earlier=2))
    return found


def _job_page(store: MeasuredStore, fleet: Fleet, history: History) -> float:
    """The median over five jobs of the biggest host, each from another day."""
    costs = []
    for day in range(1, 6):
        job = job_id(fleet, history, day)
        cpu, page = store.get("/job", id=job)
        delivered("a job's page", host_name(0) in page and "SUBMIT-INLRMS" in page, True)
        costs.append(cpu)
    return statistics.median(costs)
