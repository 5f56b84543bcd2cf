"""What the benchmarks of the store give it to do."""

from __future__ import annotations

import json
import shutil
import time
from pathlib import Path

import requests

from benchmarks.bench_publish import _busy_compute_element
from benchmarks.harness import delivered
from tests.support.commands import run
from tests.support.site import Site
from tests.support.store import StoreProcess

RECORDS = 1_000_000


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


def percentiles(store: StoreProcess, session: requests.Session, records: int) -> float:
    """Seconds for percentiles by metric and hour. As with the peers, the connection is kept."""
    start = time.perf_counter()
    reply = session.get(f"{store.url}/v1/summary?by=metric&step=1h", timeout=200)
    rows = [json.loads(line) for line in reply.content.splitlines()]
    seconds = time.perf_counter() - start
    delivered("the store", sum(row["count"] for row in rows), records)
    return seconds
