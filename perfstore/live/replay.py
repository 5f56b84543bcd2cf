"""One watcher's walk through the archive. Stored and live records come from this one loop."""

from __future__ import annotations

import json
import logging
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from perflog.internal.errors import UsageError
from perflog.internal.records.record import Record
from perfstore.archive import Archive, Damaged, Expired
from perfstore.live.cursor import Cursor
from perfstore.live.pages import PAGE, Bookmark, Pages

_SEGMENTS_AHEAD = 100
#: How many bytes of the archive one `read` covers, before the next watcher has its turn.
_MAX_READ = PAGE

_CAUSES = {
    "retention": "retention removed records before they were watched",
    "restore": "the archive was restored or replaced, so records may be missing or come again",
    "damage": "a segment that cannot be read was left out; the store's log names it",
}

_log = logging.getLogger(__name__)


def event(name: str, data: Mapping[str, Any], cursor: Cursor | None = None) -> bytes:
    """A server-sent event. JSON has no raw line break, so no text can end one or forge one."""
    place = f"id: {cursor}\n" if cursor else ""
    return f"event: {name}\n{place}data: {json.dumps(data)}\n\n".encode()


def first_cursor(archive: Archive, since: datetime | None) -> Cursor:
    """Where a new watch begins: at the archive's end, or with `since` at its start."""
    return Cursor(archive.epoch, archive.horizon() if since else archive.newest(), None, since)


class Replay:
    """Holds a cursor and no records, so that a watcher that lags costs no memory."""

    def __init__(
        self, archive: Archive, pages: Pages, cursor: Cursor, matches: Callable[[Record], bool]
    ) -> None:
        #: Just past everything that `read` has returned or passed over.
        self.cursor = cursor
        #: Whether the latest `read` reached the archive's end.
        self.is_caught_up = False
        self._archive = archive
        self._pages = pages
        self._matches = matches
        #: The next segments, by number only, so that one with a damaged header is reported too.
        self._ahead: deque[int] = deque()
        self._bookmark = Bookmark()

    def read(self) -> bytes:
        """The events of the next stretch of the archive, which may be none. This blocks."""
        events: list[bytes] = []
        covered = 0
        self.is_caught_up = False
        while covered < _MAX_READ and not self.is_caught_up:
            if self._ahead:
                covered += self._read_page(events)
            else:
                self._look_ahead(events)
        return b"".join(events)

    def _look_ahead(self, events: list[bytes]) -> None:
        epoch, sequence, passed, since = self.cursor
        # In this order, a commit or a removal that comes between two calls is not overlooked.
        newest = self._archive.newest()
        is_unfinished = passed is not None and self._archive.has(sequence)
        later = self._archive.after(sequence, _SEGMENTS_AHEAD, since) if newest > sequence else []
        cause = self._archive.missed(epoch, sequence, finished=passed is None)
        if is_unfinished:
            later.insert(0, sequence)
        elif later:
            sequence, passed = later[0], 0
        else:
            sequence, passed, self.is_caught_up = newest, None, True
        self.cursor = Cursor(self._archive.epoch, sequence, passed, since)
        self._ahead.extend(later)
        if cause:
            events.append(self._missed(cause))

    def _read_page(self, events: list[bytes]) -> int:
        sequence, cursor = self._ahead[0], self.cursor
        passed = (cursor.passed or 0) if cursor.sequence == sequence else 0
        cursor = cursor._replace(sequence=sequence)
        bookmark = self._bookmark
        try:
            segment = self._archive.segment(sequence)
            if segment is None:
                raise Expired(f"retention has removed segment {sequence}")
            page = self._pages.page(segment, bookmark)
        except Expired:  # `_look_ahead` then sends the `missed` event.
            self._ahead.clear()
            self._bookmark, self.cursor = Bookmark(), cursor._replace(passed=passed)
            return _MAX_READ
        except (Damaged, UsageError) as error:
            _log.error("watchers cannot read segment %d: %s", sequence, error)
            self._finish_segment(cursor)
            events.append(self._missed("damage"))
            return _MAX_READ
        for number, record in enumerate(page.records, bookmark.records + 1):
            if number > passed and self._matches(record):
                here = cursor._replace(passed=number if number < segment.records else None)
                events.append(event("record", record.as_dict(), here))
        if page.next is None:
            self._finish_segment(cursor)
        else:
            self._bookmark = page.next
            self.cursor = cursor._replace(passed=max(passed, page.next.records))
        return page.weight

    def _finish_segment(self, cursor: Cursor) -> None:
        self._ahead.popleft()
        self._bookmark, self.cursor = Bookmark(), cursor._replace(passed=None)

    def _missed(self, cause: str) -> bytes:
        return event("missed", {"reason": cause, "message": _CAUSES[cause]}, self.cursor)
