"""How far this host's clock is from the store's."""

from __future__ import annotations

import time
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from perflog.internal.vitals.dates import CLOCK_SLACK_SECONDS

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
