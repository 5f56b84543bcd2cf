"""Live data: from a logged record to the callback, and fetches as the cluster grows.

There is no peer. Times stand against their targets, and each cluster against ten times the cost
of one a tenth its size.
"""

from __future__ import annotations

import asyncio
import json
import resource
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import aiohttp
import psutil

from benchmarks.harness import Result, delivered
from perflog.internal.records.record import Record
from perfstore.demo.authority import Authority, Credential
from tests.support.live import AgentProcess, client_of
from tests.support.store import StoreProcess

_SIZES = (10, 100, 1000)
# As everywhere, ten times the work in at most twelve times the cost counts as linear.
_LINEAR = 10 / 12
_REFRESH = 2
_PULLED = ("memfree", "memavailable", "swapused", "memtotal", "diskfree")

# Each record's value is its number. Its time is when it was logged.
_WRITER = """
import sys, time, perflog
log = perflog.get_logger("backends")
for number in range(int(sys.argv[2])):
    log.value(sys.argv[1], number)
    time.sleep(float(sys.argv[3]))
"""


def run(scratch: Path) -> Iterator[Result]:
    authority = Authority(scratch / "ca")
    yield from _watching(scratch, authority)

    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    hosts = [authority.host(f"node{number}.example.org") for number in range(max(_SIZES))]
    costs = {}
    for size in _SIZES:
        with StoreProcess(scratch / f"store{size}", authority) as store:
            costs[size] = asyncio.run(_fetching(store, hosts[:size]))
    for small, large in pairwise(_SIZES):
        for (work, unit), cost in costs[large].items():
            linear = costs[small][work, unit] * large / small
            against = f"10 × {small} agents"
            yield Result(f"{work}, {large:,} agents", against, cost, linear, unit, _LINEAR)
    memory = costs[_SIZES[-1]]["The store's memory", "MB"]
    yield Result(f"The store's memory, {_SIZES[-1]:,} agents", "the target", memory, 1000, "MB", 1)


def _watching(scratch: Path, authority: Authority) -> Iterator[Result]:
    with (
        StoreProcess(scratch / "store", authority) as store,
        AgentProcess(store, scratch / "ce") as agent,
    ):
        agent.ready()
        apart = statistics.median(_delays(store, agent, "apart", count=15, pause=1.13))
        yield Result(
            "Record to callback, over 1 s apart, median", "the target", apart, 250, "ms", 1
        )
        steady = max(_delays(store, agent, "steady", count=1500, pause=0.01))
        yield Result("Record to callback, 100 a second, worst", "the target", steady, 1500, "ms", 1)
        started = time.perf_counter()
        agent.process.terminate()
        agent.process.wait()
        stopping = 1000 * (time.perf_counter() - started)
        yield Result("Stopping the agent", "the target", stopping, 1000, "ms", 1)


def _delays(
    store: StoreProcess, agent: AgentProcess, metric: str, count: int, pause: float
) -> list[float]:
    delays = {}
    with client_of(store) as client:
        watch = client.iter_watch(where=f"metric = {metric}", timeout=10)
        next(watch)
        command = [sys.executable, "-c", _WRITER, metric, str(count), str(pause)]
        with subprocess.Popen(command, env={"ARC_CONFIG": str(agent.arcconf)}):
            while len(delays) < count and (items := next(watch)):
                now = time.time()
                for item in items:
                    if isinstance(item, Record):
                        delays[item.value] = 1000 * (now - item.time.timestamp())
        watch.close()
    delivered("the watch", len(delays), count)
    return list(delays.values())


async def _fetching(store: StoreProcess, hosts: list[Credential]) -> dict[tuple[str, str], float]:
    server, ready = psutil.Process(store.process.pid), asyncio.Semaphore(0)
    agents = []
    for host in hosts:
        agents.append(asyncio.create_task(_simulated_agent(store, host, ready)))
        await ready.acquire()

    async with _session(store, store.reader) as session:

        async def fetch(metric: str) -> float:
            started = time.perf_counter()
            async with session.get("/v1/fetch", params={"metric": metric, "wait": 60}) as response:
                body = await response.read()
            elapsed = 1000 * (time.perf_counter() - started)
            delivered("the fetch", json.loads(body)["sum"], len(hosts))
            await asyncio.sleep(0.5)
            return elapsed

        pulled = statistics.median([await fetch(metric) for metric in _PULLED])
        for _ in range(2 * _REFRESH + 2):  # Until every agent is pushing.
            await fetch("loadavg")
        started, used = time.monotonic(), _cpu_seconds(server)
        cached = statistics.median([await fetch("loadavg") for _ in range(16)])
        share = (_cpu_seconds(server) - used) / (time.monotonic() - started)
    memory = server.memory_info().rss / 1e6
    for agent in agents:
        agent.cancel()
    await asyncio.wait(agents)
    return {
        ("A fetch that pulls", "ms"): pulled,
        ("A fetch from the cache", "ms"): cached,
        (f"The store's CPU with a push every {_REFRESH} s", "ms/s"): 1000 * share,
        ("The store's memory", "MB"): memory,
    }


async def _simulated_agent(store: StoreProcess, host: Credential, ready: asyncio.Semaphore) -> None:
    """The agent's side of the protocol, on connections of its own, with 1 for every metric."""
    reading = {"status": "ok", "instances": [{"params": {}, "value": 1}]}
    readings = {name: {**reading, "unit": "B"} for name in _PULLED}
    readings["loadavg"] = {**reading, "unit": "count"}
    demand: dict = {"version": 0, "pulls": {}, "subscriptions": {}}

    async with _session(store, host) as session, asyncio.TaskGroup() as tasks:

        async def push(metrics: set[str]) -> None:
            if metrics:
                async with session.post("/v1/push", json={m: readings[m] for m in metrics}):
                    pass

        async def push_on_schedule() -> None:
            while True:
                await asyncio.sleep(_REFRESH - time.time() % _REFRESH)
                await push(set(demand["subscriptions"]))

        tasks.create_task(push_on_schedule())
        while True:
            seen = {"connection": "1", "version": demand["version"]}
            async with session.get("/v1/demand", params=seen) as response:
                answered, demand = demand["pulls"], await response.json()
            if not seen["version"]:
                ready.release()
            await push({name for name, _ in demand["pulls"].items() - answered.items()})


def _session(store: StoreProcess, credential: Credential) -> aiohttp.ClientSession:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(store.authority.credential.cert)
    context.load_cert_chain(credential.cert, credential.key)
    connector = aiohttp.TCPConnector(ssl=context, keepalive_timeout=60)
    return aiohttp.ClientSession(store.url, connector=connector, raise_for_status=True)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
