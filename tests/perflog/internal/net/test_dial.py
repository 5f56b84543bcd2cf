import socket
from contextlib import ExitStack

import pytest

from perflog.internal.net.dial import dial

HOSTS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


@pytest.fixture
def address(monkeypatch):
    """Gives the name `store` one more address on loopback, which answers, refuses or is silent."""
    found, stack = [], ExitStack()

    def add(family, behaviour):
        server = stack.enter_context(socket.socket(family))
        try:
            server.bind((HOSTS[family], 0))
        except OSError:
            pytest.skip("there is no IPv6 here")
        if behaviour != "refuses":
            server.listen(0)
        if behaviour == "silent":  # A listener whose queue is full ignores new connections.
            stack.enter_context(socket.socket(family)).connect(server.getsockname())
        found.append((family, socket.SOCK_STREAM, 0, "", server.getsockname()))
        return server.getsockname()

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with stack:
        yield add


@pytest.mark.parametrize("behaviour", ["silent", "refuses"])
@pytest.mark.parametrize(("dead", "alive"), [list(HOSTS), list(HOSTS)[::-1]])
def test_one_dead_family_does_not_use_up_the_time(address, behaviour, dead, alive):
    for _ in range(100):  # Tried in the resolver's order, the silent ones would take 25 s.
        address(dead, behaviour)
    working = address(alive, "answers")
    with dial("store", 0, 20) as opened:
        assert opened.getpeername() == working


@pytest.mark.parametrize(
    ("behaviour", "error"), [("silent", socket.timeout), ("refuses", ConnectionRefusedError)]
)
def test_with_no_working_address_the_cause_is_raised(address, behaviour, error):
    address(socket.AF_INET, behaviour)
    with pytest.raises(error):
        dial("store", 0, 0.3)
