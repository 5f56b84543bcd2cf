"""The current value on every node: `/v1/fetch`, and `/metrics` for Prometheus."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from aiohttp import web

from perflog.internal.errors import UsageError
from perflog.internal.records.units import as_number
from perflog.internal.times import parse_duration
from perfstore.http.access import require_reader
from perfstore.http.errors import Refusal
from perfstore.http.keys import COUNTERS
from perfstore.http.prometheus import CONTENT_TYPE, scrape_time
from perfstore.live.cluster import Cluster
from perfstore.live.keys import CLUSTER
from perfstore.live.prometheus import exposition

DEFAULT_WAIT = 5.0
MAX_WAIT = 60.0

_COUNTED = {
    "uploads": "Uploads that were given a receipt.",
    "upload_bytes": "Uncompressed bytes that were stored.",
    "records": "Records that were stored.",
    "rejected_lines": "Stored lines that gave no record.",
    "refusals": "Handshakes and requests that were refused.",
    "fetches": "Fetches of one metric.",
    "pulls": "Requests to one node for one metric.",
    "pushes": "Requests in which a node sent live metrics.",
}


async def fetch(cluster: Cluster, metrics: Iterable[str], wait: float) -> list[dict[str, Any]]:
    """The answer for each metric, after at most `wait` seconds."""
    complete = asyncio.Event()
    question = cluster.begin_fetch(metrics, complete.set)
    gave_up = False
    try:
        if question.awaited and wait > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(complete.wait(), wait)
            gave_up = True
    finally:
        cluster.end_fetch(question, gave_up=gave_up)
    return [cluster.answer(question, metric) for metric in question.metrics]


async def get_fetch(request: web.Request) -> web.Response:
    require_reader(request)
    metrics = named_metrics(request)
    if len(metrics) != 1:
        raise UsageError("name one metric, as in /v1/fetch?metric=loadavg")
    (answer,) = await fetch(request.app[CLUSTER], metrics, _wait(request))
    if all(node["status"] in ("pending", "down") for node in answer["nodes"].values()):
        body = {"error": "notready", **answer}
        return web.json_response(body, status=503, headers={"Retry-After": "1"})
    return web.json_response(answer)


async def get_metrics(request: web.Request) -> web.Response:
    require_reader(request)
    cluster = request.app[CLUSTER]
    wait = min(_wait(request), scrape_time(request) or MAX_WAIT)
    answers = await fetch(cluster, named_metrics(request) or sorted(cluster.metrics), wait)
    counts = request.app[COUNTERS] + cluster.counts
    own = {f"{name}_total": (meaning, counts[name]) for name, meaning in _COUNTED.items()}
    own["watchers"] = ("Open watches.", cluster.filters.total())
    own["subscriptions"] = ("Metrics that the nodes are pushing.", len(cluster.subscriptions))
    body = await asyncio.to_thread(exposition, answers, own)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})


def named_metrics(request: web.Request) -> list[str]:
    """The `metric` parameters, each of which may be a list with commas, or a 404."""
    names = ",".join(request.query.getall("metric", [])).split(",")
    known = request.app[CLUSTER].metrics
    for name in filter(None, names):
        if name not in known:
            raise Refusal(
                404, f"no live metric {name[:64]!r}; there are {', '.join(sorted(known))}"
            )
    return list(dict.fromkeys(filter(None, names)))


def seconds(request: web.Request, name: str, default: float, least: float, most: float) -> float:
    """A parameter that is a number of seconds, or a duration such as `500ms`."""
    text = request.query.get(name)
    if not text:
        return default
    with suppress(UsageError):
        number = as_number(text)
        number = parse_duration(text).total_seconds() if number is None else number
        if least <= number <= most:
            return number
    raise UsageError(f"{name} must be from {least:g} to {most:g} seconds")


def _wait(request: web.Request) -> float:
    return seconds(request, "wait", DEFAULT_WAIT, 0, MAX_WAIT)
