"""`GET /v1/records`, `summary`, `export`, `hosts` and `rejected`."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from perflog.internal.query.summary import DEFAULT_BY, parse_by
from perflog.internal.times import parse_step
from perfstore.api.answers import record_chunks, row_chunks, summary_rows
from perfstore.api.parameters import (
    SELECTION,
    TEXT_FORMATS,
    choice,
    format_of,
    host_name,
    parameter,
    selection,
)
from perfstore.api.replies import reply
from perfstore.http import access

_EXTENSIONS = {"json": "jsonl", "csv": "csv", "parquet": "parquet"}


def add_routes(app: web.Application) -> None:
    for handler in (records, summary, export, hosts, rejected):
        app.router.add_get(f"/v1/{handler.__name__}", handler, allow_head=False)


async def records(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format, selected = format_of(request, SELECTION), selection(request)
    return await reply(
        request, format, lambda: record_chunks(view, selected, format), since=selected.since
    )


async def summary(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = format_of(request, (*SELECTION, "by", "step", "percentiles"))
    by = (parameter(request, "by", parse_by) or ()) if "by" in request.query else DEFAULT_BY
    step = parameter(request, "step", parse_step)
    approximate = choice(request, "percentiles", ("exact", "approximate")) == "approximate"
    selected = selection(request)
    rows = partial(summary_rows, view, selected, by, step, approximate)
    return await reply(request, format, lambda: row_chunks(rows(), format), since=selected.since)


async def export(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = format_of(request, SELECTION, ("parquet", *TEXT_FORMATS))
    selected = selection(request)
    headers = {"Content-Disposition": f'attachment; filename="records.{_EXTENSIONS[format]}"'}
    return await reply(
        request, format, lambda: record_chunks(view, selected, format), headers, selected.since
    )


async def hosts(request: web.Request) -> web.StreamResponse:
    view, format = access.view(request), format_of(request, ())
    # The catalogue has these rows, so a damaged segment of the past takes nothing from them.
    now = datetime.now(UTC)
    return await reply(request, format, lambda: row_chunks(view.hosts(), format), since=now)


async def rejected(request: web.Request) -> web.StreamResponse:
    view, format = access.view(request), format_of(request, ("host", "since", "until"))
    host, period = parameter(request, "host", host_name), selection(request)
    return await reply(
        request, format, lambda: row_chunks(view.rejected(host, period.since, period.until), format)
    )
