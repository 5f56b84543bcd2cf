"""The application with all the routes. It serves the TLS port and the local UI."""

from __future__ import annotations

from collections import Counter

from aiohttp import web

from perfstore import dashboard, live
from perfstore.api import metrics, questions, upload, whoami
from perfstore.archive.space import Space
from perfstore.http.keys import COUNTERS, SETTINGS, SPACE, STORE, TRUST
from perfstore.http.lanes import add_lanes
from perfstore.http.settings import LocalSettings, ServeSettings
from perfstore.server.gate import add_gate
from perfstore.server.token import require_token
from perfstore.store import Store
from perfstore.trust.reload import Trust


def create_app(
    settings: ServeSettings | LocalSettings, store: Store, trust: Trust | None = None
) -> web.Application:
    app = web.Application(client_max_size=settings.limits.other_body)
    app[SETTINGS], app[STORE] = settings, store
    app[SPACE] = Space(store.data, settings.limits.reserve)
    if trust:
        app[TRUST] = trust
    app[COUNTERS] = Counter(uploads=0, upload_bytes=0, records=0, rejected_lines=0, refusals=0)
    add_gate(app)
    require_token(app)
    add_lanes(app)
    upload.add_routes(app)
    whoami.add_routes(app)
    questions.add_routes(app)
    metrics.add_routes(app)
    live.add_routes(app)
    dashboard.add_routes(app)
    return app
