"""Sending an answer of any length, which a thread makes no faster than the client takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from aiohttp import HttpVersion11, web

from perfstore.http import access
from perfstore.http.errors import Refusal

Chunks = Generator[bytes, None, None]


class Lane:
    """Threads and places for one kind of caller, which neither uploads nor others can take."""

    def __init__(self, name: str, *, threads: int, places: int, patience: float) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._places = asyncio.Semaphore(places)
        #: How long to wait for a place, and for a client that has stopped reading.
        self._patience = patience

    async def close(self, app: web.Application) -> None:
        self._threads.shutdown(wait=False)

    async def stream(
        self, request: web.Request, chunks: Chunks, headers: dict[str, str]
    ) -> web.StreamResponse:
        """Answer with `chunks`. If they fail midway, the gate breaks the connection."""
        try:
            await asyncio.wait_for(self._places.acquire(), self._patience)
        except TimeoutError:
            raise Refusal(503, "the store is busy with other queries", retry_after=30) from None
        step: Future[bytes] | None = None

        async def next_chunk() -> bytes:
            nonlocal step
            step = self._threads.submit(next, chunks, b"")
            return await asyncio.wrap_future(step)

        try:
            # Asked for before the headers go, so that most failures get a status of their own.
            chunk = await next_chunk()
            following = chunk and await next_chunk()
            if not following:
                return web.Response(body=chunk, headers=headers)
            return await self._send(request, chunk + following, next_chunk, headers)
        finally:
            self._places.release()
            self._threads.submit(_close_after, step, chunks)

    async def _send(
        self,
        request: web.Request,
        chunk: bytes,
        next_chunk: Callable[[], Awaitable[bytes]],
        headers: dict[str, str],
    ) -> web.StreamResponse:
        if request.version < HttpVersion11:
            raise Refusal(505, "a long answer needs HTTP/1.1, which can show that it is whole")
        names = access.view(request).names
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        while chunk:
            if access.view(request).names not in (names, None):
                raise Refusal(403, "the caller's rights changed during the answer")
            try:
                await asyncio.wait_for(response.write(chunk), self._patience)
            except TimeoutError:
                raise Refusal(408, "the client stopped reading") from None
            chunk = await next_chunk()
        await response.write_eof()
        return response


def _close_after(step: Future[bytes] | None, chunks: Chunks) -> None:
    """A generator cannot be closed while it runs, as it still may when a handler is cancelled."""
    if step and not step.cancelled():
        wait([step])
    chunks.close()
