"""The statsd server that `$PERFLOG_STATSD` names, and sending to it without ever waiting."""

from __future__ import annotations

import os
import re
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic
from typing import Any

from perflog.internal.errors import UsageError, require_errno
from perflog.internal.writing.guest import drain, report_once, start_thread
from perflog.stats._wire import datagrams

VARIABLE = "PERFLOG_STATSD"

_ADDRESS = re.compile(r"(?:\[(?P<v6>[\w:.%-]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})", re.A)

_LOOK_UP_EVERY = 60
_LAST_WAIT = 1.0
_MAX_WAITING = 1000


class Server:
    """An address. A name is looked up in a thread, while datagrams wait in a bounded queue."""

    def __init__(self, address: str, warn: Callable[[str], object]) -> None:
        match = _ADDRESS.fullmatch(address.strip())
        if not match or not 0 < int(match["port"]) < 2**16:
            raise UsageError(f"{VARIABLE}={address}: must be HOST:PORT or [IPv6 address]:PORT")
        host = match["v6"] or match["host"]
        # As bytes, which spares importing the IDNA codec in a thread.
        self._host = b"127.0.0.1" if host == "localhost" else host.encode()
        self._port = int(match["port"])
        self._warn: Callable[[str], object] = lambda cause: warn(f"{VARIABLE}={address}: {cause}")
        self._waiting: deque[bytes] = deque(maxlen=_MAX_WAITING)
        self._look_up: threading.Thread | None = None
        self._target: tuple[int, Any] | None = None
        try:
            self._target, self._stale_at = self._find(socket.AI_NUMERICHOST), float("inf")
        except socket.gaierror:
            if match["v6"]:
                raise UsageError(f"{VARIABLE}={address}: not an IPv6 address") from None
            self._stale_at = float("-inf")

    def send(self, messages: Iterable[str]) -> None:
        """Send what the network takes at once. What it does not take is lost, as UDP may be."""
        if monotonic() >= self._stale_at:
            self._stale_at = monotonic() + _LOOK_UP_EVERY
            self._look_up = start_thread(self._resolve)
            if not self._look_up:
                self._warn("cannot start a thread to look up the name")
        if self._target and not self._waiting:
            self._transmit(self._target, datagrams(messages))
        else:
            self._waiting.extend(datagrams(messages))
            self._send_waiting()

    def finish(self) -> None:
        """Before the process ends, wait a moment for the first look-up of the name."""
        look_up, self._look_up = self._look_up, None
        if look_up and not self._target:
            look_up.join(_LAST_WAIT)
            if look_up.is_alive():
                self._warn("the name server is not answering")

    def _find(self, flags: int = 0) -> tuple[int, Any]:
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM, flags=flags)
        # Servers listen on IPv4 unless told otherwise, and UDP cannot tell us to try the other.
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return family, address

    def _resolve(self) -> None:
        try:
            target = self._find()
        except OSError as error:
            self._warn(f"cannot look up the name: {error.strerror}")
        else:
            # Before others may send, or an old level of a gauge could overtake a new one.
            self._transmit(target, drain(self._waiting, []))
            self._target = target
            self._send_waiting()

    def _send_waiting(self) -> None:
        if self._target and self._waiting:
            self._transmit(self._target, drain(self._waiting, []))

    def _transmit(self, target: tuple[int, Any], packed: Iterable[bytes]) -> None:
        family, address = target
        try:
            # A socket for each flush: none is left for a fork to share or a daemon to close.
            with socket.socket(family, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                for datagram in packed:
                    sender.sendto(datagram, address)
        except OSError as error:
            require_errno(error)
            self._warn(f"cannot send: {error.strerror}")


_servers: dict[str, Server | None] = {}


def current_server() -> Server | None:
    """The server that the environment names now, if the address is valid."""
    address = os.environ.get(VARIABLE)
    if not address:
        return None
    if address not in _servers:
        try:
            _servers.setdefault(address, Server(address, partial(report_once, address)))
        except UsageError as error:
            _servers[address] = None
            report_once(address, str(error))
    return _servers[address]


os.register_at_fork(after_in_child=_servers.clear)
