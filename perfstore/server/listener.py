"""Keeping count of TLS connections, so that no one's silence takes another's place."""

from __future__ import annotations

import asyncio
import logging
import resource
import time
from collections import Counter
from collections.abc import Callable, Iterable

from perfstore.http.settings import Limits
from perfstore.server.tls import PIECE, TlsConnection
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
        #: Shared by all: each connection empties it before the next one reads.
        self.buffer = memoryview(bytearray(PIECE))
        self._counters = counters
        self._strangers = _Groups()  # Still in their handshake, by address.
        self._peers = _Groups()  # By subject.
        # Some descriptors must be left for the archive, the index and bodies on their way in.
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_strangers = min(limits.handshakes, descriptors // 4)
        self._max_peers = min(limits.connections, descriptors // 2)

    def __call__(self) -> TlsConnection:
        return TlsConnection(self)

    def opened(self, connection: TlsConnection) -> None:
        self._strangers.add(connection.address, connection)
        if len(self._strangers) > self._max_strangers:
            self._drop(self._strangers.largest()[0], "too many unfinished handshakes")

    def verified(self, connection: TlsConnection) -> None:
        self._strangers.discard(connection)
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
        self._strangers.discard(connection)
        self._peers.discard(connection)

    async def sweep(self) -> None:
        """For ever, end the connections that are past a deadline."""
        limits = self.limits
        while True:
            await asyncio.sleep(min(limits.handshake_time, limits.idle_time) / 10)
            now = time.monotonic()
            for connection in self._strangers.members():
                if now - (connection.idle_since or now) > limits.handshake_time:
                    self._drop(connection, f"no handshake in {limits.handshake_time:g} s")
            for connection in self._peers.members():
                if now - (connection.stalled_since or now) > limits.stalled_time:
                    self._drop(connection, f"{connection.peer.subject} has stopped reading")
                elif now - (connection.idle_since or now) > limits.idle_time:
                    connection.close()
                    connection.stalled_since = connection.stalled_since or now

    def abort(self) -> None:
        for connection in (*self._strangers.members(), *self._peers.members()):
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
