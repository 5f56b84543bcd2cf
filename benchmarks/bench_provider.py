"""What the Perl hook adds to ARC's real information provider. It needs root, for the sandbox."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, delivered, interleave
from tests.interop.rigs.provider import Provider
from tests.interop.rigs.sandbox import Sandbox

JOBS = 10_000


def run(scratch: Path) -> Iterator[Result]:
    with Sandbox() as sandbox:
        provider = Provider(sandbox)
        provider.configure()
        provider.add_jobs(JOBS)
        sides = {"ours": True, "theirs": False}
        contestants = {name: partial(_cpu, provider, hooked) for name, hooked in sides.items()}
        costs = interleave(contestants, rounds=15)
    work = f"The information provider's CPU at {JOBS:,} jobs"
    yield Result(work, "the same with no hook", *costs.values(), "s", 1 / 1.05)


def _cpu(provider: Provider, hooked: bool) -> float:
    run = provider.run("--splitjobs", hooked=hooked)  # As A-REX runs it.
    delivered("the provider's exit status", run.status, 0)
    counts = [record.value for record in run.records if record.metric == "controldirreadcount"]
    delivered("the hook", int(sum(counts)), 6 * JOBS if hooked else 0)
    return float(run.cpu_seconds)
