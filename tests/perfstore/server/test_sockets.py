"""Which address families a listening address takes."""

import socket
import subprocess
import sys

import pytest

from perfstore.server.sockets import listening

PROBE = """
import fcntl, socket, struct, sys
from perfstore.server.sockets import listening, plain_address

with socket.socket() as control:  # Brings this namespace's loopback interface up.
    fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))
if sys.argv[2] == "no IPv6":
    socket.has_dualstack_ipv6 = lambda: False
with listening(sys.argv[1], 8443) as (server,):
    server.setblocking(True)
    for address in ("127.0.0.1", "::1"):
        try:
            with socket.create_connection((address, 8443)):
                print(plain_address(server.accept()[1][0]))
        except ConnectionRefusedError:
            pass
"""
OWN_NETWORK = ["unshare", "--map-root-user", "--net"]


@pytest.mark.parametrize(
    ("host", "machine", "peers"),
    [
        ("::", "", ["127.0.0.1", "::1"]),
        ("::", "no IPv6", ["127.0.0.1"]),
        ("0.0.0.0", "", ["127.0.0.1"]),
        ("::1", "", ["::1"]),
    ],
)
def test_an_address_takes_its_families(host, machine, peers):
    if subprocess.run([*OWN_NETWORK, "true"]).returncode or not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6 and a network namespace")
    command = [*OWN_NETWORK, sys.executable, "-c", PROBE, host, machine]
    assert subprocess.check_output(command, text=True).split() == peers


def test_all_addresses_of_a_name_share_one_free_port(monkeypatch):
    found = [(socket.AF_INET, 0, 0, "", (f"127.0.0.{n}", 0)) for n in (1, 2, 1)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with listening("store.test", 0) as (first, second):
        assert second.getsockname() == ("127.0.0.2", first.getsockname()[1])
