"""One timed span in bash, against the way that ARC's own scripts time one."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, delivered, interleave

OURS = """
perflog_start submit
perflog_stop submit backends jobsubmissiontiming lrms=slurm jobid=$job
"""

THEIRS = """
began=$(date +%s.%N)
ended=$(date +%s.%N)
took=$(awk "BEGIN { printf \\"%.3f\\", $ended - $began }")
echo "[$(date '+%Y-%m-%d %T')] submit-slurm-job, JobSubmission: $took" >>"$file"
"""

LOOP = """
eval "$("$0" -m perflog shell --subsystem submit-slurm-job)"
file=$PERFLOG_DIR/backends.perflog
from=$EPOCHREALTIME
for ((job = 0; job < {count}; job++)); do {span} done
echo "$from $EPOCHREALTIME"
"""


def run(scratch: Path) -> Iterator[Result]:
    contestants = {
        "ours": partial(_loop, scratch / "perf", OURS, 4000),
        "theirs": partial(_loop, scratch / "perf", THEIRS, 40),
    }
    costs = interleave(contestants, rounds=10)
    yield Result("One shell record", "date and awk", costs["ours"], costs["theirs"], "µs", 100)


def _loop(directory: Path, span: str, count: int) -> float:
    environment = {**os.environ, "PERFLOG_DIR": str(directory), "ARC_CONFIG": os.devnull}
    script = LOOP.format(count=count, span=span)
    times = subprocess.check_output(["bash", "-c", script, sys.executable], env=environment)
    began, ended = map(float, times.replace(b",", b".").split())
    file = directory / "backends.perflog"
    delivered("the shell", file.read_bytes().count(b"\n"), count)
    file.unlink()
    return (ended - began) / count * 1e6
