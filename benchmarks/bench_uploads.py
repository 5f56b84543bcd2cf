"""Small uploads, bulk ingest and `reindex`, in CPU time."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.fleet.files import DAY, host_name
from benchmarks.fleet.stores import ROUND, File, MeasuredStore, Visit, scaled, uploaded, visits
from benchmarks.fleet.work import WEEK
from benchmarks.harness import (
    Result,
    budgeted,
    command_cpu,
    delivered,
)
from perflog.internal.compression import zstd

HOSTS = scaled(100)
ROUNDS = 4
TINY_SEGMENTS = scaled(6000)
PACED_HOSTS = 500


def run(scratch: Path) -> Iterator[Result]:
    start = (int(time.time()) // DAY - 1) * DAY
    rounds = [
        list(visits(HOSTS, since, since + ROUND, ROUND, 1))
        for since in range(start, start + (1 + ROUNDS) * ROUND, ROUND)
    ]
    files = sum(len(files) for _, files in rounds[0])
    cost = 1000 * _ingest(scratch / "real", rounds) / files
    yield budgeted("One upload of the real size, until it is indexed", cost, 7, "ms")
    cost = _paced(scratch / "paced", start)
    yield budgeted(f"The same, at the pace of {PACED_HOSTS} hosts", cost, 10, "ms")
    # The detector judges a host after each visit, once it has some hours of records.
    week = uploaded(WEEK, scratch)
    cost = _paced(shutil.copytree(week.data, scratch / "history"), week.end)
    yield budgeted("The same with a week's history, which is judged anew", cost, 60, "ms")
    cost = _reindex(scratch / "real") / (files * len(rounds))
    yield budgeted("`reindex`, for a segment of the real size", cost, 3, "ms")

    tiny = list(_tiny_uploads(start))
    cost = 1000 * _ingest(scratch / "tiny", [tiny[:1], tiny[1:]]) / TINY_SEGMENTS
    yield budgeted("One upload of three lines", cost, 5, "ms")
    cost = _reindex(scratch / "tiny") / TINY_SEGMENTS
    yield budgeted("`reindex`, for a segment of three lines", cost, 0.5, "ms")

    days = [
        list(visits(10, since, since + DAY, DAY, 1)) for since in range(start - 3 * DAY, start, DAY)
    ]
    millions = sum(file.lines for _, files in days[0] for file in files) / 1e6
    cost = _ingest(scratch / "bulk", days) / millions
    yield budgeted("Bulk ingest of a day's files, for 1M records", cost, 8, "s")


def _ingest(data: Path, batches: list[list[Visit]], since: int = 0, pause: float = 0) -> float:
    """The store's mean CPU seconds for a batch of visits, with all its background work.

    The first batch only warms the store up. No record is before the Unix time `since`. With a
    `pause` between batches, the count also waits until the last host has been judged.
    """
    with MeasuredStore(data, data.parent) as store:
        records = store.upload(batches[0])
        # A derived metric needs the roll-ups, so this also does the work that was put off.
        store.get("/v1/summary", where="metric = dtrthroughput", until="1970-01-02")
        before = store.settle()
        for batch in batches[1:]:
            time.sleep(pause)
            records += store.upload(batch)
        spent = store.settle(rounds=2 if pause else 1) - before
        rows = store.query("summary", by="system", since=f"@{since}")
        delivered("the store", sum(row["count"] for row in rows), records)
    return spent / (len(batches) - 1)


def _paced(data: Path, start: int) -> float:
    """Milliseconds for an upload, when few share a round of background work. Idling counts too."""
    batches = [[visit] for visit in visits(HOSTS // 2, start, start + ROUND, ROUND, 1)]
    return 1000 * _ingest(data, batches, start, pause=ROUND / PACED_HOSTS) / len(batches[0][0][1])


def _reindex(data: Path) -> float:
    """Milliseconds for `reindex`, less what it takes on an empty archive."""
    empty = data.with_name(f"{data.name}-empty")
    shutil.copytree(data / "archive", empty / "archive", ignore=shutil.ignore_patterns("*.pack"))
    options = ("perfstore", "reindex", "--accept-loss", "--data")
    whole, fixed = (command_cpu(*options, each)[0] for each in (data, empty))
    return 1000 * (whole - fixed)


def _tiny_uploads(start: int) -> Iterator[Visit]:
    """What an idle host's A-REX writes: six files of three lines, from each host in turn."""
    for visit in range(1 + TINY_SEGMENTS // 6):
        files = []
        for number in range(6):
            at = time.gmtime(start + visit // HOSTS * ROUND + 120 * number)
            lines = "".join(
                f"{time.strftime('%FT%TZ', at)}\t{scan}\t*\t{14_201 + visit} ns\n"
                for scan in ("SCAN-JOBS", "SCAN-JOBS-NEW", "SCAN-MARKS")
            )
            files.append(File(f"arex.perflog.{visit}.{number}", zstd.compress(lines.encode()), 3))
        yield host_name(visit % HOSTS), files
