"""`GET /v1/job`."""

from __future__ import annotations

from aiohttp import web

from perfstore.api.answers import row_chunks
from perfstore.api.parameters import format_of, parameter
from perfstore.api.replies import reply
from perfstore.client._warnings import HINTS_HEADER, sentences_header
from perfstore.http import access
from perfstore.http.streaming import Chunks
from perfstore.jobs.answer import rows
from perfstore.jobs.search import search

_CUT = "the id has more jobs or records than one search keeps, so the earliest are left out"


def add_routes(app: web.Application) -> None:
    app.router.add_get("/v1/job", job, allow_head=False)


async def job(request: web.Request) -> web.StreamResponse:
    view, format = access.view(request), format_of(request, ("id", "host"))
    text, host = (parameter(request, name, str.strip) for name in ("id", "host"))
    headers: dict[str, str] = {}

    def answer() -> Chunks:
        found = search(view, text or "", host)
        headers.update(sentences_header(HINTS_HEADER, [_CUT] if found.is_cut else []))
        return row_chunks(rows(view, found.jobs), format)

    return await reply(request, format, answer, headers)
