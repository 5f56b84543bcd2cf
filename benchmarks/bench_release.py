"""One record, and the first record after import, against the last release in the same run."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import RELEASE, ROOT, Result, delivered, interleave, released_tree

RECORDS, ROUNDS = 20_000, 20

PROGRAM = f"""
import os, time
began = time.process_time()
import perflog
log = perflog.get_logger("backends", subsystem="submit-slurm-job")
log.timing("jobsubmissiontiming", 0.078, lrms="slurm", jobid="1")
first = time.process_time() - began
jobs = [str(100_000_000_000 + job) for job in range({RECORDS})]
began = time.process_time()
for job in jobs:
    log.timing("jobsubmissiontiming", 0.078, lrms="slurm", jobid=job)
print(first * 1e3, (time.process_time() - began) / {RECORDS} * 1e6)
"""


def run(scratch: Path) -> Iterator[Result]:
    # Python looks in PYTHONPATH for every import, so both get a like directory on one file system.
    trees = {name: scratch / name for name in ("ours", "theirs")}
    for source, tree in zip((ROOT, released_tree(scratch)), trees.values(), strict=True):
        shutil.copytree(source / "perflog", tree / "perflog")
    for index, (work, unit) in enumerate([("Import and first record", "ms"), ("One record", "µs")]):
        contestants = {name: partial(_cost, scratch, tree, index) for name, tree in trees.items()}
        costs = interleave(contestants, ROUNDS)
        yield Result(f"{work}, CPU", f"release {RELEASE}", *costs.values(), unit, 1)


def _cost(scratch: Path, tree: Path, index: int) -> float:
    environment = {
        "PYTHONPATH": str(tree),
        "PYTHONPYCACHEPREFIX": str(scratch / "cache"),
        "PERFLOG_DIR": "perf",
        "ARC_CONFIG": os.devnull,
    }
    # With -S, so that no .pth file has imported anything for either side.
    command = [sys.executable, "-S", "-c", PROGRAM]
    costs = subprocess.check_output(command, env=environment, cwd=scratch).split()
    file = scratch / "perf" / "backends.perflog"
    delivered(tree.name, file.read_bytes().count(b"\n"), RECORDS + 1)
    file.unlink()
    return float(costs[index])
