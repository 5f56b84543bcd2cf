"""`python -m benchmarks [NAME]...` runs each `bench_NAME.py` and prints a Markdown table."""

from __future__ import annotations

import importlib
import sys
import tempfile
from pathlib import Path


def main(names: list[str]) -> None:
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
    )
    if unknown := set(names) - set(known):
        raise SystemExit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    print("| Work | Against | Ours | Theirs | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|")
    for name in names or known:
        with tempfile.TemporaryDirectory(prefix="perflog-bench-") as scratch:
            for result in importlib.import_module(f"benchmarks.bench_{name}").run(Path(scratch)):
                costs = (f"{_figure(cost)} {result.unit}" for cost in (result.ours, result.theirs))
                target = "" if result.target is None else _figure(result.target)
                cells = (result.work, result.peer, *costs, _figure(result.ratio), target)
                print(f"| {' | '.join(cells)} | {result.verdict} |", flush=True)


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


if __name__ == "__main__":
    main(sys.argv[1:])
