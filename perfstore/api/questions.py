"""A route for each of the questions."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from aiohttp import HttpVersion11, web

from perfstore.http import access, lanes
from perfstore.http.errors import Refusal
from perfstore.http.keys import INCIDENTS, STORE
from perfstore.incidents.service import Incidents
from perfstore.questions.answer import Chunks
from perfstore.questions.asking import QUESTIONS, Asked


def add_routes(app: web.Application) -> None:
    app[INCIDENTS] = service = Incidents(app[STORE])

    async def judging(_: web.Application) -> AsyncIterator[None]:
        service.start()
        yield
        await asyncio.to_thread(service.close)

    app.cleanup_ctx.append(judging)
    for method, path in QUESTIONS:
        app.router.add_route(method, path, _answer)


async def _answer(request: web.Request) -> web.StreamResponse:
    """Send an answer of any length, which a thread makes no faster than the client takes it.

    If it fails midway, the gate breaks the connection.
    """
    view = access.view(request)
    if request.method != "GET":
        access.refuse_cross_site(request)
    asked = Asked(request.method, request.path, request.query.items())
    async with lanes.opened(request) as query:

        def begin() -> tuple[dict[str, str], bytes, bytes, Chunks]:
            headers, first, rest = asked.reply(view)
            query.resources.callback(rest.close)
            return headers, first, next(rest, b""), rest

        # The headers wait for this, so that most failures get a status of their own.
        headers, chunk, following, rest = await query.start(begin)
        if not following:
            return web.Response(body=chunk, headers=headers)
        if request.version < HttpVersion11:
            raise Refusal(505, "a long answer needs HTTP/1.1, which can show that it is whole")
        await query.lane.queue_for(query.lane.long_answers)
        try:
            response, chunk = web.StreamResponse(headers=headers), chunk + following
            await response.prepare(request)
            while chunk:
                if access.view(request).names not in (view.names, None):
                    raise Refusal(403, "the caller's rights changed during the answer")
                try:
                    await asyncio.wait_for(response.write(chunk), query.lane.patience)
                except TimeoutError:
                    raise Refusal(408, "the client stopped reading") from None
                chunk = await query.go_on(lambda: next(rest, b""))
        finally:
            query.lane.long_answers.release()
    await response.write_eof()
    return response
