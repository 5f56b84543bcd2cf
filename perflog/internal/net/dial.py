"""Connecting to a host that has several addresses, some of which may drop every packet.

This is the "happy eyeballs" method of RFC 8305. The standard library has it only for asyncio.
"""

from __future__ import annotations

import errno
import os
import selectors
import socket
import time
from itertools import chain, zip_longest
from typing import Any, cast

#: How long one attempt runs alone before the next address is tried beside it.
_HEAD_START_SECONDS = 0.25


def dial(host: str, port: int, timeout: float) -> socket.socket:
    """A socket to whichever address answers first. Raises the last `OSError` if none does."""
    addresses = _families_in_turn(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    deadline = time.monotonic() + timeout
    failure = OSError(errno.EADDRNOTAVAIL, "it has no address")
    with selectors.PollSelector() as attempts:
        try:
            while addresses or attempts.get_map():
                left = deadline - time.monotonic()
                if left <= 0:
                    raise socket.timeout("timed out")
                try:
                    if addresses:
                        attempts.register(_start(*addresses.pop(0)), selectors.EVENT_WRITE)
                    for key, _ in attempts.select(_HEAD_START_SECONDS if addresses else left):
                        attempt = cast(socket.socket, attempts.unregister(key.fileobj).fileobj)
                        _check(attempt, attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
                        attempt.settimeout(timeout)
                        return attempt
                except OSError as error:
                    failure = error
            raise failure
        finally:
            for key in attempts.get_map().values():
                cast(socket.socket, key.fileobj).close()


def _families_in_turn(found: list[Any]) -> list[tuple[int, Any]]:
    """Each family and address, alternating between IPv6 and IPv4. The resolver's first is first."""
    by_family: dict[int, list[tuple[int, Any]]] = {}
    for family, *_, address in found:
        by_family.setdefault(family, []).append((family, address))
    return list(filter(None, chain.from_iterable(zip_longest(*by_family.values()))))


def _start(family: int, address: Any) -> socket.socket:
    attempt = socket.socket(family)
    attempt.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    attempt.setblocking(False)
    _check(attempt, attempt.connect_ex(address))
    return attempt


def _check(attempt: socket.socket, code: int) -> None:
    if code not in (0, errno.EINPROGRESS):
        attempt.close()
        raise OSError(code, os.strerror(code))
