"""Counting the files of a large control directory, against `find | wc -l`."""

from __future__ import annotations

import os
import subprocess
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, delivered, interleave
from perflog.internal.config.load import Config
from systemdata.probes import controldirfiles
from systemdata.sampler import Sampler

FILES = 500_000
SUFFIXES = (
    *("description", "diag", "errors", "grami", "input", "input_status"),
    *("local", "output", "proxy", "statistics", "xml"),
)


def run(scratch: Path) -> Iterator[Result]:
    small, large = (_make(scratch / f"arc6-{files}", files, 6) for files in (FILES // 10, FILES))
    yield _against_find(f"Count {FILES:,} control directory files", large, FILES, target=2)
    work = f"Peak memory counting {FILES:,} files"
    peaks = _peak(large, FILES), _peak(small, FILES // 10)
    yield Result(work, "a tenth as many", *peaks, "kB", target=0.8)
    nested = _make(scratch / "arc7", FILES // 5, 7)
    yield _against_find(f"Count {FILES // 5:,} files in ARC 7's layout", nested, FILES // 5)


def _make(root: Path, files: int, layout: int) -> Path:
    """Twelve files for each job, as A-REX keeps them. Links spare the disk as many inodes."""
    (root / "finished").mkdir(parents=True)
    for number in range(files):
        job, which = divmod(number, len(SUFFIXES) + 1)
        name = f"{job * 0x9E3779B97F4B % 16**12:012x}"
        if layout == 7:
            prefix = f"{root}/jobs/{name[:3]}/{name[3:6]}/{name[6:9]}/{name[9:]}/"
            status = f"{root}/finished/{name}.status"
        else:
            prefix = f"{root}/job.{name:K<54}."
            status = f"{root}/finished/job.{name:K<54}.status"
        if which:
            os.link(status, prefix + SUFFIXES[which - 1])
        else:
            os.mknod(status)
            os.makedirs(os.path.dirname(prefix), exist_ok=True)
    return root


def _count(root: Path, files: int) -> None:
    (outcome,) = Sampler(Config(controldir=root), [controldirfiles.PROBE]).sample()
    delivered("systemdata", int(sum(value.value for value in outcome.values)), files)


def _against_find(work: str, root: Path, files: int, target: float | None = None) -> Result:
    def ours() -> float:
        started = time.perf_counter()
        _count(root, files)
        return time.perf_counter() - started

    def find() -> float:
        started = time.perf_counter()
        counted = subprocess.check_output("find . ! -type d | wc -l", shell=True, cwd=root)
        seconds = time.perf_counter() - started
        delivered("find", int(counted), files)
        return seconds

    best = interleave({"ours": ours, "find": find})
    return Result(work, "find and wc", best["ours"] * 1e3, best["find"] * 1e3, "ms", target)


def _peak(root: Path, files: int) -> float:
    tracemalloc.start()
    try:
        _count(root, files)
        return tracemalloc.get_traced_memory()[1] / 1e3
    finally:
        tracemalloc.stop()
