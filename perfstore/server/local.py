"""`perfstore local`: the store's routes over this host's own files, on loopback with a token."""

from __future__ import annotations

import asyncio
import logging
import signal
import time
from collections.abc import Callable

from perflog.internal.errors import PerflogError
from perfstore.cancelling import Cancellation, CancelledError
from perfstore.http.settings import LocalSettings
from perfstore.local import DeletedError, LocalCopy
from perfstore.server.app import create_app
from perfstore.server.ports import on_loopback, running, started, stop_event
from perfstore.server.token import with_token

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
        async with (
            started(app) as handler,
            on_loopback(handler, port) as url,
            running(_keep_refreshing(copy, stop)),
        ):
            announce(with_token(app, url))
            await stop.wait()

    asyncio.run(main())


async def _keep_refreshing(copy: LocalCopy, stop: asyncio.Event) -> None:
    cancellation = Cancellation()

    def refresh() -> float:
        began = time.process_time()
        try:
            with cancellation.applied():
                copy.refresh()
        except CancelledError:
            pass
        except DeletedError:
            raise
        except (PerflogError, OSError) as error:
            log.warning("the pages lack the newest records: %s", error)
        return time.process_time() - began

    try:
        cost = 0.0
        while True:
            await asyncio.sleep(min(max(_MIN_PAUSE_SECONDS, cost * _PAUSE), _MAX_PAUSE_SECONDS))
            cost = await asyncio.to_thread(refresh)
    except DeletedError as error:
        log.error("%s", error)
        stop.set()
    finally:
        cancellation.cancel()
