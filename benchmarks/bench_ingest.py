"""The store against OpenSearch and rsyslog at 1M records: ingest, percentiles and disk."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import perflog
from benchmarks import opensearch_peer, rsyslog
from benchmarks.harness import Result, delivered, interleave
from benchmarks.store_work import RECORDS, own_lines, percentiles, publish
from perfstore.demo.authority import Authority
from perfstore.index.opensearch.query import COMPRESSION
from tests.support.opensearch import OpenSearchProcess
from tests.support.store import StoreProcess

_stores = count()


def run(scratch: Path) -> Iterator[Result]:
    own, authority = own_lines(scratch), Authority(scratch / "ca")
    files = {"own": own, "arex": _as_arex_writes(own, scratch / "arex")}
    with OpenSearchProcess(opensearch_peer.JAVA_OPTIONS) as node:
        warm_up = opensearch_peer.bulk_bodies(islice(perflog.read(own), RECORDS // 5))
        opensearch_peer.load(node, "warm-up", warm_up)
        node.request("DELETE", "/warm-up")
        for name, file in files.items():
            yield from _ingest(node, name, file, authority, scratch)
        with (
            StoreProcess(scratch / "queried", authority) as store,
            store.session(store.reader) as session,
        ):
            publish(store, own, RECORDS, scratch)
            their_size = opensearch_peer.settled_size(node, "own")
            seconds = interleave(
                {
                    "exact": lambda: percentiles(store, session, RECORDS),
                    "approximate": lambda: percentiles(store, session, RECORDS, "approximate"),
                    "theirs": lambda: opensearch_peer.percentiles(node, "own", RECORDS),
                },
                rounds=12,
            )
        for kind, target in (("approximate", 10), ("exact", 4)):
            work = f"Percentiles by metric and hour, {kind}, 1M records, through the API"
            costs = 1000 * seconds[kind], 1000 * seconds["theirs"]
            yield Result(work, "OpenSearch", *costs, "ms", target)
        size = sum(path.stat().st_size for path in store.data.rglob("*") if path.is_file())
        size -= sum(path.stat().st_size for path in store.data.glob("*.ballast"))
        sizes = (size / RECORDS, their_size / RECORDS)
        yield Result("Disk, archive and index", "OpenSearch", *sizes, "B a record", 2.5)
        work = "Error in the rank of a percentile, with `--opensearch`"
        yield Result(work, "its documented bound", _rank_error(node, own), 0.2, "%", 1)


def _ingest(
    node: OpenSearchProcess, name: str, file: Path, authority: Authority, scratch: Path
) -> Iterator[Result]:
    def ours() -> float:
        with StoreProcess(scratch / f"store{next(_stores)}", authority) as store:
            return publish(store, file, RECORDS, scratch)

    def forwarding() -> float:
        forwarded = rsyslog.forward(file, RECORDS, scratch)
        delivered("rsyslog", forwarded.lines, RECORDS)
        return forwarded.seconds

    seconds = interleave({"ours": ours, "rsyslog": forwarding}, rounds=3)
    bulk = opensearch_peer.load(node, name, opensearch_peer.bulk_bodies(perflog.read(file)))
    # Its merges would go on in the background, and slow whatever is measured next.
    node.request("POST", f"/{name}/_forcemerge")
    lines = "our" if name == "own" else "A-REX's"
    work = f"From file to queryable, 1M of {lines} lines"
    yield Result(work, "OpenSearch's bulk", seconds["ours"], bulk, "s", 5)
    yield Result(work, "rsyslog forwarding", seconds["ours"], seconds["rsyslog"], "s", 1)


def _as_arex_writes(own: Path, path: Path) -> Path:
    with own.open() as lines, path.open("w") as file:
        for line in lines:
            time, *_, metric, job, value = line.split(", ")
            nanoseconds = int(value.split()[0].replace(".", ""))
            file.write(f"{time[:19]}Z\t{metric}\t{job.removeprefix('jobid=')}\t{nanoseconds} ns\n")
    return path


def _rank_error(node: OpenSearchProcess, own: Path) -> float:
    """The worst for any metric and percentile, with the setting that our engine uses."""
    values = defaultdict(list)
    for record in perflog.read(own):
        values[record.metric].append(record.value)
    asked = {"field": "value", "percents": [50, 95, 99], "tdigest": {"compression": COMPRESSION}}
    errors = []
    for metric in opensearch_peer.by_metric(node, "own", {"percentiles": asked}):
        ordered = sorted(values[metric["key"]])
        for percent, value in metric["inner"]["values"].items():
            errors.append(abs(100 * bisect_left(ordered, value) / len(ordered) - float(percent)))
    return max(errors)
