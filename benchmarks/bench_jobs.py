"""Listing a large site's jobs, against that host's page, in the store's CPU time."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.fleet.files import DAY, host_name
from benchmarks.fleet.jobs import JOBS, NODES, STORAGE_HOSTS, hours, monitored, node_name
from benchmarks.fleet.stores import MeasuredStore
from benchmarks.harness import Result, delivered, interleave

HOST = host_name(0)
END = (int(time.time()) // DAY - 1) * DAY

_WORK = {
    "`jobs` for a day of 30,000 jobs, the first 1,000": ("/v1/jobs", {"host": HOST}),
    "The same, counted by node": ("/v1/jobs", {"host": HOST, "by": "node"}),
    "The jobs page of that day": ("/jobs", {"host": HOST}),
}
_ALL = {"`jobs` for that day, every row": ("/v1/jobs", {"host": HOST, "limit": "100000"})}
_PAGE = "that host's page"


def run(scratch: Path) -> Iterator[Result]:
    with _serving(scratch, hosts=1, days=1) as store:
        yield _series(store)
        small = _costs(store, {**_WORK, **_ALL})
    for work in {**_WORK, **_ALL}:
        yield Result(work, _PAGE, small[work], small[_PAGE], "s", 1 / 3)
    for name, hosts, days in (("days", 1, 10), ("hosts", 10, 1)):
        with _serving(scratch, hosts, days) as store:
            large = _costs(store, _WORK)
        for work in _WORK:
            larger = f"{work}, with ten times the {name}"
            yield Result(larger, "the first store", large[work], small[work], "s", 1 / 1.5)
            yield Result(larger, _PAGE, large[work], large[_PAGE], "s", 1 / 3)
    yield from _fleet_page(scratch)


@contextmanager
def _serving(scratch: Path, hosts: int, days: int) -> Iterator[MeasuredStore]:
    data = Path(os.environ.get("FLEET_CACHE", scratch), f"jobs-{hosts}-hosts-{days}d-to-{END}")
    is_new = not data.exists()
    with MeasuredStore(data, scratch, now=END) as store:
        for files in hours(END, days) if is_new else ():
            store.upload((host_name(number), files) for number in range(hosts))
        store.settle(rounds=is_new)
        yield store


def _costs(store: MeasuredStore, work: dict[str, tuple[str, dict[str, str]]]) -> dict[str, float]:
    _, (states, *_) = store.rows("/v1/jobs", host=HOST, by="host")
    delivered("the list of jobs", states["count"] > 0.99 * JOBS, True)
    delivered("the unfinished jobs", states["unfinished"] > JOBS / 20, True)

    def cost(path: str, params: dict[str, str]) -> float:
        return store.get(path, **params)[0]

    work = {**work, _PAGE: ("/host", {"name": HOST})}
    return interleave({name: partial(cost, *request) for name, request in work.items()}, 3)


def _series(store: MeasuredStore) -> Result:
    """A host past the limit of series would get a warning with each answer."""
    for field, count in (("node", NODES), ("storage", STORAGE_HOSTS)):
        _, rows = store.rows("/v1/jobs", host=HOST, by=field)
        delivered(f"the count by {field}", sum(bool(row[field]) for row in rows), count)
    _, rows = store.rows("/v1/jobs", where=f"node = {node_name(NODES - 1)}")
    delivered("the last node's jobs", len(rows) >= JOBS // NODES - 1, True)
    reply = store.request("GET", "/v1/summary?percentiles=approximate", store.reader)
    delivered("answers with a warning", int("Perflog-Warnings" in reply.headers), 0)
    by = ",".join(("metric", "state", "stage", "finishstate", "direction", "command"))
    _, series = store.rows("/v1/summary", by=by, percentiles="approximate")
    work = "Series of a site with 5,000 nodes and 200 storage hosts"
    return Result(work, "the limit", len(series), 2000, "series", 1)


def _fleet_page(scratch: Path) -> Iterator[Result]:
    with MeasuredStore(scratch / "monitored", scratch, now=END) as store:

        def cost() -> float:
            store.settle()
            return min(store.get("/")[0] for _ in range(15))

        for files in hours(END, 1):
            store.upload((host_name(number), files[1:]) for number in range(10))
        store.settle(rounds=1)
        none = cost()
        store.upload([(HOST, monitored(END, range(5000), stalled=False))])
        work = "The fleet page of 10 hosts, with 5,000 monitored jobs at one"
        yield Result(work, "none", cost(), none, "s", 1 / 1.5)
        store.upload([(HOST, monitored(END, range(5000, 5055), stalled=True))])
        delivered("the fleet page", "50 jobs</a> have stalled" in store.get("/")[1], True)
        yield Result(f"{work}, and 50 stalled", "none", cost(), none, "s", 1 / 1.5)
