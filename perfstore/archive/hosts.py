"""The catalogue's table of hosts: what each has uploaded, and when."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from perflog.internal.records.record import format_time
from perfstore.archive.segment import time_of

# A host's `last_record` only moves forward, unless it is later than the upload. Then the host's
# clock was wrong, and the next upload replaces it.
COUNT = """
INSERT INTO hosts VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?) ON CONFLICT (host) DO UPDATE SET
    subject = excluded.subject,
    version = iif(
        excluded.last_record >= last_record OR last_record > excluded.last_upload,
        coalesce(excluded.version, version),
        coalesce(version, excluded.version)
    ),
    last_upload = excluded.last_upload,
    last_record = iif(
        last_record >= excluded.last_record AND last_record <= excluded.last_upload,
        last_record,
        coalesce(excluded.last_record, last_record)
    ),
    segments = segments + 1,
    bytes = bytes + excluded.bytes,
    records = records + excluded.records,
    rejected = rejected + excluded.rejected
"""

UNCOUNT = """
UPDATE hosts SET
    segments = segments - gone.n, bytes = bytes - gone.size,
    records = records - gone.good, rejected = rejected - gone.bad
FROM (
    SELECT host AS name, count(*) AS n, sum(stop - start) AS size, sum(records) AS good,
        sum(rejected) AS bad
    FROM segments WHERE sequence <= ? GROUP BY host
) AS gone
WHERE host = gone.name
"""

_TOLERANCE = timedelta(minutes=1)
_COLUMNS = ("host", "subject", "version", "last_upload", "last_record")
_COUNTS = ("segments", "bytes", "records", "rejected")


def describe(row: Sequence[Any], now: datetime) -> dict[str, Any]:
    """A row of the table as `/v1/hosts` gives it."""
    host, subject, version, last_upload, last_record, *counts = row
    uploaded = time_of(last_upload)
    latest = None if last_record is None else time_of(last_record)
    # The store's clock was ahead. Believing it would hide that the host has fallen silent.
    if latest and latest <= now < uploaded - _TOLERANCE:
        uploaded = latest
    facts = (json.loads(subject), version and json.loads(version))
    values = (host, *facts, format_time(uploaded), latest and format_time(latest), *counts)
    return dict(zip(_COLUMNS + _COUNTS, values, strict=True))
