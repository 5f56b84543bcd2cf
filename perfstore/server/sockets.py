"""The listening sockets for an address that the operator gave."""

from __future__ import annotations

import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from perflog.internal.errors import PerflogError, UsageError

log = logging.getLogger(__name__)

#: The kernel's queue holds a whole fleet's connections, until the store has room for them.
_BACKLOG = 4096


@contextmanager
def listening(host: str, port: int) -> Iterator[list[socket.socket]]:
    """A socket for each address of `host`, all on one port. `::` takes IPv4 as well."""
    if host == "::" and not socket.has_dualstack_ipv6():
        log.info("this machine has no IPv6, so the store takes IPv4 alone")
        host = "0.0.0.0"
    with ExitStack() as stack:
        sockets = []
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            for family, _, _, _, (address, _, *scope) in dict.fromkeys(found):
                sock = socket.create_server(
                    (address, port, *scope),
                    family=family,
                    backlog=_BACKLOG,
                    dualstack_ipv6=address == "::",
                )
                sockets.append(stack.enter_context(sock))
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sock.setblocking(False)
                port = sock.getsockname()[1]
        except OSError as error:
            number = error.errno or 0  # A negative number is an error of the name look-up.
            cause = os.strerror(number) if number > 0 else error.strerror or error
            raise PerflogError(f"cannot listen on {written(host, port)}: {cause}") from error
        except UnicodeError as error:
            raise UsageError(f"cannot listen on {written(host, port)}: not a host name") from error
        yield sockets


def written(host: str, port: int) -> str:
    """A host and a port as they stand in a URL."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def plain_address(address: str) -> str:
    """A peer's address. A socket of both families calls 192.0.2.1 `::ffff:192.0.2.1`."""
    return str(getattr(ipaddress.ip_address(address), "ipv4_mapped", None) or address)
