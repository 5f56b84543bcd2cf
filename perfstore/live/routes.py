"""The live routes, and the timer that expires their state."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator

from aiohttp import web

from perfstore.http.keys import SETTINGS, STORE
from perfstore.live import agents, fetch, watch
from perfstore.live.cluster import Cluster
from perfstore.live.feed import Feed
from perfstore.live.keys import CLUSTER, FEED
from perfstore.live.settings import MIN_REFRESH, SettingsFile
from perfstore.live.updates import Updates


def add_routes(app: web.Application) -> None:
    """Raises `UsageError` if the `--live-metrics` file is invalid."""
    settings = SettingsFile(app[SETTINGS].live_metrics)
    app[CLUSTER] = cluster = Cluster(settings.current)
    app[FEED] = feed = Feed(app[STORE])

    async def running(app: web.Application) -> AsyncIterator[None]:
        timer = asyncio.create_task(_keep_time(cluster, settings))
        async with feed.running():
            yield
        timer.cancel()

    async def shut_down(app: web.Application) -> None:
        cluster.close()

    app.cleanup_ctx.append(running)
    app.on_shutdown.append(shut_down)
    # A HEAD would hold a poll or a watch open with nothing to send.
    app.router.add_get("/v1/demand", agents.get_demand, allow_head=False)
    app.router.add_post("/v1/push", agents.post_push)
    app.router.add_get("/v1/fetch", fetch.get_fetch)
    app.router.add_get("/v1/watch", watch.get_watch, allow_head=False)
    app.router.add_get("/live/updates", Updates().get, allow_head=False)
    app.router.add_get("/metrics", fetch.get_metrics)


async def _keep_time(cluster: Cluster, settings: SettingsFile) -> None:
    for tick in itertools.count(1):
        await asyncio.sleep(MIN_REFRESH)
        cluster.advance()
        if tick % 10 == 0:
            cluster.expire()
            if await asyncio.to_thread(settings.reload):
                cluster.reconfigure(settings.current)
