"""`perflog summary --since 1h` on a compute element whose store has been away for two days."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import RELEASE, ROOT, Result, delivered, interleave, released_tree
from perflog.internal.compression import zstd
from perforator.spool import new_name

RECORDS = 5_000_000
#: A file is rotated every 15 minutes.
FILES, PERIOD = 192, 900
EACH = RECORDS // FILES


def run(scratch: Path) -> Iterator[Result]:
    (spool := scratch / "perf" / "spool").mkdir(parents=True)
    now = int(time.time())
    for end in range(now, now - FILES * PERIOD, -PERIOD):
        path = spool / f"{new_name('arex')}.zst"
        path.write_bytes(zstd.compress(_lines(end)))
        os.utime(path, (end, end))
    trees = {"ours": ROOT, "theirs": released_tree(scratch)}
    contestants = {name: partial(_summary, tree, spool.parent, now) for name, tree in trees.items()}
    costs = interleave(contestants, rounds=2).values()
    yield Result(
        "`perflog summary --since 1h`, 5M records in the spool, CPU", RELEASE, *costs, "s", 20
    )


def _lines(end: int) -> bytes:
    start = end - PERIOD
    stamps = [time.strftime("%FT%TZ", time.gmtime(second)) for second in range(start, end)]
    return "".join(
        f"{stamps[n * PERIOD // EACH]}\tACCEPTED-PREPARING\t{end:x}{n:x}\t{n * 7919 % 10**7} ns\n"
        for n in range(EACH)
    ).encode()


def _summary(tree: Path, directory: Path, now: int) -> float:
    command = [
        sys.executable,
        "-m",
        "perflog",
        "summary",
        f"--since=@{now - 3600}",
        "--format=json",
    ]
    environment = {"PERFLOG_DIR": str(directory), "ARC_CONFIG": os.devnull}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    row = json.loads(subprocess.check_output(command, env=environment, cwd=tree))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    delivered(tree.name, row["count"], 4 * EACH)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
