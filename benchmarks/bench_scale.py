"""The store with ten times the records and hosts, and against bare DuckDB at 10M records."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import duckdb
from requests import Session

from benchmarks.harness import Result, delivered, interleave, peak_bytes
from benchmarks.store_work import RECORDS, own_lines, percentiles, publish
from perflog.internal.compression import zstd
from perfstore.demo.authority import Authority
from tests.support.store import StoreProcess

HOSTS = 50
#: What a busy host logs between two runs of `perforator`.
RECORDS_OF_A_HOST = 5000

_stores = count()
_FIELDS = ("host", "version", "system", "subsystem", "subsubsystem", "metric", "params", "value")
_COLUMNS = {"time": "TIMESTAMP", **dict.fromkeys(_FIELDS, "TEXT")}
_BARE_QUERY = """
    SELECT metric, date_trunc('hour', time), unit, count(*), sum(value), avg(value),
        quantile_cont(value, [0.5, 0.95, 0.99]), max(value)
    FROM records GROUP BY ALL ORDER BY ALL"""


def run(scratch: Path) -> Iterator[Result]:
    own, authority = own_lines(scratch), Authority(scratch / "ca")
    with (
        StoreProcess(scratch / "records", authority, "--memory", "1024M") as store,
        store.session(store.reader) as session,
    ):
        yield from _ten_times_the_records(store, session, own, scratch)
        yield _against_bare_duckdb(store, session, own, scratch)
        yield _query_during_ingest(store, own, scratch)
        yield from _memory(store, own)
    small = zstd.compress(own_lines(scratch, RECORDS_OF_A_HOST).read_bytes())
    before, many, after = (
        _hosts(hosts, small, authority, scratch) for hosts in (HOSTS, 10 * HOSTS, HOSTS)
    )
    few = (before + after) / 2
    yield Result(
        f"An upload from each of {10 * HOSTS} hosts", f"{HOSTS} hosts", many, few, "s", 1 / 12
    )


def _ten_times_the_records(
    store: StoreProcess, session: Session, own: Path, scratch: Path
) -> Iterator[Result]:
    first = publish(store, own, RECORDS, scratch)
    small = min(percentiles(store, session, RECORDS) for _ in range(5))
    total = first + sum(publish(store, own, RECORDS, scratch) for _ in range(9))
    large = min(percentiles(store, session, 10 * RECORDS) for _ in range(5))
    # Taken before and after, so that a drift in the machine's speed does not pass for growth.
    with StoreProcess(scratch / "empty", store.authority) as empty:
        one = (first + publish(empty, own, RECORDS, scratch)) / 2
    yield Result("From file to queryable, 10M records", "1M", total, one, "s", 1 / 12)
    yield Result("Percentiles of 10M records", "1M", 1000 * large, 1000 * small, "ms", 1 / 12)


def _against_bare_duckdb(store: StoreProcess, session: Session, own: Path, scratch: Path) -> Result:
    def bare() -> float:
        start = time.perf_counter()
        rows = database.execute(_BARE_QUERY).fetchall()
        seconds = time.perf_counter() - start
        delivered("DuckDB", sum(row[3] for row in rows), 10 * RECORDS)
        return seconds

    with duckdb.connect(str(scratch / "bare.duckdb")) as database:
        database.execute(
            """CREATE TABLE records AS
               SELECT * REPLACE (split_part(value, ' ', 1)::DOUBLE AS value),
                   split_part(value, ' ', 2) AS unit
               FROM read_csv(?, delim = ', ', header = false, columns = ?)""",
            [[str(own)] * 10, _COLUMNS],
        )
        database.execute("CHECKPOINT")
        seconds = interleave(
            {"ours": lambda: percentiles(store, session, 10 * RECORDS), "bare": bare}
        )
    work = "Percentiles by metric and hour, 10M records, through the API"
    return Result(work, "bare DuckDB", 1000 * seconds["ours"], 1000 * seconds["bare"], "ms", 2 / 3)


def _query_during_ingest(store: StoreProcess, own: Path, scratch: Path) -> Result:
    def query() -> float:
        start = time.perf_counter()
        store.query("summary", by="metric", step="1h")
        return 1000 * (time.perf_counter() - start)

    idle, busy = statistics.median(query() for _ in range(5)), []
    with ThreadPoolExecutor(1) as pool:
        ingest = pool.submit(publish, store, own, RECORDS, scratch)
        while not ingest.done():
            busy.append(query())
        ingest.result()
    return Result("The slowest such query during ingest", "idle", max(busy), idle, "ms", 1 / 4)


def _memory(store: StoreProcess, own: Path) -> Iterator[Result]:
    """Two of the largest bodies at once, while a reader has all records sorted and waiting."""
    content = own.read_bytes() * 2
    body = zstd.compress(content[: content.rindex(b"\n", 0, 256 << 20) + 1], 1)
    hosts = [store.authority.host(f"large{number}.example.org") for number in range(2)]
    with store.session(store.reader) as session, ThreadPoolExecutor(2) as pool:
        with session.get(f"{store.url}/v1/records", stream=True, timeout=200) as reading:
            reading.raise_for_status()
            replies = list(pool.map(lambda host: store.put(host, "arex.perflog", body), hosts))
        delivered("the store", sum(reply.status_code == 201 for reply in replies), 2)
    work = "Peak memory of the store: 10M records read, and two 256 MiB bodies"
    yield Result(work, "its limit", peak_bytes(store.process.pid) / 1e6, 1000, "MB", 1)


def _hosts(number: int, body: bytes, authority: Authority, scratch: Path) -> float:
    hosts = [authority.host(f"node{index}.example.org") for index in range(number)]
    with StoreProcess(scratch / f"hosts{next(_stores)}", authority) as store:
        start = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda host: store.put(host, "arex.perflog", body), hosts))
        rows = store.query("summary", by="host")
        seconds = time.perf_counter() - start
    delivered("the store", sum(row["count"] for row in rows), number * RECORDS_OF_A_HOST)
    return seconds
