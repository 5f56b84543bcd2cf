"""Small uploads, bulk ingest and `reindex`, against the last release, in CPU time."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.fleet.files import DAY, host_name
from benchmarks.fleet.stores import (
    ROUND,
    File,
    MeasuredStore,
    Visit,
    scaled,
    upgraded,
    uploaded,
    visits,
)
from benchmarks.fleet.work import WEEK
from benchmarks.harness import RELEASE, Result, command_cpu, delivered, interleave, released_tree
from perflog.internal.compression import zstd

HOSTS = scaled(100)
ROUNDS = 4
TINY_SEGMENTS = scaled(6000)
PACED_HOSTS = 500


def run(scratch: Path) -> Iterator[Result]:
    trees = {"ours": None, "theirs": released_tree(scratch)}
    start = (int(time.time()) // DAY - 1) * DAY
    rounds = [
        list(visits(HOSTS, since, since + ROUND, ROUND, 1))
        for since in range(start, start + (1 + ROUNDS) * ROUND, ROUND)
    ]
    files = sum(len(files) for _, files in rounds[0])
    seconds = _ingest(trees, scratch / "real", rounds)
    costs = (1000 * seconds[name] / files for name in trees)
    yield Result("One upload of the real size, until it is indexed", RELEASE, *costs, "ms", 3)
    costs = _paced(trees, scratch / "paced", start, HOSTS // 2)
    yield Result(f"The same, at the pace of {PACED_HOSTS} hosts", RELEASE, *costs, "ms", 3)
    yield _with_history(trees, scratch)
    yield _reindex(trees, scratch / "real", "of the real size", files * len(rounds))

    tiny = list(_tiny_uploads(start))
    seconds = _ingest(trees, scratch / "tiny", [tiny[:1], tiny[1:]])
    costs = (1000 * seconds[name] / TINY_SEGMENTS for name in trees)
    yield Result("One upload of three lines", RELEASE, *costs, "ms", 3)
    yield _reindex(trees, scratch / "tiny", "of three lines", TINY_SEGMENTS)

    days = [
        list(visits(10, since, since + DAY, DAY, 1)) for since in range(start - 3 * DAY, start, DAY)
    ]
    millions = sum(file.lines for _, files in days[0] for file in files) / 1e6
    seconds = _ingest(trees, scratch / "bulk", days)
    costs = (seconds[name] / millions for name in trees)
    yield Result("Bulk ingest of a day's files, for 1M records", RELEASE, *costs, "s", 1)


def _ingest(
    trees: dict[str, Path | None],
    home: Path,
    batches: list[list[Visit]],
    since: int = 0,
    pause: float = 0,
) -> dict[str, float]:
    """Each store's mean CPU seconds for a batch of visits, with all its background work.

    The first batch only warms the stores up. No record is before the Unix time `since`. With a
    `pause` between batches, the count also waits until the last host has been judged.
    """
    with ExitStack() as stack:
        stores = {
            name: stack.enter_context(MeasuredStore(home / name, home, tree=tree))
            for name, tree in trees.items()
        }
        records, before, spent = {}, {}, {}
        for name, store in stores.items():
            records[name] = store.upload(batches[0])
            # A derived metric needs the roll-ups, so this also does the work that was put off.
            store.get("/v1/summary", where="metric = dtrthroughput", until="1970-01-02")
            before[name] = store.settle()
        for batch in batches[1:]:
            time.sleep(pause)
            for name, store in stores.items():
                records[name] += store.upload(batch)
        for name, store in stores.items():
            rounds = 0 if trees[name] else 2 if pause else 1
            spent[name] = (store.settle(rounds) - before[name]) / (len(batches) - 1)
        for name, store in stores.items():
            delivered(name, _indexed(store, since), records[name])
    return spent


def _indexed(store: MeasuredStore, since: int) -> int:
    return sum(row["count"] for row in store.query("summary", by="system", since=f"@{since}"))


def _paced(trees: dict[str, Path | None], home: Path, start: int, hosts: int) -> Iterator[float]:
    """Milliseconds for an upload, when few share a round of background work. Idling counts too."""
    batches = [[visit] for visit in visits(hosts, start, start + ROUND, ROUND, 1)]
    seconds = _ingest(trees, home, batches, start, pause=ROUND / PACED_HOSTS)
    return (1000 * seconds[name] / len(batches[0][0][1]) for name in trees)


def _with_history(trees: dict[str, Path | None], scratch: Path) -> Result:
    """The detector judges a host after each visit, once it has some hours of records."""
    released = uploaded(WEEK, scratch, trees["theirs"])
    for name, history in (("theirs", released), ("ours", upgraded(released, scratch))):
        shutil.copytree(history.data, scratch / "history" / name)
    costs = _paced(trees, scratch / "history", released.end, HOSTS // 2)
    return Result("The same with a week's history, which is judged anew", RELEASE, *costs, "ms")


def _reindex(trees: dict[str, Path | None], home: Path, kind: str, segments: int) -> Result:
    """Both read the last release's archive. What `reindex` takes on an empty one is taken off."""

    def reindex(name: str) -> float:
        data, empty = home / "reindexed", home / "empty"
        shutil.rmtree(data, ignore_errors=True)
        shutil.copytree(home / "theirs/archive", data / "archive")
        shutil.rmtree(empty, ignore_errors=True)
        shutil.copytree(data, empty, ignore=shutil.ignore_patterns("*.pack"))
        (whole, _), (fixed, _) = (
            command_cpu(trees[name], "perfstore", "reindex", "--data", each)
            for each in (data, empty)
        )
        return 1000 * (whole - fixed) / segments

    costs = interleave({name: partial(reindex, name) for name in trees}, rounds=1)
    return Result(f"`reindex`, for a segment {kind}", RELEASE, *costs.values(), "ms", 20)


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
