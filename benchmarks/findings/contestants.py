"""Asks the detector, the last release and Apache Otava what slowed on one host."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.harness import RELEASE, released_tree
from perflog.internal.query.summary import Row
from perfstore.archive import Origin
from perfstore.findings.service import Findings
from perfstore.index import Selection
from perfstore.store import Store
from tests.support.commands import PEERS

OURS, OTAVA = "ours", "Apache Otava"

Period = tuple[datetime, datetime]

_STEP = timedelta(minutes=5)
_HOLDERS = ("command", "deliveryhost", "probe", "phase")
_INSTANCES = ("mode", "state", "process", "resource")
#: Otava's tests need this many steps.
_MIN_STEPS = 10


class Contestants:
    def __init__(self, scratch: Path, released: Callable[[Any], Any], otava: Callable[[Any], Any]):
        self._scratch, self._released, self._otava = scratch, released, otava

    def ask(self, host: str, lines: bytes, periods: Sequence[Period]) -> dict[str, list[list[Row]]]:
        """Each contestant's rows for each period, worst first."""
        with (
            tempfile.TemporaryDirectory(dir=self._scratch) as home,
            Store(Path(home, "data")) as store,
        ):
            store.catch_up()
            receipt = store.accept(Origin(host, (host,), "", "", "f"), io.BytesIO(lines), None)
            if receipt.rejected:
                raise SystemExit(f"the store rejected {receipt.rejected} lines of {host}")
            reports = (Findings(store).report(Selection(None, *each), host) for each in periods)
            return {
                OURS: [[each.as_row() for each in report.findings] for report in reports],
                RELEASE: self._ask_released(Path(home, "lines"), host, lines, periods),
                OTAVA: [self._otava(_medians(store, *period)) for period in periods],
            }

    def _ask_released(self, file: Path, host: str, lines: bytes, periods: Sequence[Period]) -> Any:
        """It reads only each period and the one before, so older lines are left out."""
        first = f"{min(since - (until - since) for since, until in periods):%Y-%m-%d}".encode()
        file.write_bytes(b"".join(line for line in lines.splitlines(True) if line >= first))
        times = [[time.isoformat() for time in period] for period in periods]
        return self._released({"host": host, "file": str(file), "periods": times})


def _medians(store: Store, since: datetime, until: datetime) -> dict[str, Any]:
    """Otava's question: each step's median, in the period and in the one before it."""
    question: dict[str, Any] = {"since": since.timestamp(), "timings": [], "samples": []}
    selection = Selection(None, since - (until - since), until)
    for curve in store.curves(selection, ("system", "metric", *_HOLDERS, *_INSTANCES), _STEP):
        params = {name: label for name, label in curve.labels.items() if label}
        system, metric = params.pop("system"), params.pop("metric")
        if len(curve.time) >= _MIN_STEPS and (curve.unit == "s" or system == "sysinfo"):
            steps = {"times": curve.time.tolist(), "values": curve.p50.tolist()}
            kind = "timings" if curve.unit == "s" else "samples"
            question[kind].append({"metric": metric, "params": params, **steps})
    return question


@contextmanager
def contestants(scratch: Path) -> Iterator[Contestants]:
    with (
        _peer(sys.executable, "released_peer.py", released_tree(scratch)) as released,
        _peer(str(PEERS / "otava/bin/python"), "otava_peer.py", scratch) as otava,
    ):
        yield Contestants(scratch, released, otava)


@contextmanager
def _peer(python: str, script: str, tree: Path) -> Iterator[Callable[[Any], Any]]:
    command = [python, "-W", "ignore", Path(__file__).with_name(script)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(tree)}, **pipes) as peer:

        def ask(question: Any) -> Any:
            print(json.dumps(question), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        yield ask
