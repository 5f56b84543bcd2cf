"""The text of a job file. `c/jobmon_format.h` must write the same bytes."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Union

from perflog.internal.errors import InvalidValueError

Value = Union[bool, int, float, str]

MAX_FILE = 64 * 1024
MAX_KEYS = 1024
MAX_KEY = 255
MAX_STRING = 4096
INT64 = range(-(2**63), 2**63)

_BARE = re.compile(r"[A-Za-z0-9_-]+")
_KEY = re.compile(r"[^.\x00-\x1f\x7f]+(\.[^.\x00-\x1f\x7f]+)*")
_ESCAPES = {
    **{code: f"\\u{code:04X}" for code in (*range(0x20), 0x7F)},
    **str.maketrans({'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}),
}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PART = rf"(?:{_BARE.pattern}|{_QUOTED})"
_VALUE = rf"(?:{_QUOTED}|[\w+-]+(?:\.[\w+-]+)?)"
_OWN_LINE = re.compile(rf"(?:{_PART}(?:\.{_PART}){{0,{MAX_KEY // 2}}} = {_VALUE})?")


def check_key(key: str) -> None:
    """Raise `ValueError` unless `key` can be written."""
    if not _KEY.fullmatch(key) or len(key.encode()) > MAX_KEY:
        raise InvalidValueError(
            f"a key is at most {MAX_KEY} bytes, with no control character and no empty part"
        )


def check_value(value: object) -> None:
    """Raise `ValueError` unless `value` can be written."""
    if not isinstance(value, (int, float, str)):
        raise InvalidValueError(f"a value is a bool, int, float or str, not {type(value).__name__}")
    if isinstance(value, int) and int(value) not in INT64:
        raise InvalidValueError("an integer must fit 64 bits")
    if isinstance(value, str) and len(value.encode()) > MAX_STRING:
        raise InvalidValueError(f"a string is at most {MAX_STRING} bytes")


def dump(values: Mapping[str, Value]) -> bytes:
    """A whole file."""
    return b"".join(line(key, values[key]) for key in sorted(values))


def line(key: str, value: Value) -> bytes:
    """One `dotted.key = value`."""
    parts = (part if _BARE.fullmatch(part) else _quote(part) for part in key.split("."))
    text = _quote(value) if isinstance(value, str) else literal(value)
    return f"{'.'.join(parts)} = {text}\n".encode()


def literal(value: float) -> str:
    """A bool or a number, as TOML spells it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    # Not repr(): C has only printf, so both take the fewest of these digits that read back.
    texts = (f"{value:.{digits}g}" for digits in (15, 16, 17))
    text = next((text for text in texts if float(text) == value), "nan")
    return f"{text}.0" if text.lstrip("-").isdigit() else text


def parse(content: bytes) -> dict[str, Any]:
    """The values of any TOML within the limits, by dotted key. Raises only `ValueError`."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if len(content) > MAX_FILE:
        raise InvalidValueError(f"larger than {MAX_FILE} bytes")
    text = content.decode("utf-8-sig")
    # tomllib needs quadratic time and memory for a key of many parts: gigabytes, from 64 KiB.
    # Dots in strings are harmless, but only in a file of our own lines is it plain which those are.
    lines = text.split("\n")
    if any(each.count(".") > MAX_KEY for each in lines) and not all(
        map(_OWN_LINE.fullmatch, lines)
    ):
        raise InvalidValueError("nested too deeply")
    try:
        pairs = list(_flatten(tomllib.loads(text), ""))
    except RecursionError:
        raise InvalidValueError("nested too deeply") from None
    values = dict(pairs)
    if len(values) < len(pairs):
        raise InvalidValueError("two keys differ only in their quotes")
    if len(values) > MAX_KEYS:
        raise InvalidValueError(f"more than {MAX_KEYS} keys")
    return values


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if len(prefix + name) > MAX_KEY:
            raise InvalidValueError(f"a key is longer than {MAX_KEY} bytes")
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _quote(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
