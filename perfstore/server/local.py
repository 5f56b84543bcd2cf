"""`perfstore local`: the store's routes over this host's own files, on loopback with a token."""

from __future__ import annotations

import asyncio
import logging
import secrets
import signal
import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from perflog.internal.errors import PerflogError
from perfstore.cancelling import Cancellation, CancelledError
from perfstore.http.errors import Refusal
from perfstore.http.settings import LocalSettings
from perfstore.local import LocalCopy
from perfstore.server.app import create_app
from perfstore.server.ports import on_loopback, running, started, stop_event

log = logging.getLogger(__name__)

#: The pause between two looks at the files, as a multiple of the CPU time that the last one took.
_PAUSE = 50
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 2, 60


def run(copy: LocalCopy, port: int, notice: str, announce: Callable[[str], object]) -> None:
    """Serve until a signal ends it. `announce` gets the URL, with its token."""

    async def main() -> None:
        # A closed terminal ends it too, but under nohup SIGHUP must stay ignored.
        hang_up = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN)
        stop = stop_event(signal.SIGTERM, signal.SIGINT, *hang_up)
        copy.store.start()
        app = create_app(LocalSettings(notice), copy.store)
        token = _require_token(app)
        async with (
            started(app) as handler,
            on_loopback(handler, port) as url,
            running(_keep_refreshing(copy)),
        ):
            announce(f"{url}/?token={token}")
            await stop.wait()

    asyncio.run(main())


def _require_token(app: web.Application) -> str:
    """Return a new token. A request must have it in its URL, or in the cookie that this sets."""
    token = secrets.token_urlsafe(24)

    def cookie_name(request: web.Request) -> str:
        # A browser shares cookies between ports, and each port may lead to another host's pages.
        return f"perfstore-{request.host.partition(':')[2] or 80}"

    def is_right(given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, token)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_right(request.query.get("token", request.cookies.get(cookie_name(request), ""))):
            raise Refusal(403, "open the URL that `perfstore local` printed, with its token")
        return await handler(request.clone(rel_url=request.rel_url.without_query_params("token")))

    async def set_cookie(request: web.Request, response: web.StreamResponse) -> None:
        if response.status != 403 and is_right(request.query.get("token", "")):
            cookie = f"{cookie_name(request)}={token}; Path=/; HttpOnly; SameSite=Strict"
            response.headers.add("Set-Cookie", cookie)

    app.middlewares.append(check)
    app.on_response_prepare.append(set_cookie)
    return token


async def _keep_refreshing(copy: LocalCopy) -> None:
    cancellation = Cancellation()

    def refresh() -> float:
        began = time.thread_time()
        try:
            with cancellation.applied():
                copy.refresh()
        except CancelledError:
            pass
        except (PerflogError, OSError) as error:
            log.warning("the pages lack the newest records: %s", error)
        return time.thread_time() - began

    try:
        cost = 0.0
        while True:
            await asyncio.sleep(min(max(_MIN_PAUSE_SECONDS, cost * _PAUSE), _MAX_PAUSE_SECONDS))
            cost = await asyncio.to_thread(refresh)
    finally:
        cancellation.cancel()
