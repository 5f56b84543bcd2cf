"""The middleware round every route: identify the caller, throttle, and turn errors into JSON."""

from __future__ import annotations

import asyncio
import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from perfstore.dashboard import refusal_page
from perfstore.http import access
from perfstore.http.errors import Refusal, as_refusal
from perfstore.http.keys import COUNTERS, SETTINGS
from perfstore.http.limits import Throttle
from perfstore.server.tls import TlsConnection

log = logging.getLogger(__name__)

_THROTTLE = web.AppKey("throttle", Throttle)

_HEADERS = {
    "Cache-Control": "no-store",
    # The chart library sets styles on its elements, and saves pictures through data: and blob:.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def add_gate(app: web.Application) -> None:
    limits = app[SETTINGS].limits
    app[_THROTTLE] = Throttle(limits.rate, limits.requests_per_route)
    app.middlewares.append(_gate)
    app.on_response_prepare.append(_add_headers)


@web.middleware
async def _gate(request: web.Request, handler: Handler) -> web.StreamResponse:
    if isinstance(request.transport, TlsConnection):
        access.identify(request, request.transport.peer)
        if task := asyncio.current_task():
            request.transport.stay_open_for(task)  # The task also sends the response.
    elif request.transport is not None and not request.secure:  # The only plain port is local.
        access.identify(request, None)
    try:
        caller = access.caller(request)
        if caller.is_reader and request.method in ("GET", "HEAD"):
            return await handler(request)
        resource = request.match_info.route.resource
        route = resource.canonical if resource else ""
        with request.app[_THROTTLE].admit(caller.name or caller.subject, route):
            return await handler(request)
    except (web.HTTPSuccessful, web.HTTPRedirection):
        raise
    except Exception as error:
        gone = request.transport is None or request.transport.is_closing()
        if isinstance(error, ConnectionError) and gone and request.method == "GET":
            return web.Response()  # A client ends a query by hanging up, so this is no error.
        return _refuse(request, as_refusal(error))


def _refuse(request: web.Request, refusal: Refusal) -> web.Response:
    request.app[COUNTERS]["refusals"] += 1
    # Throttled requests all log the same line, whatever their path, so that repeats are left out.
    path = "requests" if refusal.status == 429 else request.rel_url.raw_path[:300]
    who = f"{access.subject(request)} at {request.remote}"
    log.warning("refused %s %s from %s: %d %s", request.method, path, who, refusal.status, refusal)
    if request.writer.output_size and request.transport:
        # Part of the answer has been sent. Only a broken connection tells the client it is cut.
        request.transport.abort()
    is_for_a_person = "text/html" in request.headers.get("Accept", "")
    if is_for_a_person and not request.path.startswith(("/v1/", "/metrics")):
        response = refusal_page(request, refusal)
    else:
        response = refusal.response()
    # Untrusted callers are not throttled, so each of their attempts must cost them a handshake.
    if refusal.status == 403 or not request.content.is_eof():
        response.force_close()
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Server"] = "perfstore"
