"""`stats.count` with a statsd sink, against a counter in memory and a statsd client."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import mock

import prometheus_client
import statsd

import perflog.stats
from benchmarks.harness import Result, delivered, interleave

CALLS = 200_000
# The statsd package sends a datagram for each call, and the receiver's buffer must hold them all.
DATAGRAMS = 200


def run(scratch: Path) -> Iterator[Result]:
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        host, port = server.getsockname()
        settings = {"PERFLOG_STATSD": f"{host}:{port}", "PERFLOG_DIR": "", "ARC_CONFIG": os.devnull}
        with mock.patch.dict(os.environ, settings):
            contestants = {
                "ours": lambda: _ours(server),
                "prometheus": _prometheus,
                "statsd": lambda: min(_statsd(server) for _ in range(10)),
            }
            costs = interleave(contestants, rounds=15)
    ours = costs["ours"]
    yield Result(
        "stats.count", "prometheus_client's Counter.inc", ours, costs["prometheus"], "µs", 1
    )
    yield Result("stats.count", "the statsd package", ours, costs["statsd"], "µs", 10)


def _ours(server: socket.socket) -> float:
    stats = perflog.stats.get("bench")
    began = time.perf_counter()
    for _ in range(CALLS):
        stats.count("requests")
    stats.flush()
    seconds = time.perf_counter() - began
    delivered("stats.count", _received(server), CALLS)
    return seconds / CALLS * 1e6


def _prometheus() -> float:
    registry = prometheus_client.CollectorRegistry()
    counter = prometheus_client.Counter("requests", "Requests", registry=registry)
    began = time.perf_counter()
    for _ in range(CALLS):
        counter.inc()
    seconds = time.perf_counter() - began
    delivered("prometheus_client", int(registry.get_sample_value("requests_total")), CALLS)
    return seconds / CALLS * 1e6


def _statsd(server: socket.socket) -> float:
    client = statsd.StatsClient(*server.getsockname())
    began = time.perf_counter()
    for _ in range(DATAGRAMS):
        client.incr("requests")
    seconds = time.perf_counter() - began
    client.close()
    delivered("statsd", _received(server), DATAGRAMS)
    return seconds / DATAGRAMS * 1e6


def _received(server: socket.socket) -> int:
    total = 0
    with suppress(BlockingIOError):
        while True:
            total += int(server.recv(2000).rpartition(b":")[2].removesuffix(b"|c"))
    return total
