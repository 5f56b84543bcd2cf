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


class OpenFile(NamedTuple):
    """An open file, and how its content starts."""

    file: BinaryIO
    inode: tuple[int, int]
    is_plain: bool
    head: bytes

    @classmethod
    def of(cls, file: BinaryIO) -> OpenFile:
        status = os.fstat(file.fileno())
        content = content_of(file)
        is_plain = isinstance(content, io.BufferedReader)
        # One read: a truncation between two reads would leave a head that fits every file.
        head = os.pread(file.fileno(), _HEAD_SIZE, 0) if is_plain else content.read(_HEAD_SIZE)
        file.seek(0)
        return cls(file, (status.st_dev, status.st_ino), is_plain, head)


class Tail:
    """A reading position. The content's first bytes (its head) identify it in a copy too."""

    def __init__(self, name: str, zone: tzinfo, head: bytes, offset: int) -> None:
        self.name = name
        self.is_live = False
        self.opened: OpenFile | None = None
        #: Whether the last read came to the end, and how many bytes it took.
        self.is_drained = False
        self.last_read = 0
        #: When the file was last rotated or grew, on the monotonic clock.
        self.last_active = time.monotonic()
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

    def attach(self, opened: OpenFile) -> None:
        """Go on reading in this file, at the same offset of its content."""
        self.opened, self.is_drained, self.last_active = opened, False, time.monotonic()
        self._unpacked = None if opened.is_plain else content_of(opened.file)
        self._to_skip = self._offset

    def detach(self) -> None:
        if self.opened:
            self.opened.file.close()
        self.opened = self._unpacked = None
        self.is_live, self.is_drained, self.last_active = False, True, time.monotonic()

    def abandon(self) -> None:
        """Read no more of this content, in any file."""
        self._offset = _BEYOND_ANY_END
        self.detach()

    def skip_to_end(self) -> None:
        """Skip the whole lines that the file has now. A half-written last line is still read."""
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
        """Whether a file that starts with `head` holds this content, shorter or longer."""
        return bool(self._head) and (head.startswith(self._head) or self._head.startswith(head))

    def read(self, size: int) -> list[Item]:
        """The records and rejected lines in the next `size` bytes, up to the last newline."""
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
        # A file that was empty gets its head from this read, so that a truncation just after it
        # is noticed below.
        if not (self._head or self._offset):
            self._head = data[:_HEAD_SIZE]
        if not data or self.was_truncated():
            return []
        if self._offset <= len(self._head) < min(self._offset + len(data), _HEAD_SIZE):
            self._head = (self._head[: self._offset] + data)[:_HEAD_SIZE]
        self._offset += len(data)
        self.last_active = time.monotonic()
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
