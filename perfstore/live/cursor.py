"""A watcher's place in the archive, as the id of a server-sent event."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from perflog.internal.errors import UsageError
from perfstore.decoding.rows import from_micros, to_micros

_FORM = re.compile(r"1_([0-9A-Za-z-]{1,64})_([0-9]{1,18})_([0-9]{0,10})_(-?[0-9]{1,18})?")


class Cursor(NamedTuple):
    epoch: str
    #: The segment of the latest record that the watcher has passed, or 0 before the first.
    sequence: int
    #: How many of that segment's records it has passed. `None` is all of them.
    passed: int | None
    #: Part of the cursor, because a `since` of `10m` would mean a later time at each reconnection.
    since: datetime | None

    def __str__(self) -> str:
        passed = "" if self.passed is None else self.passed
        since = "" if self.since is None else to_micros(self.since)
        return f"1_{self.epoch}_{self.sequence}_{passed}_{since}"


def parse_cursor(text: str) -> Cursor:
    """Read what `str(cursor)` wrote."""
    with suppress(OverflowError):
        if match := _FORM.fullmatch(text):
            epoch, sequence, passed, since = match.groups()
            start = from_micros(int(since)) if since else None
            return Cursor(epoch, int(sequence), int(passed) if passed else None, start)
    raise UsageError("Last-Event-ID must be the id of an event that a store has sent")
