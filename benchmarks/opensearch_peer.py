"""OpenSearch used directly, as its own documentation would have it, with none of our code."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from benchmarks.harness import delivered
from perflog.internal.records.record import Record
from tests.support.opensearch import OpenSearchProcess

JAVA_OPTIONS = ("-Xms2g", "-Xmx2g")

_KEYWORD = {"type": "keyword"}
_DEFINITION = {
    "settings": {"number_of_replicas": 0, "refresh_interval": -1},
    "mappings": {
        "dynamic_templates": [{"text": {"match_mapping_type": "string", "mapping": _KEYWORD}}],
        "properties": {"time": {"type": "date_nanos"}, "value": {"type": "double"}},
    },
}


def bulk_bodies(records: Iterable[Record]) -> list[bytes]:
    """Made beforehand, so that OpenSearch's time has no parsing or encoding in it."""

    def actions() -> Iterator[str]:
        for record in records:
            fields = {name: value for name, value in record.as_dict().items() if value is not None}
            yield f'{{"index":{{}}}}\n{json.dumps(fields, separators=(",", ":"))}\n'

    remaining = actions()
    return list(iter(lambda: "".join(islice(remaining, 10_000)).encode(), b""))


def load(node: OpenSearchProcess, index: str, bodies: list[bytes]) -> float:
    """Seconds until the documents can be found, with two requests in flight."""

    def send(body: bytes) -> None:
        headers = {"Content-Type": "application/x-ndjson"}
        node.request("POST", f"/{index}/_bulk?filter_path=errors", data=body, headers=headers)

    node.request("PUT", f"/{index}", json=_DEFINITION)
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, bodies))
    node.request("POST", f"/{index}/_refresh")
    seconds = time.perf_counter() - start
    expected = sum(body.count(b"\n") for body in bodies) // 2
    delivered("OpenSearch", node.request("GET", f"/{index}/_count")["count"], expected)
    return seconds


def settled_size(node: OpenSearchProcess, index: str) -> int:
    """Bytes on disk at its smallest: merged into one piece, and with no transaction log."""
    node.request("POST", f"/{index}/_forcemerge?max_num_segments=1")
    for step in ("_refresh", "_flush"):
        node.request("POST", f"/{index}/{step}")
    shards = node.request("GET", f"/{index}/_segments")["indices"][index]["shards"]
    return sum(each["size_in_bytes"] for each in shards["0"][0]["segments"].values())


def by_metric(node: OpenSearchProcess, index: str, inner: dict[str, Any]) -> list[dict[str, Any]]:
    groups = {"terms": {"field": "metric", "size": 1000}, "aggs": {"inner": inner}}
    body = {"size": 0, "aggs": {"metrics": groups}}
    reply = node.request("POST", f"/{index}/_search?request_cache=false", json=body)
    return reply["aggregations"]["metrics"]["buckets"]


def percentiles(node: OpenSearchProcess, index: str, records: int) -> float:
    """Seconds for percentiles by metric and hour."""
    figures = {
        "stats": {"stats": {"field": "value"}},
        "percentiles": {"percentiles": {"field": "value", "percents": [50, 95, 99]}},
    }
    hours = {"date_histogram": {"field": "time", "fixed_interval": "1h"}, "aggs": figures}
    start = time.perf_counter()
    metrics = by_metric(node, index, hours)
    seconds = time.perf_counter() - start
    counts = (hour["doc_count"] for metric in metrics for hour in metric["inner"]["buckets"])
    delivered("OpenSearch", sum(counts), records)
    return seconds
