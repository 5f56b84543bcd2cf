"""Limits and deadlines for TLS connections, so that idle clients cannot crowd out the others."""

from __future__ import annotations

import asyncio
import logging
import resource
import socket
import time
from collections import Counter
from collections.abc import Callable

from perfstore.http.settings import Limits
from perfstore.server.tls import CHUNK, TlsConnection
from perfstore.trust.policy import Untrusted
from perfstore.trust.reload import Trust

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.02


class Listener:
    """Accepts the connections of the store's port. `handler` makes an HTTP protocol."""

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
        self._opening: set[asyncio.Task[object]] = set()  # Accepted, and with no transport yet.
        self._handshaking = _Groups()  # By address.
        self._peers = _Groups()  # Past their handshake, by subject.
        self._crowded_since: float | None = None
        self._verified_in_crowd = 0
        # Some descriptors must be left for the archive, the index and upload bodies.
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_handshakes = min(limits.handshakes, descriptors // 4)
        self._max_peers = min(limits.connections, descriptors // 2)

    async def accept(self, listening: socket.socket) -> None:
        """Keep taking connections, until cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            await self._make_room()
            try:
                accepted, _ = await loop.sock_accept(listening)
            except OSError as error:
                log.warning("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            opening = loop.create_task(
                loop.connect_accepted_socket(lambda: TlsConnection(self), accepted)
            )
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)

    async def _make_room(self) -> None:
        """A burst waits in the kernel's queue. If that hardly moves, it is a flood to be shed."""
        if max(self._room(), self._verified_in_crowd) > self._max_handshakes // 2:
            self._crowded_since, self._verified_in_crowd = None, 0
        while self._room() <= 0:
            now = time.monotonic()
            self._crowded_since = self._crowded_since or now
            if now - self._crowded_since < self.limits.burst_time:
                await asyncio.sleep(_PAUSE_SECONDS)
            elif self._opening:
                await asyncio.sleep(0)
            elif len(self._peers) > self._max_peers:
                self._give_way(min(self._peers.largest(), key=_idle_since))
            else:
                self._drop(self._handshaking.largest()[0], "too many unfinished handshakes")

    def _room(self) -> int:
        surplus = max(0, len(self._peers) - self._max_peers)
        return self._max_handshakes - len(self._opening) - len(self._handshaking) - surplus

    def opened(self, connection: TlsConnection) -> None:
        self._handshaking.add(connection.address, connection)

    def verified(self, connection: TlsConnection) -> None:
        self._handshaking.discard(connection)
        self._verified_in_crowd += 1
        connection.idle_since = time.monotonic()
        self._peers.add(connection.peer.subject, connection)

    def refused(self, connection: TlsConnection, cause: str) -> None:
        self._counters["refusals"] += 1
        log.warning("refused a handshake from %s: %s", connection.address, cause)

    def closed(self, connection: TlsConnection) -> None:
        self._handshaking.discard(connection)
        self._peers.discard(connection)

    async def sweep(self) -> None:
        """Keep closing the connections that are past a deadline, until cancelled."""
        limits = self.limits
        pause = min(limits.handshake_time, limits.idle_time, limits.burst_time) / 10
        while True:
            await asyncio.sleep(pause)
            now = time.monotonic()
            self._close_surplus(idle_before=now - limits.burst_time / 2)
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

    def _close_surplus(self, idle_before: float) -> None:
        """Close idle connections past a limit. One that has just opened first gets its answer."""
        for own in self._peers.groups():
            surplus = len(own) - self.limits.connections_per_subject
            if surplus > 0 and not self._is_reader(own[0]):
                for spare in sorted(own, key=_idle_since)[:surplus]:
                    if _idle_since(spare) < idle_before:
                        self._drop(spare, f"{spare.peer.subject} has too many connections")
        while len(self._peers) > self._max_peers:
            spare = min(self._peers.largest(), key=_idle_since)
            if _idle_since(spare) >= idle_before:
                break
            self._give_way(spare)

    def _give_way(self, connection: TlsConnection) -> None:
        self._drop(connection, f"the store is full, and {connection.peer.subject} has to give way")

    def _is_reader(self, connection: TlsConnection) -> bool:
        try:
            return self.trust.judge(connection.peer).is_reader
        except Untrusted:
            return False

    def _drop(self, connection: TlsConnection, cause: str) -> None:
        log.warning("dropped a connection from %s: %s", connection.address, cause)
        self.closed(connection)
        connection.abort()


def _idle_since(connection: TlsConnection) -> float:
    return connection.idle_since or float("inf")


class _Groups:
    """Connections in groups, each group oldest first."""

    def __init__(self) -> None:
        self._groups: dict[str, list[TlsConnection]] = {}
        self._keys: dict[TlsConnection, str] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def members(self) -> list[TlsConnection]:
        return list(self._keys)

    def groups(self) -> list[list[TlsConnection]]:
        return list(self._groups.values())

    def largest(self) -> list[TlsConnection]:
        return max(self._groups.values(), key=len)

    def add(self, key: str, connection: TlsConnection) -> None:
        self._keys[connection] = key
        self._groups.setdefault(key, []).append(connection)

    def discard(self, connection: TlsConnection) -> None:
        if (key := self._keys.pop(connection, None)) is not None:
            self._groups[key].remove(connection)
            if not self._groups[key]:
                del self._groups[key]
