"""A store in this process, for tests that need short limits, and raw clients to meet it with."""

import contextlib
import http.client
import json
import logging
import socket
import ssl

import pytest

from perfstore.http.settings import Limits, ServeSettings
from perfstore.server.ports import serving_in_thread
from tests.support.store import StoreProcess


def line(host="ce1.example.org", value=1):
    return f"2026-12-25T08:53:47.123456Z, {host}, -, data, -, -, n, -, {value} count\n".encode()


class StoreThread(StoreProcess):
    """The same real server and TLS. `settings` go to `ServeSettings`, and `limits` to `Limits`."""

    def __init__(self, directory, authority, limits=None, **settings):
        super().__init__(directory, authority)
        self.bans_file, self.robots_file = directory / "bans", directory / "robots"
        self.bans_file.touch()
        self.robots_file.touch()
        self._stack = contextlib.ExitStack()
        self._settings = {"limits": Limits(**{"reserve": 2**20, **(limits or {})}), **settings}

    def start(self):
        settings = ServeSettings(
            *(self.data, "127.0.0.1", self.port, self.credential.cert, self.credential.key),
            *(self.authority.ca_dir, self.readers_file, self.bans_file, self.robots_file),
            **self._settings,
        )
        self.endpoints = self._stack.enter_context(serving_in_thread(settings))
        self.port = int(self.endpoints.url.rpartition(":")[2])
        return self

    def stop(self):
        self._stack.close()


def client_context(store, credential):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(store.authority.credential.cert)
    context.load_cert_chain(credential.cert, credential.key)
    return context


def connect(store, credential, context=None, session=None):
    """One TLS connection, which nothing reopens behind the test's back."""
    context = context or client_context(store, credential)
    plain = socket.create_connection(("127.0.0.1", store.port), timeout=120)
    return context.wrap_socket(plain, server_hostname="localhost", session=session)


def send_head(connection, method, path, **headers):
    fields = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode())


def answer(connection):
    """The status and JSON body of the next response."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def put_on(connection, body, filename="data.perflog"):
    send_head(connection, "PUT", f"/v1/perflogs/{filename}", Content_Length=len(body))
    connection.sendall(body)
    return answer(connection)


def is_closed(connection):
    """Wait for the store to end a connection on which it has nothing to say."""
    try:
        return connection.recv(1) == b""
    except (ConnectionError, ssl.SSLEOFError):
        return True


@pytest.fixture
def store(tmp_path, authority, caplog):
    """Import this to use it for the usual `store`. It starts much sooner, and logs to `caplog`."""
    caplog.set_level(logging.INFO, "perfstore")
    with StoreThread(tmp_path / "store", authority) as running:
        yield running
