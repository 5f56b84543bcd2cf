"""The routes for agents: `/v1/demand` and `/v1/push`. A node's name is in its certificate."""

from __future__ import annotations

import asyncio
import random
import re

from aiohttp import web

from perflog.internal.errors import UsageError
from perfstore.http.access import require_host
from perfstore.http.errors import Refusal
from perfstore.live.cluster import MAX_NODES
from perfstore.live.keys import CLUSTER
from perfstore.live.node import Poll
from perfstore.live.push import parse_push

# How long a poll is held open, since firewalls drop a connection that is silent for long. The
# time is random, so that polls that were all answered at one moment drift apart again.
_HOLD_SECONDS = (15, 25)


async def get_demand(request: web.Request) -> web.Response:
    """Answer once the demand is no longer the `version` that the agent has."""
    cluster, name = request.app[CLUSTER], require_host(request).names[0]
    connection, seen = request.query.get("connection", ""), request.query.get("version", "0")
    if len(connection) > 64 or not re.fullmatch(r"[0-9]{1,18}", seen):
        raise UsageError("connection must be at most 64 characters, and version a number")
    if not cluster.has_room_for(name):
        raise Refusal(503, f"the store has its limit of {MAX_NODES} nodes", retry_after=60)

    woken = asyncio.Event()
    poll = Poll(woken.set, lambda: request.transport is not None)
    node = cluster.begin_poll(name, connection, int(seen), poll)
    timer = asyncio.get_running_loop().call_later(random.uniform(*_HOLD_SECONDS), poll.wake)
    is_answered = False
    try:
        if not cluster.is_closed:
            await woken.wait()
        if cluster.is_closed:
            raise Refusal(503, "the store is stopping", retry_after=1)
        if node.poll is not poll and poll.is_open():
            raise Refusal(409, f"another agent has connected as {name}; run one for each host")
        names = require_host(request).names  # It may have been revoked while it waited.
        is_answered = poll.is_open()
        return web.json_response({**cluster.demand(node, names), "names": names})
    finally:
        timer.cancel()
        cluster.end_poll(node, poll, hung_up=not is_answered)


async def post_push(request: web.Request) -> web.Response:
    name = require_host(request).names[0]
    request.app[CLUSTER].push(name, parse_push(await request.read()))
    return web.Response(status=204)
