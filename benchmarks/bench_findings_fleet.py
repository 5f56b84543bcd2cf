"""What findings cost on a week of 100 hosts, and how soon the fleet's answer follows an upload."""

from __future__ import annotations

import re
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.stores import ROUND, MeasuredStore, Visit, uploaded, visits
from benchmarks.fleet.work import WEEK
from benchmarks.harness import Result, budgeted, delivered
from perflog.internal.compression import zstd

MAX_DELAY_SECONDS = 10
IDLE_SECONDS = 65
#: The hosts that get a fault.
SOME = range(min(5, WEEK.hosts))


def run(scratch: Path) -> Iterator[Result]:
    week = uploaded(WEEK, scratch)
    data = shutil.copytree(week.data, scratch / "findings")
    rounds = [
        list(visits(WEEK.hosts, start, start + ROUND, ROUND, 1))
        for start in (week.end, week.end + ROUND)
    ]
    with MeasuredStore(data, scratch, now=week.end + 2 * ROUND) as store:
        store.settle()
        ready = statistics.median(store.get("/v1/findings")[0] for _ in range(5))
        yield budgeted("The fleet's answer, CPU", ready, 0.05, "s")

        before = store.cpu()
        time.sleep(IDLE_SECONDS)
        idle = 100 * (store.cpu() - before) / IDLE_SECONDS
        yield budgeted("The whole store while nothing arrives", idle, 1, "% CPU")

        store.upload(rounds[0])
        start = time.monotonic()
        cpu, _ = store.get("/v1/findings")
        delay = time.monotonic() - start
        yield budgeted("Judging one host again, CPU", cpu / WEEK.hosts, 0.3, "s")
        work = f"The fleet's answer after all {WEEK.hosts} hosts upload at once"
        yield budgeted(work, delay, MAX_DELAY_SECONDS, "s")

        worst = max(_delay(store, _slowed(rounds[1][number])) for number in SOME)
        work = f"From an upload to its finding in the fleet's answer, worst of {len(SOME)}"
        yield budgeted(work, worst, MAX_DELAY_SECONDS, "s")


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
