"""What is new since the live page last asked.

A browser has six connections for each site, so six open streams would block every other page. The
page therefore asks once a second, with a watch's cursor. This route serves that page alone.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections import deque
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
from aiohttp import web

from perflog.internal.errors import UsageError
from perflog.internal.query.algebra import NOTHING, given, is_
from perflog.internal.query.filter import Filter, matcher, parse_filter
from perflog.internal.query.summary import Row
from perflog.internal.records.metrics import find_metric, meaning_of
from perfstore.decoding.rows import from_micros
from perfstore.http import access, lanes
from perfstore.index import Selection
from perfstore.live.cursor import parse_cursor
from perfstore.live.feed import Feed
from perfstore.live.fetch import fetch, named_metrics, seconds
from perfstore.live.keys import CLUSTER, FEED
from perfstore.live.replay import Replay, first_cursor
from perfstore.live.watch import require_room
from perfstore.query.scope import Scope
from perfstore.questions.view import View

#: The nodes go on publishing what a filter matches for this long after a page last asked.
_LEASE_SECONDS = 10
#: The page's first records are looked for this far back, and then further while they are few.
_LOOK_BACK_SECONDS = (60, 600, 3600)
_MAX_SECONDS = 100 * 365 * 86400
#: A page that is more reads of the archive behind than this, which is 1 MiB, starts anew.
_MAX_READS = 16
_MAX_RECORDS = 200
_MAX_HISTORIES = 8
_FETCH_SECONDS = 0.5
_STEPS = 200


class Updates:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._leases: dict[str, tuple[ExitStack, asyncio.TimerHandle]] = {}

    async def get(self, request: web.Request) -> web.Response:
        access.require_reader(request)
        text, metrics = request.query.get("where", "").strip(), named_metrics(request)
        if len(metrics) != 1:
            raise UsageError("name one metric")
        where = parse_filter(text) if text else None
        window = seconds(request, "seconds", 600, 0, _MAX_SECONDS)
        self._renew(request, text)
        (news, replay), (sample,) = await asyncio.gather(
            _news(request, where, window), fetch(request.app[CLUSTER], metrics, _FETCH_SECONDS)
        )
        nodes = sample["nodes"]
        hosts = request.query.getall("history", [])[:_MAX_HISTORIES]
        history = await _history(request, metrics[0], hosts, window) if hosts else []
        answer = {
            **news,
            "cursor": str(replay.cursor),
            "caught_up": replay.is_caught_up,
            "now": time.time(),
            "uptime": time.monotonic() - self._started,
            "unit": sample["unit"],
            "nodes": {
                name: node
                for name, node in nodes.items()
                if where is None or given(where, host=name) != NOTHING
            },
            "all_nodes": len(nodes),
            "history": history,
        }
        return web.json_response(answer)

    def _renew(self, request: web.Request, text: str) -> None:
        """All pages with one filter count as one watcher."""
        if text in self._leases:
            watching, timer = self._leases[text]
            timer.cancel()
        else:
            require_room(request.app[CLUSTER], text)
            watching = ExitStack()
            watching.enter_context(request.app[CLUSTER].watching(text))
        timer = asyncio.get_running_loop().call_later(_LEASE_SECONDS, self._end, text)
        self._leases[text] = watching, timer

    def _end(self, text: str) -> None:
        self._leases.pop(text)[0].close()


async def _news(
    request: web.Request, where: Filter | None, window: float
) -> tuple[dict[str, Any], Replay]:
    """The records since the page's cursor, or with `anew` those that replace all that it has.

    The page shows only the latest records. So one that is far behind, as after a large upload,
    does not read its way forward: it starts anew at the archive's end, as a new page does. It also
    does if the archive has been replaced, since its cursor then means nothing.
    """
    feed, asked = request.app[FEED], request.query.get("cursor")
    matches = matcher(where, datetime.now(UTC) - timedelta(seconds=window))
    cursor = parse_cursor(asked) if asked else None
    missed: list[Row] = []
    if cursor and cursor.epoch == feed.archive.epoch:
        replay = Replay(feed.archive, feed.pages, cursor, matches)
        records, missed = await _events(feed, replay)
        if replay.is_caught_up:
            return {"records": _named(records), "missed": missed, "anew": False}, replay
    # In this order no record is missed, and one that comes in between is in both lists.
    cursor = await asyncio.to_thread(first_cursor, feed.archive, None)
    stored = await lanes.run(request, partial(_stored, access.view(request), where, window))
    replay = Replay(feed.archive, feed.pages, cursor, matches)
    records, _ = await _events(feed, replay)
    stored += [each for each in records if each not in stored]
    return {"records": _named(stored), "missed": missed, "anew": True}, replay


def _stored(view: View, where: Filter | None, window: float) -> list[Row]:
    """The latest matching records that the store already has, however many others match."""
    for back in _LOOK_BACK_SECONDS:
        since = datetime.now(UTC) - timedelta(seconds=min(back, window))
        times = view.columns(Selection(where, since), _MAX_RECORDS).time
        if len(times) == _MAX_RECORDS or back >= window:
            break
    if not len(times):
        return []
    # Any number of records may share the earliest of those times, so they are read by themselves.
    first, later = (from_micros(int(times[0]) + micros) for micros in (0, 1))
    parts = Selection(where, first, later), Selection(where, later)
    found = [record for part in parts for record in view.records(part, limit=_MAX_RECORDS)]
    return [record.as_dict() for record in found[-_MAX_RECORDS:]]


async def _events(feed: Feed, replay: Replay) -> tuple[list[Row], list[Row]]:
    """The latest of the records that the watch has yet to pass, and any notice of a gap."""
    records: deque[bytes] = deque(maxlen=_MAX_RECORDS)
    missed: deque[bytes] = deque(maxlen=1)
    for _ in range(_MAX_READS):
        for event in (await feed.read(replay)).split(b"\n\n")[:-1]:
            kept = records if event.startswith(b"event: record") else missed
            kept.append(event.partition(b"\ndata: ")[2])
        if replay.is_caught_up:
            break
    return list(map(json.loads, records)), list(map(json.loads, missed))


def _named(records: list[Row]) -> list[Row]:
    """Each record with its metric's plain name and meaning, if the catalogue has them."""
    for record in records:
        known = meaning_of(record["system"], record["metric"], record["unit"])
        if known.plain:
            record |= {"called": known.called(record["params"]), "meaning": known.meaning}
    return records


async def _history(
    request: web.Request, metric: str, hosts: list[str], window: float
) -> list[dict[str, Any]]:
    """The stored samples that each node's lines begin with."""
    now, known = datetime.now(UTC), find_metric(metric)
    period = Scope(access.view(request), now - timedelta(seconds=window + 1), now).rounded()
    samples = period.where(is_("host", *hosts), is_("metric", metric))
    names = known.parameters if known else ()
    curves = await lanes.run(
        request, lambda: samples.curves("host", *names, step=period.step(_STEPS))
    )
    return [
        {
            "host": curve.labels["host"],
            "params": {
                name: curve.labels[name] for name in names if curve.labels[name] is not None
            },
            "x": curve.time.tolist(),
            "y": np.nan_to_num(curve.sum / curve.count).tolist(),
        }
        for curve in curves
    ]
