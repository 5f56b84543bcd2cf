"""What all watchers share: one thread that reads the archive, and word of each new segment."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from perflog.internal.errors import PerflogError
from perfstore.live.pages import Pages
from perfstore.live.replay import Replay
from perfstore.store import Store

# How often to look for segments that another process has committed, while anyone waits.
_POLL_SECONDS = 0.2

_log = logging.getLogger(__name__)


class Feed:
    def __init__(self, store: Store) -> None:
        self.archive = store.archive
        self.pages = Pages(store.archive)
        self._store = store
        # With one thread, watchers take turns a page at a time and share the cache with no lock.
        self._thread = ThreadPoolExecutor(1, "watch")
        self._newest = 0
        self._grown = asyncio.Event()
        self._poll_now = asyncio.Event()
        self._waiting = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def committed() -> None:
            if self._waiting:
                loop.call_soon_threadsafe(self._poll_now.set)

        self._store.uploads.on_commit = committed
        poller = asyncio.create_task(self._poll_archive())
        try:
            yield
        finally:
            poller.cancel()
            await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    async def read(self, replay: Replay) -> bytes:
        """A watcher's next events."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, replay.read)

    async def wait_past(self, sequence: int, seconds: float) -> None:
        """Return when there is a later segment, or when the time is up."""
        self._waiting += 1
        self._poll_now.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self._newest <= sequence:
                        await self._grown.wait()
        finally:
            self._waiting -= 1

    async def _poll_archive(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self._waiting else None):
                    await self._poll_now.wait()
            self._poll_now.clear()
            try:
                newest = await loop.run_in_executor(self._thread, self.archive.newest)
            except (PerflogError, OSError) as error:
                _log.warning("cannot read the archive for the watchers: %s", error)
                continue
            if newest != self._newest:
                self._newest = newest
                self._grown.set()
                self._grown.clear()
