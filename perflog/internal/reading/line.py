"""Reading one line that starts with a time, and finding a line that follows a torn one."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import NamedTuple

from perflog.internal.reading.shapes import infosys, own, positional, scripts, system, tabbed
from perflog.internal.reading.shapes.shape import STAMP, YEARS, Content, LineError

_BRACKETED = re.compile(rf"\[{STAMP}\]")
_BARE = re.compile(rf"{STAMP}(?=[\s,]|$)")
_GLUED = re.compile(rf"\[{STAMP}\] |{STAMP}[\t,]".encode())
# Most lines hold only one time. This finds a second quickly, if the search starts inside the first.
_has_inner_stamp = re.compile(rb"-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:").search
# A parameter can hold text that looks like the start of a line, so a few starts are tried.
_MAX_STARTS = 4


class Line(NamedTuple):
    #: In UTC, or without a zone if it is local.
    time: datetime
    content: Content


def read_line(text: str) -> Line | None:
    """Read a stripped line, or give `None` if it does not start with a time."""
    if stamp := _BRACKETED.match(text):
        rest = text[stamp.end() :]
        content = scripts.read(rest) or system.read(rest)
    elif stamp := _BARE.match(text):
        rest = text[stamp.end() :].lstrip(" \t")
        content = _comma_separated(rest[1:]) if rest.startswith(",") else tabbed.read(rest)
    else:
        return None
    return Line(_time(stamp, content.local), content)


def glued_starts(line: bytes, *, ended: bool) -> Iterator[int]:
    """Where a second line may start within `line`, the likeliest place first.

    A writer that is cut off leaves no newline, so the next line is glued onto its remains.
    """
    if not _has_inner_stamp(line, 5 + (line[20:21] == b"]")):
        return
    start = own.last_start(line)
    if start is not None:
        if start:
            yield start
        return
    for match in reversed(deque(_GLUED.finditer(line, 1), _MAX_STARTS)):
        # Brackets are not escaped in parameters, as tabs and commas are. In a line with no end,
        # `[TIME] ...` could therefore be a parameter's text that poses as a record.
        if ended or not match[0].startswith(b"["):
            yield match.start()


def _comma_separated(text: str) -> Content:
    fields = [field.strip(" \t") for field in text.split(",", 9)]
    return own.read(fields) or infosys.read(fields) or positional.read(text)


def _time(stamp: re.Match[str], local: bool) -> datetime:
    day, clock, fraction, zone = stamp.groups("")
    if zone.upper() == "Z":
        zone = "" if local else "+00:00"
    elif zone:
        zone = f"{zone[:3]}:{zone[-2:]}"
    try:
        time = datetime.fromisoformat(f"{day}T{clock}.{fraction:0<6.6}{zone}")
        time = time.astimezone(timezone.utc) if zone else time
    except (ValueError, OverflowError):
        raise LineError(f"{stamp[0]} is not a real time") from None
    # A local time on the first or last day could fall outside the years once it is in UTC.
    margin = () if zone else ((YEARS[0], 1, 1), (YEARS[-1], 12, 31))
    if time.year not in YEARS or (time.year, time.month, time.day) in margin:
        raise LineError(f"{stamp[0]} is not between {YEARS[0]} and {YEARS[-1]}")
    return time
