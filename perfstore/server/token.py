"""The token that keeps the machine's other users out of the plain port on loopback.

It is new at each start. A request that has it in its URL sets a cookie, which lets later ones read.
A browser sends that cookie to every port of the host, so it is another secret, and decides nothing.
To mute or accept takes the token itself, which static/page.js keeps where only this port finds it.
"""

from __future__ import annotations

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from perfstore.http import access
from perfstore.http.errors import Refusal

_TOKEN, _COOKIE = web.AppKey("token", str), web.AppKey("cookie", str)


def require_token(app: web.Application) -> None:
    app[_TOKEN], app[_COOKIE] = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    app.middlewares.append(_check)
    app.on_response_prepare.append(_set_cookie)


def with_token(app: web.Application, url: str) -> str:
    """The address to give the user, for the port at `url`."""
    return f"{url}/?token={app[_TOKEN]}"


@web.middleware
async def _check(request: web.Request, handler: Handler) -> web.StreamResponse:
    # The page that asks for the token needs its style. These files hold no data.
    if not access.is_local(request) or request.path.startswith("/static/"):
        return await handler(request)
    cookie = request.cookies.get(_cookie_name(request), "")
    if "token" in request.query or request.method not in ("GET", "HEAD"):
        is_admitted = _has_token(request)
    else:
        is_admitted = _is_same(cookie, request.app[_COOKIE])
    if not is_admitted:
        raise Refusal(403, "open the URL that perfstore printed when it started, with its token")
    return await handler(request.clone(rel_url=request.rel_url.without_query_params("token")))


async def _set_cookie(request: web.Request, response: web.StreamResponse) -> None:
    if response.status != 403 and _has_token(request):
        value = request.app[_COOKIE]
        cookie = f"{_cookie_name(request)}={value}; Path=/; HttpOnly; SameSite=Strict"
        response.headers.add("Set-Cookie", cookie)


def _cookie_name(request: web.Request) -> str:
    # A browser shares cookies between ports, and each port may lead to another host's pages.
    return f"perfstore-{request.host.rpartition(']')[2].partition(':')[2] or 80}"


def _has_token(request: web.Request) -> bool:
    return _is_same(request.query.get("token", ""), request.app[_TOKEN])


def _is_same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
