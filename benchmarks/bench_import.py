"""What a program pays to start using us, against `logging`, each in a new interpreter.

`import perflog` alone loads nothing, so the first record is timed with it.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, delivered, interleave

FIRST_RECORD = {
    "ours": "import perflog; perflog.get_logger('app').timing('m', 0.1)",
    "theirs": "import logging; logging.basicConfig(filename='log'); logging.warning('m')",
}


def run(scratch: Path) -> Iterator[Result]:
    costs = _costs(scratch, FIRST_RECORD)
    for file in (scratch / "perf" / "app.perflog", scratch / "log"):
        delivered(file.name, file.read_bytes().count(b"\n"), 20)
    yield Result("Import and first record", "logging", *costs, "ms")


def _costs(scratch: Path, programs: dict[str, str]) -> list[float]:
    contestants = {name: partial(_timed, scratch, source) for name, source in programs.items()}
    return list(interleave(contestants, rounds=20).values())


def _timed(scratch: Path, source: str) -> float:
    # With -S, so that no .pth file has imported anything for either side.
    program = f"import os, time; t = time.perf_counter(); {source}; print(time.perf_counter() - t)"
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTHONPYCACHEPREFIX": str(scratch / "cache"),
        "PERFLOG_DIR": "perf",
        "ARC_CONFIG": os.devnull,
    }
    command = [sys.executable, "-S", "-c", program]
    return float(subprocess.check_output(command, env=environment, cwd=scratch)) * 1000
