"""How a record is spelt as a line. docs/reference/formats.md describes the same for people."""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any

from perflog.internal.errors import UsageError

if TYPE_CHECKING:
    from perflog.internal.records.record import Record

UNITS = ("s", "B", "B/s", "count", "ratio")

#: In bytes, with the newline.
MAX_LINE = 256 * 1024

SYSTEM_NAME = re.compile(r"[a-z][a-z0-9_-]*")

#: A writer ends a line that was cut short with this mark and a newline. A bare newline could turn
#: `1000 B/s` into `1000 B`. Readers reject a line that ends in the mark, and skip the mark alone.
TORN_MARK = b"%torn"

_STAMP_SIZE = len("2026-12-25T08:53:47.123456Z")
# Names are cut to this, so that a line always has room for its value and its parameters.
_MAX_NAME = 4096
_TRUNCATED = "truncated=yes"

# Compiled on first use, which most programs never reach.
_SPECIAL = "[%,;\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"
_ESCAPES = "(?:%[0-9A-Fa-f]{2})+"


def check_system(system: str) -> str:
    """Return `system` if it can name a file."""
    # 200 leaves room in a file name for the suffixes of logrotate and of the spool.
    if not isinstance(system, str) or not SYSTEM_NAME.fullmatch(system) or len(system) > 200:
        raise UsageError(
            f"{system!r} cannot name a system: use a lower-case letter,"
            " then up to 199 lower-case letters, digits, '_' or '-'"
        )
    return system


def escape(text: str) -> str:
    """Encode a parameter's value. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    if "%" in text or "," in text or ";" in text or not text.isprintable():
        text = re.sub(_SPECIAL, _encoded, text)
    if text.strip(" ") != text:
        if text[0] == " ":
            text = "%20" + text[1:]
        if text[-1] == " ":
            text = text[:-1] + "%20"
    return text


def escape_key(key: str) -> str:
    """Encode a parameter's key."""
    return escape(key).replace("=", "%3D")


def escape_field(text: str | None) -> str:
    """Encode a host, version, subsystem or metric."""
    return "%2D" if text == "-" else escape(text) if text else "-"


def unescape(text: str) -> str:
    """The reverse of each `escape`. A `%` that starts no escape stands for itself."""
    return re.sub(_ESCAPES, _decoded, text) if "%" in text else text


def as_text(value: object) -> str:
    """A parameter as text. Of a `str` subclass, such as an enumeration, the string itself."""
    return str.__str__(value) if isinstance(value, str) else str(value)


def format_number(value: Any, unit: str) -> str:
    """A value: seconds to the nanosecond, anything else exactly."""
    if not isfinite(value):
        raise ValueError(f"the value {value} is not finite")
    if unit not in UNITS:
        raise ValueError(f"the unit {unit!r} is not one of {', '.join(UNITS)}")
    number = float(value)
    if unit == "s":
        return f"{number:.9f}"
    if number.is_integer() and abs(number) < 2**64:
        return str(int(value))
    return repr(number)


def format_fields(*texts: str | None) -> str:
    """Fields that follow the time, each with the separator before it."""
    return "".join(f", {escape_field(text and text[:_MAX_NAME])}" for text in texts)


def format_rest(
    names: tuple[str | None, ...], params: Mapping[Any, object], value: Any, unit: str
) -> str:
    """All of a line but its time. `names` are the six fields from the host to the metric."""
    if not names[-1]:
        raise ValueError("the metric has no name")
    head, tail = f"{format_fields(*names)}, ", f", {format_number(value, unit)} {unit}\n"
    texts = {as_text(key): as_text(text) for key, text in params.items() if text is not None}
    pairs = ";".join(f"{escape_key(key)}={escape(text)}" for key, text in texts.items())
    room = MAX_LINE - _STAMP_SIZE - len(head.encode()) - len(tail)
    if len(pairs.encode()) > room or any(name and len(name) > _MAX_NAME for name in names):
        texts.pop("truncated", None)
        pairs = ";".join([*fitted(texts, room - len(_TRUNCATED)), _TRUNCATED])
    return f"{head}{pairs or '-'}{tail}"


def format_record(record: Record) -> bytes:
    """The record's line, with its newline. Raises `ValueError` if it cannot have one."""
    from perflog.internal.records.record import format_time  # Loggers do without `datetime`.

    rest = format_rest(record[1:7], record.params, record.value, record.unit)
    return (format_time(record.time) + rest).encode()


def fitted(texts: dict[str, str], room: int) -> list[str]:
    """Pairs that fit in `room` bytes with a `;` each. Short values stay whole; long ones share."""
    keys = {}
    for key in texts:
        escaped = escape_key(key)
        if (size := len(escaped.encode()) + 2) <= room:
            keys[key], room = escaped, room - size
    values = {}
    by_size = sorted(keys, key=lambda key: len(escape(texts[key]).encode()))
    for done, key in enumerate(by_size):
        values[key] = _cut(texts[key], room // (len(keys) - done))
        room -= len(values[key].encode())
    return [f"{escaped}={values[key]}" for key, escaped in keys.items()]


def _cut(text: str, room: int) -> str:
    """Escape as much of `text` as fits. Cutting after escaping could split an escape."""
    text = text[:room]
    while (size := len((escaped := escape(text)).encode())) > room:
        text = text[: len(text) * room // size]
    return escaped


def _encoded(match: re.Match[str]) -> str:
    if "\ud800" <= match[0] <= "\udfff":
        return "\ufffd"
    return "%" + match[0].encode().hex("%").upper()


def _decoded(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("%", "")).decode(errors="replace")
