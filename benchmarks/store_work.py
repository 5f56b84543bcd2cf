"""What the benchmarks of the store give it to do."""

from __future__ import annotations

import json
import random
import shutil
import string
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import requests

from benchmarks.harness import delivered
from perflog.internal.records.record import format_time
from tests.support.commands import run
from tests.support.site import Site
from tests.support.store import StoreProcess

RECORDS = 1_000_000

_STATES = ("UNDEFINED", "ACCEPTED", "PREPARING", "SUBMIT", "INLRMS", "FINISHING", "FINISHED")


def own_lines(scratch: Path, records: int = RECORDS) -> Path:
    path = scratch / f"own-{records}"
    with path.open("w") as file:
        file.writelines(_busy_compute_element(records))
    return path


def publish(store: StoreProcess, file: Path, records: int, scratch: Path) -> float:
    """Seconds from starting `perforator` on a new host until a query has counted its records."""
    site = Site(scratch / "site", store)
    shutil.copy(file, site.directory / "arex.perflog")
    start = time.perf_counter()
    run("perforator", "--config", site.arcconf)
    rows = store.query("summary", by="host", where=f"host = {site.name}")
    seconds = time.perf_counter() - start
    delivered("the store", sum(row["count"] for row in rows), records)
    shutil.rmtree(scratch / "site")
    return seconds


def percentiles(
    store: StoreProcess, session: requests.Session, records: int, kind: str = "exact"
) -> float:
    """Seconds for percentiles by metric and hour. As with the peers, the connection is kept."""
    start = time.perf_counter()
    reply = session.get(f"{store.url}/v1/summary?by=metric&step=1h&percentiles={kind}", timeout=200)
    rows = [json.loads(line) for line in reply.content.splitlines()]
    seconds = time.perf_counter() - start
    delivered("the store", sum(row["count"] for row in rows), records)
    return seconds


def _busy_compute_element(lines: int) -> Iterator[str]:
    """A-REX's passes over 200 jobs at a time, with ids as long and as random as ARC 6's."""
    chance, now = random.Random(1), datetime(2026, 1, 5, tzinfo=timezone.utc)

    def job_id() -> str:
        first, last = ("".join(chance.choices(string.ascii_letters, k=6)) for _ in range(2))
        return f"{first}ZCG1AoOSAtDmABFKDmABFKDmABFKDmhCFKDmABFKDm{last}"

    jobs = [(job_id(), 0) for _ in range(200)]
    for _ in range(lines):
        now += timedelta(seconds=chance.expovariate(10))
        place = chance.randrange(len(jobs))
        job, old = jobs[place]
        new = old + chance.randrange(2)
        jobs[place] = (job, new) if new < len(_STATES) - 1 else (job_id(), 0)
        yield (
            f"{format_time(now)}, ce1.example.org, ARC 6.17.0, arex, -, -, "
            f"{_STATES[old]}-{_STATES[new]}, jobid={job}, {chance.lognormvariate(-7.5, 1):.9f} s\n"
        )
