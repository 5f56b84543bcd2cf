"""How far one file's content has been read, whichever file holds that content now."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any, BinaryIO, NamedTuple

from perflog.internal.reading.parser import Item, Parser
from perflog.internal.reading.stream import content_of, modification_time
from perflog.internal.records.line import MAX_LINE

_HEAD_SIZE = 4096
_BEYOND_ANY_END = 2**62


class Opened(NamedTuple):
    """An open file, and how its content starts."""

    file: BinaryIO
    inode: tuple[int, int]
    is_plain: bool
    head: bytes

    @classmethod
    def of(cls, file: BinaryIO) -> Opened:
        status = os.fstat(file.fileno())
        content = content_of(file)
        is_plain = isinstance(content, io.BufferedReader)
        # In one read, or a truncation could leave a few bytes that every file starts with.
        head = os.pread(file.fileno(), _HEAD_SIZE, 0) if is_plain else content.read(_HEAD_SIZE)
        file.seek(0)
        return cls(file, (status.st_dev, status.st_ino), is_plain, head)


class Tail:
    """Content is known by its first bytes, so that reading can go on in a copy of it."""

    def __init__(self, name: str, zone: tzinfo, head: bytes, offset: int) -> None:
        self.name = name
        self.is_live = False
        self.opened: Opened | None = None
        #: Whether the last read came to the end, and how many bytes it took.
        self.is_drained = False
        self.last_read = 0
        #: When it last moved or grew, on the monotonic clock.
        self.active = time.monotonic()
        self._zone = zone
        self._head = head
        self._offset = offset
        self._unpacked: io.BufferedIOBase | None = None
        self._to_skip = 0
        self._unended = b""
        self._state: Mapping[str, Any] | None = None

    @property
    def inode(self) -> tuple[int, int] | None:
        return self.opened.inode if self.opened else None

    def attach(self, opened: Opened) -> None:
        """Go on in this file."""
        self.opened, self.is_drained, self.active = opened, False, time.monotonic()
        self._unpacked = None if opened.is_plain else content_of(opened.file)
        self._to_skip = self._offset

    def detach(self) -> None:
        if self.opened:
            self.opened.file.close()
        self.opened = self._unpacked = None
        self.is_live, self.is_drained, self.active = False, True, time.monotonic()

    def abandon(self) -> None:
        """Read no more of this content, in any file."""
        self._offset = _BEYOND_ANY_END
        self.detach()

    def skip_to_end(self) -> None:
        """Leave out what is there now, but for a last line that is still being written."""
        if self.opened is None or self._unpacked:
            self.abandon()
            return
        descriptor = self.opened.file.fileno()
        size = os.fstat(descriptor).st_size
        start = max(0, size - MAX_LINE)
        self._offset = start + os.pread(descriptor, size - start, start).rfind(b"\n") + 1

    def was_truncated(self) -> bool:
        """Whether a live file now holds other content, as after logrotate's `copytruncate`."""
        if self.opened is None or self._unpacked or not self.is_live:
            return False
        descriptor = self.opened.file.fileno()
        head = os.pread(descriptor, _HEAD_SIZE, 0)
        if not head.startswith(self._head) or os.fstat(descriptor).st_size < self._offset:
            return True
        self._head = head
        return False

    def is_copied_in(self, head: bytes) -> bool:
        """Whether content that starts with `head` is this, at some stage of its growth."""
        return bool(self._head) and (head.startswith(self._head) or self._head.startswith(head))

    def read(self, size: int) -> list[Item]:
        """What the whole lines among the next `size` bytes hold."""
        if self.opened is None:
            return []
        descriptor = self.opened.file.fileno()
        if self._unpacked:
            data = self._unpacked.read(size)
        else:
            data = os.pread(descriptor, size, self._offset)
        self.is_drained, self.last_read = len(data) < size, len(data)
        if self._unpacked:
            data, self._to_skip = data[self._to_skip :], max(0, self._to_skip - len(data))
        if not (self._head or self._offset):  # Or else what follows a truncation would name it.
            self._head = data[:_HEAD_SIZE]
        if not data or self.was_truncated():
            return []
        if self._offset <= len(self._head) < min(self._offset + len(data), _HEAD_SIZE):
            self._head = (self._head[: self._offset] + data)[:_HEAD_SIZE]
        self._offset += len(data)
        self.active = time.monotonic()
        lines, newline, unended = (self._unended + data).rpartition(b"\n")
        self._unended = unended[-2 * MAX_LINE :]
        return self._parse(lines + newline, modification_time(descriptor))

    def finish(self) -> list[Item]:
        """Give up waiting for the end of a last line."""
        return self._parse(self._unended, None)

    def _parse(self, data: bytes, modified: datetime | None) -> list[Item]:
        parser = Parser(self._zone, modified, self._state)
        items = [*parser.feed(data), *parser.finish()]
        self._state = parser.state
        return items
