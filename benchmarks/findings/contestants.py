"""Asks the detector and Apache Otava what slowed on one host."""

from __future__ import annotations

import io
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from perflog.internal.query.summary import Row
from perfstore.archive import Origin
from perfstore.incidents.service import Incidents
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
    def __init__(self, scratch: Path, otava: Callable[[Any], Any]):
        self._scratch, self._otava = scratch, otava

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
            reports = (Incidents(store).report(Selection(None, *each), host) for each in periods)
            return {
                OURS: [[each.as_row() for each in report.findings] for report in reports],
                OTAVA: [self._otava(_medians(store, *period)) for period in periods],
            }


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
    script = Path(__file__).with_name("otava_peer.py")
    command = [PEERS / "otava/bin/python", "-W", "ignore", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(scratch)}, **pipes) as peer:

        def ask(question: Any) -> Any:
            print(json.dumps(question), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        yield Contestants(scratch, ask)
