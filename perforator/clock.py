"""How far this host's clock is from the store's."""

from __future__ import annotations

import time
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from perflog.internal.config.load import Config
from perflog.internal.files.append import new_record
from perflog.internal.records.record import Record
from perflog.internal.vitals.samples import CLOCK_SLACK_SECONDS

if TYPE_CHECKING:
    import requests


def clock_offset(response: requests.Response) -> float | None:
    """The seconds by which this host is ahead, from a reply that has just come, if that tells."""
    try:
        # The header is cut down to whole seconds.
        stamped = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() + 0.5
    except (TypeError, ValueError, OverflowError):
        return None
    offset = time.time() - stamped
    # A reply that was slow to come was stamped at some time in that wait.
    if 0 < offset - CLOCK_SLACK_SECONDS < response.elapsed.total_seconds():
        return None
    return round(offset, 1)


def offset_record(config: Config, offset: float) -> Record:
    """It is stamped with the store's time, so that the store finds it however wrong the clock."""
    record = new_record(config, "sysinfo", "clockoffset", offset, "s", subsystem="perforator")
    return record._replace(time=record.time - timedelta(seconds=offset))
