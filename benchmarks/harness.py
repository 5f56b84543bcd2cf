"""How a benchmark measures and reports: us and a peer, interleaved, as a ratio."""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Result:
    """Two costs of the same work, in one `unit`. Lower is better for both."""

    work: str
    peer: str
    ours: float
    theirs: float
    unit: str
    #: The least `ratio` that meets the target: 3 for "3 times faster", 0.5 for "at most twice".
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.ours else math.inf

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        return "met" if self.ratio >= self.target else "missed"


def budgeted(work: str, cost: float, budget: float, unit: str) -> Result:
    """For work that has no peer: a cost that must stay within a plain budget."""
    return Result(work, "the budget", cost, budget, unit, 1)


def interleave(contestants: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Run each contestant in turn, `rounds` times over, and keep the lowest cost of each.

    A contestant does the work, checks that all of it was delivered, and returns what it cost.
    """
    costs: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            costs[name].append(contestant())
    return {name: min(measured) for name, measured in costs.items()}


def delivered(who: str, count: int, expected: int) -> None:
    """Stop the run if a contestant was fast because it dropped work."""
    if count != expected:
        raise SystemExit(f"{who} delivered {count} of {expected}")


def command_cpu(program: str, *args: object) -> tuple[float, str]:
    """The CPU seconds and the output of one of our commands."""
    before = os.times()
    command = [sys.executable, "-m", program, *map(str, args)]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), output


def peak_bytes(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0
