"""From bytes to records, in bounded memory, whatever the bytes and however they are cut."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple, Union

from perflog.internal.reading.clock import LocalClock
from perflog.internal.reading.encoding import decode
from perflog.internal.reading.line import Line, glued_starts, read_line
from perflog.internal.reading.shapes import own, tabbed
from perflog.internal.reading.shapes.block import Block
from perflog.internal.reading.shapes.shape import LineError
from perflog.internal.records.line import MAX_LINE, TORN_MARK
from perflog.internal.records.record import Record, format_time, parse_time

NO_TIME = "does not start with a time"
UNENDED = "has no newline, and may have been cut short"

_STATE_VERSION = 1
_BLOB = "jobblob"
# An editor may have added a byte order mark and a carriage return to the longest line.
_MAX_RAW_LINE = MAX_LINE + len(codecs.BOM_UTF8) + 1
_EXCERPT = 200
#: Lines in the autumn's repeated hour are held back until `LocalClock` knows their pass.
_MAX_HELD_BYTES = 4 * 2**20


class Rejected(NamedTuple):
    """A line, or the torn start of one, that gave no record."""

    #: Counted from 1.
    line: int
    cause: str
    #: How the line starts.
    text: str


Item = Union[Record, Rejected]


class Parser:
    """Reads one file, or one segment of it. It raises nothing, whatever it is fed.

    `timezone` is for unmarked times, and `modified` is the file's time. `state` is what the parser
    of the previous segment ended with. A well-formed line with a time in UTC never changes it.
    """

    def __init__(
        self,
        timezone: tzinfo = timezone.utc,
        modified: datetime | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        state = state if state and state.get("version") == _STATE_VERSION else {}
        last = parse_time(state["local"]) if state.get("local") else None
        self._clock = LocalClock(timezone, modified, last)
        self._block = Block(timezone, state.get("block", {}))
        self._lines = 0
        self._unended = bytearray()
        #: Held-back items in order: the line number, the item, and whether its time is in doubt.
        self._held: list[tuple[int, Item, bool]] = []
        self._held_size = 0

    @property
    def state(self) -> dict[str, Any]:
        """What the next segment's parser needs, in a form for JSON. Read it after `finish`."""
        last = self._clock.last
        local = format_time(last) if last else None
        return {"version": _STATE_VERSION, "local": local, "block": self._block.state}

    def feed(self, data: bytes) -> Iterator[Item]:
        """Read the next bytes, which may end anywhere. Use up the result before the next call."""
        for _, item in self._read(self._split(data)):
            yield item

    def finish(self) -> Iterator[Item]:
        """End the file or segment, and yield what `feed` had to hold back."""
        last = [(self._lines + 1, bytes(self._unended))] if self._unended else []
        self._unended.clear()
        for _, item in self.numbered(last):
            yield item

    def numbered(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Item]]:
        """Instead of `feed` and `finish`: read chosen lines, each with its number and newline."""
        yield from self._read(lines)
        yield from self._release(self._clock.resolve_doubt())

    def _split(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        for line in io.BytesIO(data):
            if not line.endswith(b"\n"):
                self._unended += line
                if len(self._unended) > 2 * _MAX_RAW_LINE:  # Too long: only its ends matter.
                    del self._unended[_EXCERPT:-_MAX_RAW_LINE]
                return
            if self._unended:
                line = bytes(self._unended) + line
                self._unended.clear()
            self._lines += 1
            yield self._lines, line

    def _read(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Item]]:
        for number, line in lines:
            record = None
            if len(line) <= MAX_LINE and not self._held:
                try:
                    text = line.decode()
                    record = own.read_exact(text) or tabbed.read_exact(text)
                except ValueError:  # The slow path finds the cause.
                    pass
            if record is None or record.metric == _BLOB:
                yield from self._read_slowly(number, line)
            else:
                yield number, record

    def _read_slowly(self, number: int, raw: bytes) -> Iterator[tuple[int, Item]]:
        cause, found = self._examine(raw)
        items: list[Item] = []
        if cause:
            items.append(Rejected(number, cause, decode(raw[:_EXCERPT]).rstrip("\r\n")))
        doubted = False
        if isinstance(found, Line):
            time = found.time
            if time.tzinfo is None:
                time, correction = self._clock.place(time)
                doubted = self._clock.in_doubt is not None
                yield from self._release(correction)
            found = [Record(time, *record[1:]) for record in found.content.records]
        for record in found:
            items += _expanded(record)
        if self._clock.in_doubt is None:
            yield from ((number, item) for item in items)
            return
        self._held += ((number, item, doubted) for item in items)
        self._held_size += len(raw) + _EXCERPT
        if self._held_size > _MAX_HELD_BYTES:
            yield from self._release(self._clock.resolve_doubt())

    def _release(self, correction: timedelta | None) -> Iterator[tuple[int, Item]]:
        if correction is None:
            return
        held, self._held, self._held_size = self._held, [], 0
        for number, item, doubted in held:
            if doubted and isinstance(item, Record):
                item = item._replace(time=item.time + correction)
            yield number, item

    def _examine(self, raw: bytes) -> tuple[str | None, Line | list[Record]]:
        """The cause for rejecting all or part of a line, or `None`, and what could be read."""
        ended = raw.endswith((b"\n", b"\r"))
        damage = f"longer than {MAX_LINE // 1024} KiB" if len(raw) > _MAX_RAW_LINE else None
        has_start, raw = damage is None, raw[-_MAX_RAW_LINE:]
        if b"\0" in raw:  # The hole that a crash or a truncation leaves.
            damage, has_start, raw = "holds NUL bytes", True, raw.rpartition(b"\0")[2]
        line = raw.removeprefix(codecs.BOM_UTF8).strip()
        if line in (b"", TORN_MARK):
            return damage, []
        if line.endswith(TORN_MARK):
            return "torn: its writer could not write all of it", []
        if has_start and line.startswith(b"#"):
            return damage, []
        for start in glued_starts(line, ended=ended):
            with suppress(LineError):
                glued = read_line(decode(line[start:]))
                if glued and (ended or glued.content.whole):
                    return damage or "torn: the next line starts before its end", glued
        if not has_start:
            return damage, []
        try:
            return damage, self._read_whole(decode(line), ended)
        except LineError as error:
            return damage or str(error), []

    def _read_whole(self, text: str, ended: bool) -> Line | list[Record]:
        try:
            line = read_line(text)
        except LineError as error:
            raise error if ended else LineError(UNENDED) from None
        if line is None and not self._block.claims(text):
            raise LineError(NO_TIME)
        if not ended and not (line and line.content.whole):
            raise LineError(UNENDED)
        return line or self._block.read(text)


def _expanded(record: Record) -> list[Record]:
    """A `jobblob` record holds a job file's text. Replace it with the records in that text."""
    if (record.system, record.metric) != ("jobmon", _BLOB):
        return [record]
    from perflog.internal.jobfiles.records import decode_blob

    return decode_blob(record)
