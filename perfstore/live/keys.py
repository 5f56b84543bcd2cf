"""What the live routes find in their application."""

from __future__ import annotations

from aiohttp import web

from perfstore.live.cluster import Cluster
from perfstore.live.feed import Feed

CLUSTER = web.AppKey("cluster", Cluster)
FEED = web.AppKey("feed", Feed)
