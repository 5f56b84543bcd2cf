"""Limits and deadlines for TLS connections, so that idle clients cannot crowd out the others."""

from __future__ import annotations

import asyncio
import logging
import resource
import time
from collections import Counter
from collections.abc import Callable, Iterable

from perfstore.http.settings import Limits
from perfstore.server.tls import CHUNK, TlsConnection
from perfstore.trust.policy import Untrusted
from perfstore.trust.reload import Trust

log = logging.getLogger(__name__)


class Listener:
    """The protocol factory of the store's port. `handler` makes an HTTP protocol."""

    def __init__(
        self,
        trust: Trust,
        limits: Limits,
        counters: Counter[str],
        handler: Callable[[], asyncio.Protocol],
    ) -> None:
        self.trust = trust
        self.limits = limits
        self.handler = handler
        #: One read buffer serves all connections: each empties it before the next one reads.
        self.buffer = memoryview(bytearray(CHUNK))
        self._counters = counters
        self._handshaking = _Groups()  # By address.
        self._peers = _Groups()  # Past their handshake, by subject.
        # Some descriptors must be left for the archive, the index and upload bodies.
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_handshakes = min(limits.handshakes, descriptors // 4)
        self._max_peers = min(limits.connections, descriptors // 2)

    def __call__(self) -> TlsConnection:
        return TlsConnection(self)

    def opened(self, connection: TlsConnection) -> None:
        self._handshaking.add(connection.address, connection)
        if len(self._handshaking) > self._max_handshakes:
            self._drop(self._handshaking.largest()[0], "too many unfinished handshakes")

    def verified(self, connection: TlsConnection) -> None:
        self._handshaking.discard(connection)
        connection.idle_since = time.monotonic()
        own = self._peers.add(connection.peer.subject, connection)
        if len(own) > self.limits.connections_per_subject and not self._is_reader(connection):
            self._drop(_longest_idle(own), f"{connection.peer.subject} has too many connections")
        elif len(self._peers) > self._max_peers:
            spare = _longest_idle([*self._peers.largest(), connection])
            self._drop(spare, f"the store is full, and {spare.peer.subject} has to give way")

    def refused(self, connection: TlsConnection, cause: str) -> None:
        self._counters["refusals"] += 1
        log.warning("refused a handshake from %s: %s", connection.address, cause)

    def closed(self, connection: TlsConnection) -> None:
        self._handshaking.discard(connection)
        self._peers.discard(connection)

    async def sweep(self) -> None:
        """Keep closing the connections that are past a deadline, until cancelled."""
        limits = self.limits
        while True:
            await asyncio.sleep(min(limits.handshake_time, limits.idle_time) / 10)
            now = time.monotonic()
            for connection in self._handshaking.members():
                if now - (connection.idle_since or now) > limits.handshake_time:
                    self._drop(connection, f"no handshake in {limits.handshake_time:g} s")
            for connection in self._peers.members():
                if now - (connection.stalled_since or now) > limits.stalled_time:
                    self._drop(connection, f"{connection.peer.subject} has stopped reading")
                elif now - (connection.idle_since or now) > limits.idle_time:
                    connection.close()
                    connection.stalled_since = connection.stalled_since or now

    def abort(self) -> None:
        for connection in (*self._handshaking.members(), *self._peers.members()):
            connection.abort()

    def _is_reader(self, connection: TlsConnection) -> bool:
        try:
            return self.trust.judge(connection.peer).is_reader
        except Untrusted:
            return False

    def _drop(self, connection: TlsConnection, cause: str) -> None:
        log.warning("dropped a connection from %s: %s", connection.address, cause)
        self.closed(connection)
        connection.abort()


def _longest_idle(connections: Iterable[TlsConnection]) -> TlsConnection:
    return min(connections, key=lambda connection: connection.idle_since or float("inf"))


class _Groups:
    """Connections in groups, each group oldest first."""

    def __init__(self) -> None:
        self._groups: dict[str, list[TlsConnection]] = {}
        self._keys: dict[TlsConnection, str] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def members(self) -> list[TlsConnection]:
        return list(self._keys)

    def largest(self) -> list[TlsConnection]:
        return max(self._groups.values(), key=len)

    def add(self, key: str, connection: TlsConnection) -> list[TlsConnection]:
        self._keys[connection] = key
        group = self._groups.setdefault(key, [])
        group.append(connection)
        return group

    def discard(self, connection: TlsConnection) -> None:
        if (key := self._keys.pop(connection, None)) is not None:
            self._groups[key].remove(connection)
            if not self._groups[key]:
                del self._groups[key]
