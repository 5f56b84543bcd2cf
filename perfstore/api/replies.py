"""Sending a query's answer, with headers that say what its rows cannot."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime

from aiohttp import web

from perflog.internal.query.slips import filter_slips, name_slips, period_slips, why_empty
from perflog.internal.query.summary import parse_by
from perfstore.api.parameters import host_name, parameter, selection
from perfstore.client._warnings import HINTS_HEADER, sentences_header
from perfstore.http import access
from perfstore.http.streaming import Chunks, stream

_CONTENT_TYPES = {
    "json": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}


async def reply(
    request: web.Request,
    format: str,
    answer: Callable[[], Chunks],
    headers: Mapping[str, str] | None = None,
    since: datetime | None = None,
) -> web.StreamResponse:
    """Send the chunks of `answer()`. It may add to `headers` before its first chunk.

    The answer has no record from before `since`, so the loss of an older one needs no warning.
    """
    view = access.view(request)

    def all_headers(is_empty: bool) -> dict[str, str]:
        return {
            "Content-Type": _CONTENT_TYPES[format],
            **sentences_header(HINTS_HEADER, _hints(request, is_empty)),
            **view.warning_headers(parameter(request, "host", host_name), since),
            **(headers or {}),
        }

    return await stream(request, answer, all_headers)


def _hints(request: web.Request, is_empty: bool) -> list[str]:
    """Likely slips in a query that is valid. They depend on its text alone."""
    where, period = parameter(request, "where", str), selection(request)
    return [
        *(filter_slips(where) if where else ()),
        *name_slips(parameter(request, "by", parse_by) or ()),
        *period_slips(period.since, period.until),
        *(why_empty(where) if where and is_empty else ()),
    ]
