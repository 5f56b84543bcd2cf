"""Segments as records, a page at a time, decoded once for all who watch them."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from perflog.internal.protocol import MAX_SEGMENT
from perflog.internal.reading.parser import Parser
from perflog.internal.records.record import Record
from perfstore.archive import Archive, Segment
from perfstore.ingest import reading_of

#: The bytes of a segment that one page covers. The caches are measured in such bytes too.
PAGE = 2**16
_PAGES_KEPT = 64 * PAGE
_CONTENT_KEPT = 2 * MAX_SEGMENT
# What even an empty page costs to find and to keep.
_MIN_WEIGHT = 2**10

_T = TypeVar("_T")


class Bookmark(NamedTuple):
    """The start of a page."""

    offset: int = 0
    #: How many of the segment's records come before it.
    records: int = 0
    #: The parser's state at `offset`. Watchers share it, so only a copy may be fed more.
    parser: Parser | None = None


class Page(NamedTuple):
    records: list[Record]
    #: `None` at the segment's end.
    next: Bookmark | None
    weight: int


class Pages:
    """A cache of decoded pages, of a fixed size however many watchers there are. For one thread."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._pages: _LruCache[Page] = _LruCache(_PAGES_KEPT)
        self._contents: _LruCache[bytes] = _LruCache(_CONTENT_KEPT)

    def page(self, segment: Segment, start: Bookmark) -> Page:
        """Raises `Expired`, `Damaged`, or `UsageError` for a zone that this host has lost."""
        key = segment.sequence, start.offset
        page = self._pages.get(key)
        if page is None:
            page = self._decode(segment, start)
            self._pages.put(key, page, page.weight)
        return page

    def _decode(self, segment: Segment, start: Bookmark) -> Page:
        content = self._contents.get(segment.sequence) or self._archive.read(segment)
        if len(content) > PAGE:
            self._contents.put(segment.sequence, content, len(content))
        origin = reading_of(segment, segment.state_before)
        parser = copy.deepcopy(start.parser) or origin.parser()
        end = min(start.offset + PAGE, len(content))
        items = list(parser.feed(content[start.offset : end]))
        if end == len(content):
            items += parser.finish()
        records = [origin.stored(item) for item in items if isinstance(item, Record)]
        following = (
            None if end == len(content) else Bookmark(end, start.records + len(records), parser)
        )
        return Page(records, following, max(end - start.offset, _MIN_WEIGHT))


class _LruCache(Generic[_T]):
    """Keeps what was used last, up to a total weight."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[_T, int]] = OrderedDict()

    def get(self, key: Hashable) -> _T | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: Hashable, value: _T, weight: int) -> None:
        if key not in self._entries:
            self._entries[key] = value, weight
            self._room -= weight
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
