"""`GET /v1/records`, `summary`, `explain`, `export`, `hosts` and `rejected`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator
from datetime import UTC
from functools import partial
from typing import Any, TypeVar

from aiohttp import web

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import parse_filter
from perflog.internal.query.summary import DEFAULT_BY, parse_by
from perflog.internal.times import parse_step, parse_when
from perfstore.api.answers import record_chunks, row_chunks
from perfstore.http import access
from perfstore.http.streaming import Chunks, Lane
from perfstore.index import Selection

_T = TypeVar("_T")

_READERS = web.AppKey("readers_lane", Lane)
_HOSTS = web.AppKey("hosts_lane", Lane)

_SELECTION = ("where", "since", "until")
_TEXT_FORMATS = ("json", "csv")
_CONTENT_TYPES = {
    "json": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
_EXTENSIONS = {"json": "jsonl", "csv": "csv", "parquet": "parquet"}


def add_routes(app: web.Application) -> None:
    app[_READERS] = Lane("reader-query", threads=4, places=16, patience=300)
    app[_HOSTS] = Lane("host-query", threads=1, places=4, patience=30)
    app.on_cleanup.extend([app[_READERS].close, app[_HOSTS].close])
    for handler in (records, summary, explain, export, hosts, rejected):
        app.router.add_get(f"/v1/{handler.__name__}", handler, allow_head=False)


def selection(request: web.Request) -> Selection:
    """What `where`, `since` and `until` ask for. A time that names no zone is UTC."""
    when = partial(parse_when, zone=UTC)
    where = _parameter(request, "where", parse_filter)
    return Selection(where, _parameter(request, "since", when), _parameter(request, "until", when))


async def records(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, _TEXT_FORMATS, others=_SELECTION)
    return await _answer(request, record_chunks(view, selection(request), format), format)


async def summary(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, _TEXT_FORMATS, others=(*_SELECTION, "by", "step"))
    by = (_parameter(request, "by", parse_by) or ()) if "by" in request.query else DEFAULT_BY
    rows = view.summary(selection(request), by, _parameter(request, "step", parse_step))
    return await _answer(request, row_chunks(rows, format), format)


async def explain(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, _TEXT_FORMATS, others=(*_SELECTION, "host", "metric"))
    host, metric = (_parameter(request, name, str) for name in ("host", "metric"))
    rows = view.explain(selection(request), host, metric)
    return await _answer(request, row_chunks(rows, format), format)


async def export(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, ("parquet", *_TEXT_FORMATS), others=_SELECTION)
    chunks = record_chunks(view, selection(request), format)
    return await _answer(request, chunks, format, f"records.{_EXTENSIONS[format]}")


async def hosts(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, _TEXT_FORMATS, others=())

    def rows() -> Generator[dict[str, Any], None, None]:
        yield from view.hosts()

    return await _answer(request, row_chunks(rows(), format), format)


async def rejected(request: web.Request) -> web.StreamResponse:
    view = access.view(request)
    format = _format(request, _TEXT_FORMATS, others=("host", "since", "until"))
    period = selection(request)
    rows = view.rejected(_parameter(request, "host", str), period.since, period.until)
    return await _answer(request, row_chunks(rows, format), format)


def _format(request: web.Request, formats: tuple[str, ...], others: Collection[str]) -> str:
    """The format asked for, by default the first. A misspelt parameter must not select all."""
    known = (*others, "format")
    for name in request.query:
        if name not in known:
            raise UsageError(f"no parameter is called {name[:40]!r}; use {', '.join(known)}")
    format = _parameter(request, "format", str) or formats[0]
    if format not in formats:
        raise UsageError(f"format: must be {' or '.join(formats)}")
    return format


def _parameter(request: web.Request, name: str, parse: Callable[[str], _T]) -> _T | None:
    text, *more = request.query.getall(name, [""])
    try:
        if more:
            raise UsageError("is given twice")
        return parse(text) if text.strip() else None
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


async def _answer(
    request: web.Request, chunks: Chunks, format: str, filename: str | None = None
) -> web.StreamResponse:
    headers = {"Content-Type": _CONTENT_TYPES[format]}
    if filename:
        headers["Content-Disposition"] = f'attachment; filename="{filename}"'
    lane = request.app[_READERS if access.caller(request).is_reader else _HOSTS]
    return await lane.stream(request, chunks, headers)
