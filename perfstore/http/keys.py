"""What the routes find in their application."""

from __future__ import annotations

from collections import Counter

from aiohttp import web

from perfstore.archive.space import Space
from perfstore.http.settings import LocalSettings, ServeSettings
from perfstore.incidents.service import Incidents
from perfstore.notifying.notifier import Notifier
from perfstore.store import Store
from perfstore.trust.reload import Trust

SETTINGS: web.AppKey[ServeSettings | LocalSettings] = web.AppKey("settings")
#: The whole store, for uploads and the watchers' feed. A route that reads uses `access.view`.
STORE = web.AppKey("store", Store)
SPACE = web.AppKey("space", Space)
INCIDENTS = web.AppKey("incidents", Incidents)
#: Only with `--notify`.
NOTIFIER = web.AppKey("notifier", Notifier)
#: `perfstore local` has none, since it has no TLS port.
TRUST = web.AppKey("trust", Trust)
#: Since the start: `uploads`, `upload_bytes`, `records`, `rejected_lines` and `refusals`.
COUNTERS: web.AppKey[Counter[str]] = web.AppKey("counters")
