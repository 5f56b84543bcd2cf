"""Sending an answer of any length, which a thread makes no faster than the client takes it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

from aiohttp import HttpVersion11, web

from perfstore.http import access, lanes
from perfstore.http.errors import Refusal

Chunks = Generator[bytes, None, None]


async def stream(
    request: web.Request, answer: Callable[[], Chunks], headers: Callable[[bool], dict[str, str]]
) -> web.StreamResponse:
    """Send the chunks of `answer()`. If they fail midway, the gate breaks the connection.

    Both functions run in a thread. `headers` comes second, and is told if the answer is empty.
    """
    names = access.view(request).names
    async with lanes.opened(request) as query:

        def begin() -> tuple[Chunks, bytes, bytes, dict[str, str]]:
            chunks = query.resources.enter_context(closing(answer()))
            first = next(chunks, b"")
            return chunks, first, next(chunks, b""), headers(not first)

        # The headers wait for this, so that most failures get a status of their own.
        chunks, chunk, following, fields = await query.start(begin)
        if not following:
            return web.Response(body=chunk, headers=fields)
        if request.version < HttpVersion11:
            raise Refusal(505, "a long answer needs HTTP/1.1, which can show that it is whole")
        await query.lane.queue_for(query.lane.long_answers)
        try:
            response, chunk = web.StreamResponse(headers=fields), chunk + following
            await response.prepare(request)
            while chunk:
                if access.view(request).names not in (names, None):
                    raise Refusal(403, "the caller's rights changed during the answer")
                try:
                    await asyncio.wait_for(response.write(chunk), query.lane.patience)
                except TimeoutError:
                    raise Refusal(408, "the client stopped reading") from None
                chunk = await query.go_on(partial(next, chunks, b""))
        finally:
            query.lane.long_answers.release()
    await response.write_eof()
    return response
