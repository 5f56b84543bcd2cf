"""Running queries in threads, so that no caller can starve the store or outlast its connection.

A query starts as a light one. If it is still running after `Limits.light_time`, it is heavy: it
goes on if a heavy turn is free, and is otherwise stopped, to start again when its turn comes. So
nothing has to guess what a query will cost. One that runs out of memory is tried once more, with no
other heavy one beside it. Uploads have threads of their own.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from aiohttp import web

from perfstore.cancelling import Cancellation
from perfstore.http import access
from perfstore.http.errors import Refusal
from perfstore.http.keys import SETTINGS
from perfstore.index import ShortOfMemoryError

_T = TypeVar("_T")

_GUARD_SECONDS = 0.1
_QUERIES_PER_SITE = 4


class Lane:
    """The turns of one kind of caller, which no other kind can take."""

    def __init__(self, name: str, *, light: int, heavy: int, queue: int, patience: float) -> None:
        self.light = asyncio.Semaphore(light)
        self.heavy, self.heavy_turns = asyncio.Semaphore(heavy), heavy
        self.alone = asyncio.Semaphore(1)
        #: A turn to make the next chunk of a long answer, and a place for one that is being sent.
        self.sending = asyncio.Semaphore(heavy)
        self.long_answers = asyncio.Semaphore(16)
        #: How long to wait in the queue, and for a client that has stopped reading.
        self.patience = patience
        self.threads = ThreadPoolExecutor(light + 2 * heavy + 1, name)
        self.queries: set[Query] = set()
        self._room = queue

    async def queue_for(self, turns: asyncio.Semaphore) -> None:
        """Acquire `turns`, or raise a 503 if the queue is full or too slow."""
        if self._room > 0 or not turns.locked():
            self._room -= 1
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.patience):
                        await turns.acquire()
                        return
            finally:
                self._room += 1
        raise Refusal(503, "the store is busy with other heavy queries", retry_after=30)


class Query:
    """One request's work, a step at a time. Get one from `opened`."""

    def __init__(self, lane: Lane, light_time: float) -> None:
        self.lane = lane
        #: What the work leaves open between steps. It is closed in a thread, after the last one.
        self.resources = ExitStack()
        self._light_time = light_time
        self._cancellation = Cancellation()
        self._step: Future[Any] | None = None

    async def start(self, work: Callable[[], _T]) -> _T:
        """The first step, which may be stopped and run again."""
        with suppress(ShortOfMemoryError):
            return await self._beside_others(work)
        await self._reset()
        return await self._alone(work)

    async def go_on(self, work: Callable[[], _T]) -> _T:
        """A further step of a long answer."""
        await self.lane.sending.acquire()
        return await asyncio.shield(self._submit(work, [self.lane.sending]))

    def cancel(self) -> None:
        self._cancellation.cancel()

    def close(self) -> None:
        if self._step is None or self._step.done():
            self.lane.threads.submit(self.resources.close)
        else:  # A generator cannot be closed while it runs.
            self.cancel()
            self._step.add_done_callback(lambda _: self.resources.close())

    async def _beside_others(self, work: Callable[[], _T]) -> _T:
        lane = self.lane
        await lane.light.acquire()
        turns = [lane.light]
        step = self._submit(work, turns)
        await asyncio.wait([step], timeout=self._light_time)
        if step.done():
            return step.result()
        if not lane.heavy.locked():
            await lane.heavy.acquire()
            turns[0] = lane.heavy
            lane.light.release()
            return await asyncio.shield(step)
        self._cancellation.cancel()
        await asyncio.wait([step])
        await self._reset()
        await lane.queue_for(lane.heavy)
        return await asyncio.shield(self._submit(work, [lane.heavy]))

    async def _alone(self, work: Callable[[], _T]) -> _T:
        """Run `work` with every heavy turn. Two queries that gathered them at once could stall."""
        turns = [self.lane.alone] + [self.lane.heavy] * self.lane.heavy_turns
        with ExitStack() as taken:
            for turn in turns:
                await self.lane.queue_for(turn)
                taken.callback(turn.release)
            taken.pop_all()
        return await asyncio.shield(self._submit(work, turns))

    async def _reset(self) -> None:
        await asyncio.wrap_future(self.lane.threads.submit(self.resources.pop_all().close))
        self._cancellation = Cancellation()

    def _submit(self, work: Callable[[], _T], turns: list[asyncio.Semaphore]) -> asyncio.Future[_T]:
        """Run `work`, and keep its turns until the thread is free, even if no one waits for it."""

        def applied() -> _T:
            with self._cancellation.applied():
                self._cancellation.check()
                return work()

        def ended(step: asyncio.Future[_T]) -> None:
            for turn in turns:
                turn.release()
            step.exception()  # Or asyncio would log the error of a step that no one waits for.

        self._step = running = self.lane.threads.submit(applied)
        step = asyncio.wrap_future(running)
        step.add_done_callback(ended)
        return step


_READERS = web.AppKey("readers_lane", Lane)
_SITES = web.AppKey("sites_lane", Lane)
_SHARES: web.AppKey[WeakValueDictionary[object, asyncio.Semaphore]] = web.AppKey("sites_shares")


def add_lanes(app: web.Application) -> None:
    queue = app[SETTINGS].limits.queued_queries
    app[_READERS] = Lane("reader-query", light=6, heavy=2, queue=queue, patience=300)
    app[_SITES] = Lane("site-query", light=2, heavy=1, queue=queue, patience=30)
    app[_SHARES] = WeakValueDictionary()

    async def cancel_all(app: web.Application) -> None:
        for query in app[_READERS].queries | app[_SITES].queries:
            query.cancel()

    app.on_shutdown.append(cancel_all)


async def run(request: web.Request, work: Callable[[], _T]) -> _T:
    """Call `work` in the caller's lane. It may be stopped midway and called again."""
    async with opened(request) as query:
        return await query.start(work)


@asynccontextmanager
async def opened(request: web.Request) -> AsyncIterator[Query]:
    """A query in the caller's lane. If the client hangs up, it stops and the block is left."""
    app, names = request.app, access.view(request).names
    lane = app[_READERS if names is None else _SITES]
    query = Query(lane, app[SETTINGS].limits.light_time)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(_while_connected(request))
        if names is not None:  # One site must not fill the lane that all sites share.
            share = app[_SHARES].setdefault(names, asyncio.Semaphore(_QUERIES_PER_SITE))
            await stack.enter_async_context(share)
        lane.queries.add(query)
        stack.callback(lane.queries.discard, query)
        stack.callback(query.close)
        yield query


@asynccontextmanager
async def _while_connected(request: web.Request) -> AsyncIterator[None]:
    # aiohttp can only cancel every handler whose client has left, and an upload must not be.
    async def guard() -> None:
        while request.transport is not None and not request.transport.is_closing():
            await asyncio.sleep(_GUARD_SECONDS)
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            guarding = asyncio.create_task(guard())
            try:
                yield
            finally:
                guarding.cancel()
    except TimeoutError:
        if deadline.expired():
            raise ConnectionResetError("the client hung up") from None
        raise
