"""What findings cost on a week of 100 hosts, and how soon the fleet's answer follows an upload."""

from __future__ import annotations

import re
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.files import host_name
from benchmarks.fleet.stores import ROUND, MeasuredStore, Visit, upgraded, uploaded, visits
from benchmarks.fleet.work import WEEK
from benchmarks.harness import RELEASE, Result, delivered, released_tree
from perflog.internal.compression import zstd

MAX_DELAY_SECONDS = 10
IDLE_SECONDS = 65
#: The hosts that get a fault, and on which the last release's `explain` is timed.
SOME = range(min(5, WEEK.hosts))


def run(scratch: Path) -> Iterator[Result]:
    tree = released_tree(scratch)
    released = uploaded(WEEK, scratch, tree)
    with MeasuredStore(released.data, scratch, tree=tree) as store:
        store.settle()
        asked = (store.get("/v1/explain", host=host_name(n), **released.period(1)) for n in SOME)
        explain = statistics.median(cpu for cpu, _ in asked)
    peer = f"{RELEASE}'s `explain`"

    week = upgraded(released, scratch)
    data = shutil.copytree(week.data, scratch / "findings")
    rounds = [
        list(visits(WEEK.hosts, start, start + ROUND, ROUND, 1))
        for start in (week.end, week.end + ROUND)
    ]
    with MeasuredStore(data, scratch, now=week.end + 2 * ROUND) as store:
        store.settle()
        ready = statistics.median(store.get("/v1/findings")[0] for _ in range(5))
        yield Result(
            "The fleet's answer, CPU", f"{peer} for each", ready, WEEK.hosts * explain, "s"
        )

        before = store.cpu()
        time.sleep(IDLE_SECONDS)
        idle = 100 * (store.cpu() - before) / IDLE_SECONDS
        yield Result("The whole store while nothing arrives", "the target", idle, 1, "% CPU", 1)

        store.upload(rounds[0])
        start = time.monotonic()
        cpu, _ = store.get("/v1/findings")
        delay = time.monotonic() - start
        yield Result("Judging one host again, CPU", peer, cpu / WEEK.hosts, explain, "s")
        work = f"The fleet's answer after all {WEEK.hosts} hosts upload at once"
        yield Result(work, "the target", delay, MAX_DELAY_SECONDS, "s", 1)

        worst = max(_delay(store, _slowed(rounds[1][number])) for number in SOME)
        work = f"From an upload to its finding in the fleet's answer, worst of {len(SOME)}"
        yield Result(work, "the target", worst, MAX_DELAY_SECONDS, "s", 1)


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
