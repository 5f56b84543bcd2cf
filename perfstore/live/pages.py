"""Segments as records, a page at a time, decoded once for all who watch them."""

from __future__ import annotations

import copy
from operator import attrgetter
from typing import NamedTuple

from cachetools import LRUCache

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
        self._pages = LRUCache[tuple[int, int], Page](_PAGES_KEPT, attrgetter("weight"))
        self._contents = LRUCache[int, bytes](_CONTENT_KEPT, len)

    def page(self, segment: Segment, start: Bookmark) -> Page:
        """Raises `Expired`, `Damaged`, or `UsageError` for a zone that this host has lost."""
        key = segment.sequence, start.offset
        if key not in self._pages:
            self._pages[key] = self._decode(segment, start)
        return self._pages[key]

    def _decode(self, segment: Segment, start: Bookmark) -> Page:
        content = self._contents.get(segment.sequence) or self._archive.read(segment)
        if PAGE < len(content) <= _CONTENT_KEPT:
            self._contents[segment.sequence] = content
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
