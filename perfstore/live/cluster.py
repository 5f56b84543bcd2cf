"""The state of live data: the nodes, their cached values, and the demand on each.

The demand is what the store wants of a node: subscriptions (metrics to push regularly), pulls
(metrics to send once) and the watchers' filters. Nothing here does I/O or waits.
"""

from __future__ import annotations

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from perflog.internal.records.metrics import CATALOGUE
from perflog.internal.records.record import plain_number
from perfstore.live.filters import for_host
from perfstore.live.metric import Interest, LiveMetric
from perfstore.live.node import Cached, Node, Poll, Pull
from perfstore.live.push import Reading
from perfstore.live.settings import DEFAULT_REFRESH, LiveSettings

MAX_NODES = 10_000
#: Seconds for which a node that is down stays in the answers.
FORGET_AFTER = 3600.0

_UNITS = {row.name: row.unit for row in CATALOGUE if row.system == "sysinfo"}


@dataclass(eq=False)
class Fetch:
    """One client's question, from its start until it is answered."""

    metrics: tuple[str, ...]
    #: Called once `awaited` is empty.
    on_complete: Callable[[], None]
    #: Each (node, metric) that it is worth waiting for.
    awaited: set[tuple[str, str]] = field(default_factory=set)
    #: For each metric, the earliest reading that was fresh at the start. A value that goes stale
    #: while a slow node is waited for still counts, or that node would cost the others' values.
    fresh_from: dict[str, float] = field(default_factory=dict)


class Cluster:
    def __init__(self, settings: LiveSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.nodes: dict[str, Node] = {}
        self.metrics = {name: LiveMetric(refresh) for name, refresh in settings.refresh.items()}
        #: How many `fetches`, `pulls` and `pushes` there have been.
        self.counts: Counter[str] = Counter()
        #: How many watchers have each filter. The empty one matches everything.
        self.filters: Counter[str] = Counter()
        self.subscriptions: dict[str, float | None] = {}
        self.is_closed = False
        self._settings = settings
        self._clock = clock
        self._fetches: set[Fetch] = set()
        # A random start keeps an agent from taking a version or a pull for one that it had
        # from this store's previous run.
        self._version = self._changed_for_all = secrets.randbits(48)

    # The clients' side

    def begin_fetch(self, metrics: Iterable[str], on_complete: Callable[[], None]) -> Fetch:
        """Pull from each node that has no fresh value. `end_fetch` must follow."""
        now = self._clock()
        fetch = Fetch(tuple(dict.fromkeys(metrics)), on_complete)
        nodes = [node for node in self.nodes.values() if node.is_up(now)]
        for name in fetch.metrics:
            metric = self.metrics[name]
            metric.fetched(now, self._settings)
            fetch.fresh_from[name] = fresh_from = now - metric.lifetime
            for node in nodes:
                cached = node.cache.get(name)
                if cached is None or cached.received < fresh_from:
                    self._pull(node, name)
                    if not node.is_slow(name):
                        fetch.awaited.add((node.name, name))
        self.counts["fetches"] += len(fetch.metrics)
        self._update_subscriptions()
        self._fetches.add(fetch)
        return fetch

    def end_fetch(self, fetch: Fetch, *, gave_up: bool = False) -> None:
        """With `gave_up`, later fetches do not wait for the nodes that failed to answer."""
        self._fetches.discard(fetch)
        for name, metric in fetch.awaited if gave_up else ():
            if (node := self.nodes.get(name)) and metric in node.pulls:
                node.pulls[metric].overdue = True

    def answer(self, fetch: Fetch, metric: str) -> dict[str, Any]:
        """The answer of `/v1/fetch`, from the values that have arrived so far."""
        now, fresh_from = self._clock(), fetch.fresh_from[metric]
        readings = {
            name: self.nodes[name].reading(metric, fresh_from, now) for name in sorted(self.nodes)
        }
        # The unit is part of a Prometheus series' name, so a single node must not decide it.
        units = Counter(reading.unit for reading in readings.values() if reading.unit)
        unit = _UNITS.get(metric, units.most_common(1)[0][0]) if units else None
        nodes, values = {}, []
        for name, reading in readings.items():
            if reading.unit not in (None, unit):
                reading = Reading("error", error=f"its unit is {reading.unit}, not {unit}")
            cached = self.nodes[name].cache.get(metric)
            values += [instance.value for instance in reading.instances]
            nodes[name] = {
                "status": reading.status,
                "age": None if cached is None else round(now - cached.received, 3),
                "error": reading.error,
                "instances": [
                    {"params": params, "value": plain_number(value)}
                    for params, value in reading.instances
                ],
            }
        whole = (
            node["status"] == "unsupported" or (node["status"] == "ok" and not node["error"])
            for node in nodes.values()
        )
        is_known = any(node["status"] == "ok" for node in nodes.values())
        return {
            "metric": metric,
            "unit": unit,
            "sum": plain_number(math.fsum(values)) if is_known else None,
            "partial": not all(whole),
            "nodes": nodes,
        }

    @contextmanager
    def watching(self, where: str) -> Iterator[None]:
        """Have the nodes publish at once whatever matches `where`, while the block lasts."""
        self.filters[where] += 1
        if self.filters[where] == 1:
            self._wake_all()
        try:
            yield
        finally:
            self.filters[where] -= 1
            if not self.filters[where]:
                del self.filters[where]
                self._wake_all()

    # The nodes' side

    def has_room_for(self, name: str) -> bool:
        return name in self.nodes or len(self.nodes) < MAX_NODES

    def begin_poll(self, name: str, connection: str, seen: int, poll: Poll) -> Node:
        """Take a node's poll in place of any earlier one. `end_poll` must follow."""
        node = self.nodes.get(name) or self.nodes.setdefault(name, Node(name))
        node.wake()
        node.poll, node.heard, node.hung_up, node.seen = poll, self._clock(), False, seen
        if connection != node.connection:
            node.connection, node.changed = connection, self._next_version()
            node.cache = {
                metric: cached
                for metric, cached in node.cache.items()
                if self.metrics[metric].refresh is not None
            }
        if seen != self._version_for(node):
            poll.wake()
        return node

    def end_poll(self, node: Node, poll: Poll, *, hung_up: bool = False) -> None:
        if node.poll is poll:
            node.poll, node.heard, node.hung_up = None, self._clock(), hung_up
            if hung_up:
                self._close_pulls(node, self.metrics)

    def demand(self, node: Node, names: Iterable[str] = ()) -> dict[str, Any]:
        """A node's whole demand, and not only what changed, so that a lost reply does no harm.

        `names` are all those that the node's records may carry.
        """
        filters = {for_host(text, name) for text in self.filters for name in {node.name, *names}}
        return {
            "version": self._version_for(node),
            "subscriptions": self.subscriptions,
            "pulls": {metric: pull.version for metric, pull in node.pulls.items()},
            "filters": [""] if "" in filters else sorted(filter(None, filters)),
        }

    def push(self, name: str, readings: dict[str, Reading]) -> None:
        node, now = self.nodes.get(name), self._clock()
        self.counts["pushes"] += 1
        if node is not None:  # Otherwise the store restarted, and the node's poll is on its way.
            known = readings.keys() & self.metrics.keys()
            node.cache.update({metric: Cached(readings[metric], now) for metric in known})
            self._close_pulls(node, known)

    # Time and settings

    def advance(self) -> None:
        """Let metrics that nobody fetches become idle."""
        now = self._clock()
        for metric in self.metrics.values():
            metric.advance(now, self._settings)
        self._update_subscriptions()

    def expire(self) -> None:
        """Stop waiting for nodes that are down, and forget what is too old."""
        now = self._clock()
        static = [name for name, metric in self.metrics.items() if metric.refresh is None]
        for node in list(self.nodes.values()):
            if not node.is_up(now):
                self._close_pulls(node, list(node.pulls))
                node.wake()
                if now - node.heard > FORGET_AFTER:
                    del self.nodes[node.name]
            for name in node.cache.keys() & static:
                # A static value is kept for the whole connection, but not a failure to get it.
                reading, received = node.cache[name]
                if reading.status == "error" and now - received > DEFAULT_REFRESH:
                    del node.cache[name]

    def reconfigure(self, settings: LiveSettings) -> None:
        """Each metric whose refresh interval changes becomes idle, with an empty cache."""
        kept = {
            name: metric
            for name, metric in self.metrics.items()
            if (name, metric.refresh) in settings.refresh.items()
        }
        removed = self.metrics.keys() - settings.refresh.keys()
        for node in self.nodes.values():
            node.cache = {name: cached for name, cached in node.cache.items() if name in kept}
            self._close_pulls(node, removed)
        self.metrics = {
            name: kept.get(name) or LiveMetric(r) for name, r in settings.refresh.items()
        }
        self._settings = settings
        self.advance()

    def close(self) -> None:
        """Release every poll and fetch, as the store is stopping."""
        self.is_closed = True
        self._wake_all()
        for fetch in self._fetches:
            fetch.on_complete()

    def _pull(self, node: Node, metric: str) -> None:
        if metric not in node.pulls:
            node.changed = self._next_version()
            node.pulls[metric] = Pull(node.changed)
            self.counts["pulls"] += 1
            node.wake()

    def _close_pulls(self, node: Node, metrics: Iterable[str]) -> None:
        """Stop waiting for these metrics. The node need not be told: it answers a pull once."""
        closed = {(node.name, metric) for metric in metrics if node.pulls.pop(metric, None)}
        for fetch in self._fetches if closed else ():
            fetch.awaited -= closed
            if not fetch.awaited:
                fetch.on_complete()

    def _update_subscriptions(self) -> None:
        subscriptions = {
            name: metric.refresh
            for name, metric in self.metrics.items()
            if metric.state is Interest.SUBSCRIBED
        }
        if subscriptions != self.subscriptions:
            self.subscriptions = subscriptions
            self._wake_all()

    def _wake_all(self) -> None:
        self._changed_for_all = self._next_version()
        for node in self.nodes.values():
            node.wake()

    def _version_for(self, node: Node) -> int:
        return max(self._changed_for_all, node.changed)

    def _next_version(self) -> int:
        self._version += 1
        return self._version
