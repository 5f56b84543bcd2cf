"""Starting and stopping the store's ports."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import resource
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from perflog.internal.net.certificates import read_certificates
from perflog.internal.records.units import readable
from perfstore.api.upload import UPLOADS
from perfstore.archive.space import Space
from perfstore.http.errors import Refusal
from perfstore.http.keys import COUNTERS, INCIDENTS, NOTIFIER, SETTINGS, SPACE
from perfstore.http.settings import Limits, ServeSettings
from perfstore.notifying.ledger import Ledger
from perfstore.notifying.message import Sender
from perfstore.notifying.notifier import Notifier
from perfstore.notifying.receivers import read_checked
from perfstore.server.app import create_app
from perfstore.server.listener import Listener
from perfstore.server.memory import budget, collect_seldom, keep_trimming
from perfstore.server.sockets import listening, written
from perfstore.server.tls import CHUNK, TlsConnection
from perfstore.server.token import with_token
from perfstore.store import Store
from perfstore.trust.reload import Trust

log = logging.getLogger(__name__)

_LAST_REQUESTS_SECONDS = 0.5  # For queries and streams, once the uploads are done.
_MAX_STOP_SECONDS = 9
_BALLAST_SECONDS = 1


@dataclass(frozen=True)
class Endpoints:
    url: str
    #: The dashboard's address on loopback, with its token.
    local_url: str | None


def run(settings: ServeSettings) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the uploads in flight."""

    async def main() -> None:
        stop, loop = stop_event(signal.SIGTERM, signal.SIGINT), asyncio.get_running_loop()
        # Operators send this by habit after fetch-crl. It must not end the store.
        loop.add_signal_handler(signal.SIGHUP, log.info, "files are reloaded as they change")
        async with serving(settings):
            await stop.wait()

    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    collect_seldom()
    asyncio.run(main())


def stop_event(*signals: int) -> asyncio.Event:
    """An event that any of `signals` sets. The process then ends within 10 seconds."""
    stop = asyncio.Event()
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # asyncio still hears of the signal. This handler runs even while the loop is blocked.
        signal.signal(number, _start_deadline)
    return stop


def _start_deadline(*_: object) -> None:
    """End the process in time, whatever is stuck. The store is built to survive being killed."""

    def end() -> None:
        log.warning("stopping now, without waiting for the work that is left")
        os._exit(0)

    timer = threading.Timer(_MAX_STOP_SECONDS, end)
    timer.daemon = True
    timer.start()


@contextlib.contextmanager
def serving_in_thread(settings: ServeSettings) -> Iterator[Endpoints]:
    """As `serving`, for a program that has no event loop."""
    ready: Future[Endpoints] = Future()
    stop: Future[None] = Future()

    async def main() -> None:
        try:
            async with serving(settings) as endpoints:
                ready.set_result(endpoints)
                await asyncio.wrap_future(stop)
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(error)

    with ThreadPoolExecutor(1, "perfstore") as thread:
        ended = thread.submit(asyncio.run, main())
        try:
            yield ready.result()
        finally:
            stop.set_result(None)
            ended.result()


@contextlib.asynccontextmanager
async def serving(settings: ServeSettings) -> AsyncIterator[Endpoints]:
    """Serve for as long as the block lasts."""
    memory = budget(settings.memory)
    trust = Trust(
        cert=settings.cert,
        key=settings.key,
        ca_dir=settings.ca_dir,
        readers=settings.readers,
        bans=settings.bans,
        robots=settings.robots,
        require_crl=settings.require_crl,
    )
    receivers = read_checked(settings.notify) if settings.notify else []
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(Store(settings.data, settings.opensearch, memory=memory))
        log.info("the memory budget is %s", readable(memory, "B"))
        store.start(settings.keep_days, settings.keep_rollup_days)
        app = create_app(settings, store, trust)
        if settings.notify:
            app[NOTIFIER] = Notifier(Ledger(store.decisions), receivers, time.time)
        # The connections outlive the application, which sends its last answers through them.
        connections = stack.enter_context(contextlib.ExitStack())
        handler = await stack.enter_async_context(started(app))
        listener = Listener(trust, settings.limits, app[COUNTERS], handler)
        connections.callback(listener.abort)
        await stack.enter_async_context(running(listener.sweep()))
        app[SPACE].tend_ballast()
        await stack.enter_async_context(running(_keep_tending(app[SPACE])))
        # This runs before aiohttp's shutdown, which stops reading the bodies of open requests.
        stack.push_async_callback(app[UPLOADS].finish)

        sockets = stack.enter_context(listening(settings.host, settings.port))
        for sock in sockets:
            await stack.enter_async_context(running(listener.accept(sock)))
        port = sockets[0].getsockname()[1]
        url = f"https://{written(settings.host, port)}"
        if settings.notify:
            read = partial(read_checked, settings.notify)
            app[NOTIFIER].start(app[INCIDENTS], _sender(settings, port), read)
            stack.push_async_callback(asyncio.to_thread, app[NOTIFIER].close)
        local_url = None
        if settings.local_ui is not None:
            plain = await stack.enter_async_context(on_loopback(handler, settings.local_ui))
            local_url = with_token(app, plain)
            log.info("local UI on %s", local_url)
        log.info("listening on %s", url)
        yield Endpoints(url, local_url)
        log.info("stopping")


def _sender(settings: ServeSettings, port: int) -> Sender:
    names = read_certificates(settings.cert)[0].host_names or (os.uname().nodename,)
    url = settings.public_url or f"https://{written(names[0], port)}"
    return Sender(url, ("--url", url))


async def _keep_tending(space: Space) -> None:
    while True:
        await asyncio.sleep(_BALLAST_SECONDS)
        await asyncio.to_thread(space.tend_ballast)


@contextlib.asynccontextmanager
async def started(app: web.Application) -> AsyncIterator[Callable[[], asyncio.Protocol]]:
    """Run the application, and yield a function that makes the handler of one connection."""
    runner = web.AppRunner(app, shutdown_timeout=_LAST_REQUESTS_SECONDS)
    await runner.setup()
    try:
        assert runner.server is not None
        async with running(keep_trimming()):
            yield partial(_Handler, runner.server, app[SETTINGS].limits)
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def on_loopback(handler: Callable[[], asyncio.Protocol], port: int) -> AsyncIterator[str]:
    """Take plain HTTP on 127.0.0.1, and yield its URL."""
    with listening("127.0.0.1", port) as (sock,):
        server = await asyncio.get_running_loop().create_server(handler, sock=sock)
        with contextlib.closing(server):
            yield f"http://{written(*sock.getsockname())}"


@contextlib.asynccontextmanager
async def running(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """Run `work` as a task, and cancel it when the block ends."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


class _Handler(web.RequestHandler):  # type: ignore[type-arg,unused-ignore]
    """aiohttp's protocol with our limits, answering even a malformed request in JSON."""

    def __init__(self, server: web.Server, limits: Limits) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,  # The archive unpacks a body, within its limit.
            keepalive_timeout=limits.idle_time,
            max_line_size=limits.request_line,
            max_field_size=limits.header_size,
            max_headers=limits.headers,
            read_bufsize=CHUNK,
        )

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status != 400:
            return super().handle_error(request, status, exc, message)
        cause = "a malformed request: " + (message or "").partition("\n")[0][:200]
        link = self.transport
        who = f"{link.peer.subject} at " if isinstance(link, TlsConnection) else ""
        log.warning("refused a request from %s%s: 400 %s", who, request.remote, cause)
        response = Refusal(400, cause).response()
        response.force_close()
        return response
