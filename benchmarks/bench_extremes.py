"""The store with 1,000 hosts for a day, 10 hosts for a year, and eight readers at once."""

from __future__ import annotations

import shutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.fleet.files import DAY
from benchmarks.fleet.stores import ROUND, Fleet, History, MeasuredStore, scaled, uploaded, visits
from benchmarks.fleet.work import PAGES, WEEK, job_id, page_cpu
from benchmarks.harness import Result, delivered, peak_bytes

WIDE = Fleet(scaled(1000), days=1, rate=0.1)
NARROW = Fleet(scaled(100), days=1, rate=0.1)
LONG = Fleet(scaled(10), days=365, rate=0.02, period=5 * DAY)

MEMORY = 1 << 30
READERS = 8
_BUDGET = ("--memory", f"{MEMORY >> 20}M")


def run(scratch: Path) -> Iterator[Result]:
    yield from _many_hosts(scratch)
    yield from _a_year(scratch)
    yield from _eight_readers(scratch)


def _serving(history: History, scratch: Path) -> MeasuredStore:
    return MeasuredStore(history.data, scratch, *_BUDGET, now=history.end)


def _memory(store: MeasuredStore, work: str) -> Result:
    sizes = (peak_bytes(store.process.pid) / 2**20, MEMORY / 2**20)
    return Result(f"Peak memory, {work}", "`--memory`", *sizes, "MiB", 1)


def _many_hosts(scratch: Path) -> Iterator[Result]:
    """The fleet page has a row for each host, and the metric page reads a sample of them."""
    few, many = uploaded(NARROW, scratch), uploaded(WIDE, scratch)
    with _serving(few, scratch) as small, _serving(many, scratch) as large:
        small.settle(), large.settle()
        for name, growth in (("fleet", 12), ("metric", 3), ("host", 1.5)):
            costs = page_cpu(large, name, many, days=1), page_cpu(small, name, few, days=1)
            work = f"The {name} page over a day of {WIDE.hosts:,} hosts"
            yield Result(work, f"{NARROW.hosts} hosts", *costs, "s", 1 / growth)
        yield _memory(large, f"{WIDE.hosts:,} hosts")


def _a_year(scratch: Path) -> Iterator[Result]:
    """A year has 52 times the records of a week, and its charts have about twice the points."""
    year = uploaded(LONG, scratch)
    with _serving(year, scratch) as store:
        store.settle()
        for name in PAGES:
            costs = (page_cpu(store, name, year, days) for days in (LONG.days, 7))
            work = f"The {name} page over a year of {LONG.hosts} hosts"
            yield Result(work, "a week", *costs, "s", 1 / 2)
        yield _memory(store, "a year")


def _eight_readers(scratch: Path) -> Iterator[Result]:
    """Each reader asks without a pause, while every host uploads an hour's files."""
    week = uploaded(WEEK, scratch)
    data = shutil.copytree(week.data, scratch / "busy")
    paths, done = _requests(week), threading.Event()

    def read(reader: int) -> Counter[int]:
        statuses: Counter[int] = Counter()
        for path in islice(cycle(paths), reader, None):
            with store.connection() as connection:
                connection.request("GET", path)
                reply = connection.getresponse()
                if reply.status != 200:
                    print(f"{path} got {reply.status}: {reply.read(300)!r}", file=sys.stderr)
                while reply.read(1 << 20):
                    pass
            statuses[reply.status] += 1
            if done.is_set():
                break
        return statuses

    # This store has the real clock: under libfaketime, `time.sleep` fails in a cancelled query.
    store = MeasuredStore(data, scratch, *_BUDGET)
    with store, ThreadPoolExecutor(READERS) as pool:
        store.settle()
        readers = [pool.submit(read, reader) for reader in range(READERS)]
        try:
            # `upload` stops the run if a file is refused.
            added = store.upload(visits(WEEK.hosts, week.end, week.end + 3600, ROUND, 1))
        finally:
            done.set()
        statuses = sum((reader.result() for reader in readers), Counter())
        stored = sum(row["records"] for row in store.query("hosts"))
        delivered("the store", stored, week.records + added)
        work = f"Requests of {READERS} readers during uploads, of which none was refused"
        yield Result(
            work, "those answered with 200", statuses.total(), statuses[200], "requests", 1
        )
        yield _memory(store, f"{READERS} readers")


def _requests(week: History) -> list[str]:
    """A request for each reader to begin with: pages, exact summaries and exports."""
    day, hour = week.period(1), week.period(1 / 24)
    asked = [(path, {**params, "since": "7d"}) for path, params, _ in PAGES.values()]
    asked += [
        ("/job", {"id": job_id(WEEK, week, 1)}),
        ("/v1/summary", {"by": "host,metric", **day}),
        ("/v1/summary", {"by": "metric", "step": "1h", **day}),
        ("/v1/export", {"format": "parquet", **hour}),
        ("/v1/export", {"format": "parquet", "where": "system = arex", **day}),
    ]
    return [f"{path}?{urlencode(params)}" for path, params in asked]
