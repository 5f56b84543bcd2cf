"""`/v1/watch`: records, samples and notices as server-sent events."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from perflog.internal.query.filter import matcher, parse_filter
from perflog.internal.records.record import format_time
from perflog.internal.times import parse_when
from perfstore.http.access import require_reader
from perfstore.http.errors import Refusal
from perfstore.live.cluster import Cluster
from perfstore.live.cursor import parse_cursor
from perfstore.live.fetch import DEFAULT_WAIT, fetch, named_metrics, seconds
from perfstore.live.keys import CLUSTER, FEED
from perfstore.live.replay import Replay, event, first_cursor
from perfstore.live.settings import DEFAULT_REFRESH, MIN_REFRESH

MAX_WATCHERS = 256
#: Few, because every node tests each line that it logs against every filter.
MAX_FILTERS = 32
MAX_INTERVAL = 3600.0

_HEARTBEAT_SECONDS = 5.0
_GUARD_SECONDS = 0.25
# The second header stops nginx from holding events back.
_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


async def get_watch(request: web.Request) -> web.StreamResponse:
    require_reader(request)
    cluster, feed = request.app[CLUSTER], request.app[FEED]
    text = request.query.get("where", "").strip()
    where = parse_filter(text) if text else None
    metrics = named_metrics(request)
    interval = seconds(request, "interval", DEFAULT_REFRESH, MIN_REFRESH, MAX_INTERVAL)
    if resumed := request.headers.get("Last-Event-ID"):
        cursor = parse_cursor(resumed)
    else:
        since = parse_when(request.query["since"], UTC) if request.query.get("since") else None
        cursor = await asyncio.to_thread(first_cursor, feed.archive, since)

    require_room(cluster, text)
    with cluster.watching(text):
        replay = Replay(feed.archive, feed.pages, cursor, matcher(where, cursor.since))
        return await _Watch(request, replay).run(metrics, interval)


def require_room(cluster: Cluster, where: str) -> None:
    """Raise a 429 unless there is room for one more watcher with this filter."""
    if cluster.filters.total() >= MAX_WATCHERS:
        raise Refusal(429, f"the store has its limit of {MAX_WATCHERS} watchers", retry_after=10)
    if where not in cluster.filters and len(cluster.filters) >= MAX_FILTERS:
        cause = f"the watchers have the limit of {MAX_FILTERS} different filters"
        raise Refusal(429, cause, retry_after=10)


class _Watch:
    """Each write waits for the client, and nothing more is read or fetched until it is done."""

    def __init__(self, request: web.Request, replay: Replay) -> None:
        self._request = request
        self._replay = replay
        self._response = web.StreamResponse(headers=_HEADERS)
        self._writing = asyncio.Lock()

    async def run(self, metrics: Sequence[str], interval: float) -> web.StreamResponse:
        await self._response.prepare(self._request)
        jobs = [self._guard(), self._send_records()]
        if metrics:
            jobs.append(self._send_samples(metrics, interval))
        tasks = list(map(asyncio.create_task, jobs))
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in ended:
            with suppress(ConnectionError):
                task.result()
        # Abort, because a clean end would wait for a stalled client and keep its place taken.
        if transport := self._request.transport:
            transport.abort()
        return self._response

    async def _guard(self) -> None:
        """End the watch when its client goes or may no longer read, even while a write waits."""
        while self._request.transport is not None and not self._request.app[CLUSTER].is_closed:
            require_reader(self._request)
            await asyncio.sleep(_GUARD_SECONDS)

    async def _send_records(self) -> None:
        feed, replay = self._request.app[FEED], self._replay
        has_caught_up, heartbeat = False, 0.0
        while True:
            if time.monotonic() >= heartbeat:
                # The heartbeat is an id with no event. One is sent at the start, so that a client
                # that is cut off before any record still resumes where it began.
                await self._send(f"id: {replay.cursor}\n\n".encode())
                heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
            events = await feed.read(replay)
            if replay.is_caught_up and not has_caught_up:
                has_caught_up = True
                events += event("caught-up", {}, replay.cursor)
            if events:
                await self._send(events)
            if replay.is_caught_up:
                await feed.wait_past(replay.cursor.sequence, heartbeat - time.monotonic())

    async def _send_samples(self, metrics: Sequence[str], interval: float) -> None:
        cluster, due = self._request.app[CLUSTER], time.monotonic()
        while True:
            known = [name for name in metrics if name in cluster.metrics]  # A reload may drop one.
            answers = await fetch(cluster, known, min(max(interval, 1), DEFAULT_WAIT))
            now = format_time(datetime.now(UTC))
            for answer in answers:
                await self._send(event("sample", {"time": now, **answer}))
            due = max(due + interval, time.monotonic())
            await asyncio.sleep(due - time.monotonic())

    async def _send(self, events: bytes) -> None:
        async with self._writing:
            require_reader(self._request)
            await self._response.write(events)
