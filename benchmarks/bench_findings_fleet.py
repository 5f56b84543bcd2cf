"""What incidents cost on a week of 100 hosts, and how soon the fleet's answer follows an upload."""

from __future__ import annotations

import itertools
import re
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.fleet.stores import ROUND, History, MeasuredStore, Visit, uploaded, visits
from benchmarks.fleet.work import WEEK, one_page_cpu
from benchmarks.harness import Result, budgeted, delivered
from perflog.internal.compression import zstd

MAX_DELAY_SECONDS = 10
IDLE_SECONDS = 65
#: The hosts that get a fault, and that have three weeks of history.
SOME = range(min(5, WEEK.hosts))
#: Each host's turn with the detector comes once in this many rounds of uploads.
ROUNDS = 16
SHARE = WEEK.hosts / 100


def run(scratch: Path) -> Iterator[Result]:
    week = uploaded(WEEK, scratch)
    with _serving(week, scratch) as store:
        store.get("/v1/findings")
    with _serving(week, scratch, store.data) as store:
        listening = store.cpu()
        work = "From a start until the store is idle, CPU after it listens"
        yield budgeted(work, store.settle() - listening, 1.56 * SHARE, "s")

        ready = statistics.median(store.get("/v1/findings")[0] for _ in range(5))
        yield budgeted("The fleet's answer, CPU", ready, 0.05, "s")

        present = statistics.median(one_page_cpu(store, "fleet", week.period(1)) for _ in range(3))
        past = one_page_cpu(store, "fleet", week.period(1, hours_earlier=50))
        work = "The fleet page for a past day, the first time, CPU"
        yield Result(work, "the present's", past, present, "s", 0.5)

        alone, beside = _page_seconds(store, week, 0), _page_seconds(store, week, 4)
        yield Result("A ready page, beside four slow questions", "alone", beside, alone, "s", 1 / 3)

        before = store.settle()
        time.sleep(IDLE_SECONDS)
        idle = 100 * (store.cpu() - before) / IDLE_SECONDS
        yield budgeted("The whole store while nothing arrives", idle, 1, "% CPU")

    with _serving(week, scratch, store.data, ROUNDS + 1) as store:
        cpu, delay = _rounds(store, week, WEEK.hosts)
        yield budgeted("Judging a host after a usual upload, CPU", cpu, 0.034, "s")
        work = f"The fleet's answer after all {WEEK.hosts} hosts upload at once"
        yield budgeted(work, delay, 6.4 * SHARE, "s")

        start = week.end + ROUNDS * ROUND
        last = list(visits(len(SOME), start, start + ROUND, ROUND, 1))
        worst = max(_delay(store, _slowed(visit)) for visit in last)
        work = f"From an upload to its finding in the fleet's answer, worst of {len(SOME)}"
        yield budgeted(work, worst, MAX_DELAY_SECONDS, "s")

    weeks = uploaded(replace(WEEK, hosts=len(SOME), days=21), scratch)
    with _serving(weeks, scratch, rounds=ROUNDS) as store:
        longer, _ = _rounds(store, weeks, len(SOME))
        yield Result("Judging a host that has three weeks, CPU", "one week", longer, cpu, "s", 0.8)


def _serving(
    history: History, scratch: Path, data: Path | None = None, rounds: int = 0
) -> MeasuredStore:
    """A copy of the store, whose clock stands after so many more rounds of uploads."""
    data = data or shutil.copytree(history.data, scratch / f"findings-{history.records}")
    return MeasuredStore(data, scratch, now=history.end + rounds * ROUND)


def _rounds(store: MeasuredStore, history: History, hosts: int) -> tuple[float, float]:
    """The mean CPU time for judging a host, and the mean wait for the fleet's answer."""
    store.get("/v1/findings")
    cpu = delay = 0.0
    for start in range(history.end, history.end + ROUNDS * ROUND, ROUND):
        store.upload(visits(hosts, start, start + ROUND, ROUND, 1))
        began = time.monotonic()
        store.get("/v1/summary", percentiles="approximate", since="1m")  # This indexes them.
        cpu += store.get("/v1/findings")[0]
        delay += time.monotonic() - began
    return cpu / ROUNDS / hosts, delay / ROUNDS


def _page_seconds(store: MeasuredStore, week: History, others: int) -> float:
    """The median wait for the fleet page, while so many readers have every host judged afresh."""
    is_done, numbers = threading.Event(), itertools.count()

    def ask_slowly() -> None:
        while not is_done.is_set():
            store.get("/v1/findings", where=f"not subsystem = none{next(numbers)}")

    def wait() -> float:
        began = time.monotonic()
        one_page_cpu(store, "fleet", week.period(1))
        return time.monotonic() - began

    with ThreadPoolExecutor() as readers:
        asking = [readers.submit(ask_slowly) for _ in range(others)]
        try:
            return statistics.median(wait() for _ in range(9))
        finally:
            is_done.set()
            for each in asking:
                each.result()


def _slowed(visit: Visit) -> Visit:
    """The same upload, with SCAN-JOBS a hundred times slower."""
    host, files = visit
    pattern = re.compile(rb"(\tSCAN-JOBS\t\*\t\d+)")
    lines = (pattern.sub(rb"\g<1>00", zstd.decompress(file.compressed)) for file in files)
    return host, [file._replace(compressed=zstd.compress(new)) for file, new in zip(files, lines)]


def _delay(store: MeasuredStore, visit: Visit) -> float:
    def is_found() -> bool:
        _, rows = store.rows("/v1/findings")
        return any((row["host"], row["metric"]) == (visit[0], "SCAN-JOBS") for row in rows)

    delivered("the fleet's answer before the fault", is_found(), False)
    store.upload([visit])
    start = time.monotonic()
    while not is_found():
        delivered("the fleet's answer, in two minutes,", time.monotonic() - start < 120, True)
        time.sleep(0.2)
    return time.monotonic() - start
