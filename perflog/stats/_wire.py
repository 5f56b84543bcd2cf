"""The statsd wire format, in the subset that every server reads alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from hashlib import sha256

from perflog.internal.records.line import format_number

#: Fits an Ethernet frame under IPv6 and a tunnel.
MAX_DATAGRAM = 1432

#: collectd takes names that agree in their first 127 bytes for one.
MAX_NAME = 120

_FOREIGN = re.compile(r"[^A-Za-z0-9_.-]")
_number = partial(format_number, unit="count")


@lru_cache(maxsize=16384)
def clean_name(name: str) -> str:
    """`name` in the characters and the length that servers take. Long names stay distinct."""
    name = _FOREIGN.sub("_", name)
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 13]}_{sha256(name.encode()).hexdigest()[:12]}"


def default_prefix(host: str | None, system: str) -> str:
    """`HOST.SYSTEM`, with the host as one level of the hierarchy."""
    return f"{(host or 'unknown').replace('.', '_')}.{system}"


def wire_name(prefix: str, name: str) -> str:
    return clean_name(f"{prefix}.{name}" if prefix else name)


def counter(name: str, amount: float) -> str:
    return f"{name}:{_number(amount)}|c"


def gauge(name: str, level: float) -> str:
    """Servers read a sign as a change, so a negative level is reached from zero."""
    line = f"{name}:{_number(level)}|g"
    return f"{name}:0|g\n{line}" if level < 0 else line


def gauge_change(name: str, amount: float) -> str:
    return f"{name}:{'-' if amount < 0 else '+'}{_number(abs(amount))}|g"


def timing(name: str, seconds: float) -> str:
    return f"{name}:{_number(round(seconds * 1000, 6))}|ms"


def datagrams(messages: Iterable[str]) -> Iterator[bytes]:
    """Pack messages into as few datagrams as their order allows, splitting none."""
    packed = ""
    for message in messages:
        if len(packed) + 1 + len(message) > MAX_DATAGRAM:
            yield packed.encode()
            packed = ""
        packed = f"{packed}\n{message}" if packed else message
    if packed:
        yield packed.encode()
