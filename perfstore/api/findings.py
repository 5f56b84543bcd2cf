"""`GET /v1/findings` and `/v1/explain`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime

from aiohttp import web

from perflog.internal.query.slips import nearest
from perfstore.api.answers import row_chunks
from perfstore.api.parameters import SELECTION, format_of, host_name, parameter, selection
from perfstore.api.replies import reply
from perfstore.client._judged import Judged
from perfstore.findings.service import Findings
from perfstore.http import access
from perfstore.http.keys import FINDINGS, STORE
from perfstore.http.streaming import Chunks
from perfstore.index import Selection
from perfstore.query.scope import Scope
from perfstore.questions.view import View


def add_routes(app: web.Application) -> None:
    app[FINDINGS] = service = Findings(app[STORE])

    async def judging(_: web.Application) -> AsyncIterator[None]:
        service.start()
        yield
        await asyncio.to_thread(service.close)

    app.cleanup_ctx.append(judging)
    app.router.add_get("/v1/findings", findings, allow_head=False)
    app.router.add_get("/v1/explain", explain, allow_head=False)


def judged(view: View, selected: Selection, host: str | None) -> Judged:
    """The findings, as the client returns them."""
    report = view.report(selected, host)
    rows, untold = (finding.as_row() for finding in report.findings), dict(report.untold)
    if host and (name := host.lower()) in untold:
        known = [row["host"] for row in view.hosts()]
        longer = next((each for each in known if each.startswith(f"{name}.")), None)
        if name not in known and (meant := longer or nearest(name, known)):
            untold[name] += f" (the nearest name is {meant})"
    return Judged(rows, len(report.verdicts) - len(untold), len(untold), untold)


async def findings(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format, selected = format_of(request, (*SELECTION, "host")), selection(request)
    host = parameter(request, "host", host_name)
    headers: dict[str, str] = {}

    def answer() -> Chunks:
        rows = judged(view, selected, host)
        headers.update(rows.headers())
        return row_chunks(rows, format)

    return await reply(request, format, answer, headers, _start(view, selected))


async def explain(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format, selected = format_of(request, (*SELECTION, "host", "metric")), selection(request)
    host, metric = parameter(request, "host", host_name), parameter(request, "metric", str)
    headers: dict[str, str] = {}

    def answer() -> Chunks:
        if host:
            reasons = view.untold(selected, host, metric)
            headers.update(Judged([], 1 - len(reasons), len(reasons), reasons).headers())
        return row_chunks(view.explain(selected, host, metric), format)

    return await reply(request, format, answer, headers, _start(view, selected))


def _start(view: View, selected: Selection) -> datetime:
    return Scope.of(view, selected.since, selected.until).since
