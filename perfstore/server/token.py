"""The token that keeps the machine's other users out of the plain port on loopback.

It is new at each start. A request has it in its URL, or in the cookie that such a request sets.
"""

from __future__ import annotations

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from perfstore.http import access
from perfstore.http.errors import Refusal

_TOKEN = web.AppKey("token", str)


def require_token(app: web.Application) -> None:
    app[_TOKEN] = secrets.token_urlsafe(24)
    app.middlewares.append(_check)
    app.on_response_prepare.append(_set_cookie)


def with_token(app: web.Application, url: str) -> str:
    """The address to give the user, for the port at `url`."""
    return f"{url}/?token={app[_TOKEN]}"


@web.middleware
async def _check(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not access.is_local(request):
        return await handler(request)
    cookie = request.cookies.get(_cookie_name(request), "")
    if not _is_right(request, request.query.get("token", cookie)):
        raise Refusal(403, "open the URL that perfstore printed when it started, with its token")
    return await handler(request.clone(rel_url=request.rel_url.without_query_params("token")))


async def _set_cookie(request: web.Request, response: web.StreamResponse) -> None:
    token = request.query.get("token", "")
    if response.status != 403 and _is_right(request, token):
        cookie = f"{_cookie_name(request)}={token}; Path=/; HttpOnly; SameSite=Strict"
        response.headers.add("Set-Cookie", cookie)


def _cookie_name(request: web.Request) -> str:
    # A browser shares cookies between ports, and each port may lead to another host's pages.
    return f"perfstore-{request.host.rpartition(']')[2].partition(':')[2] or 80}"


def _is_right(request: web.Request, given: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, request.app[_TOKEN])
