"""A pyOpenSSL connection between a socket and aiohttp.

asyncio's own TLS layer could drive one too, but it holds 256 KiB for each connection from the
first packet, and drops the alert that tells a client why it was refused.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from OpenSSL import SSL

from perfstore.server.sockets import plain_address
from perfstore.trust.handshake import handshake_refusal, verified_peer
from perfstore.trust.policy import Peer, Untrusted

if TYPE_CHECKING:
    from perfstore.server.listener import Listener

#: The most that is read or encrypted at once. OpenSSL's buffers never shrink from their peak.
CHUNK = 32 * 2**10
_RECORD = 16 * 2**10
_LINGER_SECONDS = 5


class TlsConnection(asyncio.BufferedProtocol, asyncio.Transport):
    """The protocol of a socket, and once its handshake is done the transport of an HTTP handler."""

    _socket: asyncio.Transport
    _tls: SSL.Connection
    #: Set by the handshake, before any request.
    peer: Peer

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._http: asyncio.Protocol | None = None
        self._handshake_bytes = 0
        self._refused = False
        self._requests = 0
        self.address = "?"
        #: When the last request ended, or None during one.
        self.idle_since: float | None = time.monotonic()
        #: Since when the client has not read what was written.
        self.stalled_since: float | None = None

    def stay_open_for(self, request: asyncio.Task[Any]) -> None:
        """Do not count this connection as idle until `request` is done."""

        def ended(_: object) -> None:
            self._requests -= 1
            if not self._requests:
                self.idle_since = time.monotonic()

        self._requests += 1
        self.idle_since = None
        request.add_done_callback(ended)

    # The protocol's methods, which the socket's transport calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        if peer := transport.get_extra_info("peername"):
            self.address = plain_address(peer[0])
        self._listener.opened(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._listener.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._refused:
            return
        if not self._handshake_bytes:
            self._tls = SSL.Connection(self._listener.trust.context())
            self._tls.set_accept_state()
        self._tls.bio_write(self._listener.buffer[:nbytes])
        if self._http is None:
            self._handshake_bytes += nbytes
            self._shake_hands()
        if self._http is not None:
            self._deliver(self._http)

    def pause_writing(self) -> None:
        self.stalled_since = time.monotonic()
        if self._http:
            self._http.pause_writing()

    def resume_writing(self) -> None:
        self.stalled_since = None
        if self._http:
            self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._listener.closed(self)
        http, self._http = self._http, None
        if http:
            http.connection_lost(exc)

    def _shake_hands(self) -> None:
        try:
            self._tls.do_handshake()
            self.peer = verified_peer(self._tls)
        except SSL.WantReadError:
            self._flush()
            if self._handshake_bytes > self._listener.limits.handshake_size:
                self._refuse("its handshake is too large")
        except SSL.Error as error:
            self._refuse(handshake_refusal(self._tls, error))
        except Untrusted as error:
            self._refuse(str(error))
        else:
            self._http = self._listener.handler()
            self._http.connection_made(self)
            self._listener.verified(self)

    def _refuse(self, cause: str) -> None:
        self._refused = True
        self._listener.refused(self, cause)
        self._flush()
        # With TLS 1.3 the client is sending its request by now. Closing on unread data would
        # reset the connection, and the client would never see the alert.
        with contextlib.suppress(OSError):
            self._socket.write_eof()
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.abort)

    def _deliver(self, http: asyncio.Protocol) -> None:
        records, ended = [], False
        try:
            while True:
                records.append(self._tls.recv(_RECORD))
        except SSL.WantReadError:
            self._flush()
        except SSL.Error:
            ended = True
        if records:
            http.data_received(b"".join(records))
        if ended:
            self.close()

    def _flush(self) -> None:
        with contextlib.suppress(SSL.WantReadError):
            while not self._socket.is_closing():
                self._socket.write(self._tls.bio_read(2 * CHUNK))

    # The transport's methods, which aiohttp calls.

    def write(self, data: bytes | bytearray | memoryview[Any]) -> None:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self.is_closing():
                piece, rest = rest[:CHUNK], rest[CHUNK:]
                self._tls.sendall(piece)
                self._flush()
        except SSL.Error:
            self.abort()

    def writelines(self, list_of_data: Iterable[bytes | bytearray | memoryview[Any]]) -> None:
        self.write(b"".join(list_of_data))

    def close(self) -> None:
        if self._http and not self.is_closing():
            with contextlib.suppress(SSL.Error):
                self._tls.shutdown()
            self._flush()
        self._socket.close()

    def abort(self) -> None:
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._socket.is_closing()

    def pause_reading(self) -> None:
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._socket.resume_reading()

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "sslcontext":  # How aiohttp tells https from http.
            return self._tls.get_context()
        if name == "peername":
            return self.address, 0
        return self._socket.get_extra_info(name, default)

    @property
    def _sendfile_compatible(self) -> None:
        # loop.sendfile asks this. The error makes aiohttp's FileResponse write the file instead.
        raise NotImplementedError
