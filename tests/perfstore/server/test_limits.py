"""One host's flood, silence or size costs the others nothing."""

import asyncio
import contextlib
import gzip
import itertools
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from perflog.internal.compression import zstd
from perfstore.http.limits import Allowance
from tests.support.commands import wait_for
from tests.support.serving import (
    StoreThread,
    answer,
    client_context,
    connect,
    is_closed,
    line,
    put_on,
    send_head,
)
from tests.support.store import StoreProcess

MIB = 2**20
BODY = line() * 1000


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def limited(tmp_path, authority, stack):
    return lambda **limits: stack.enter_context(StoreThread(tmp_path / "store", authority, limits))


@pytest.fixture
def greedy(authority):
    return authority.host("greedy.example.org")


@pytest.fixture
def other(authority):
    return authority.host("other.example.org")


def begin_upload(stack, store, credential):
    connection = stack.enter_context(connect(store, credential))
    send_head(connection, "PUT", "/v1/perflogs/f", Content_Length=len(BODY), Expect="100-continue")
    assert b"100 Continue" in connection.recv(100)
    return connection


def test_an_allowance_grows_back_evenly():
    now = 0
    allowance = Allowance(60, 60, lambda: now)
    allowance.use("a", 59)
    assert allowance.wait("a") == 0
    allowance.use("a", 11)
    assert (allowance.wait("a"), allowance.wait("b")) == (11, 0)
    now = 11
    assert allowance.wait("a") == 0
    now = 1000  # Time away earns no more than one period's worth.
    allowance.use("a", 60)
    assert allowance.wait("a") == 1


def test_a_flood_is_told_when_to_come_back(limited, authority, greedy, other):
    store = limited(rate=3)
    responses = [store.put(greedy, "f", line(value=number)) for number in range(9)]
    assert [response.status_code for response in responses[:3]] == [201] * 3
    refused = next(response for response in responses if response.status_code == 429)
    assert "over the limit of 3 requests a minute" in refused.json()["error"]
    assert 0 < int(refused.headers["Retry-After"]) <= 20
    assert store.put(other, "f", line()).status_code == 201
    assert store.request("GET", "/v1/whoami", greedy).status_code == 200
    assert all(store.query("hosts") for _ in range(9))


def test_the_quota_counts_uncompressed_bytes_under_any_certificate(limited, greedy, other):
    store = limited(daily_quota=50_000)
    assert store.put(greedy, "f", zstd.compress(line() * 1000)).status_code == 201
    response = store.put(store.authority.issue("host/greedy.example.org"), "g", line())
    assert response.status_code == 429
    assert "daily quota" in response.json()["error"]
    assert int(response.headers["Retry-After"]) > 3600
    assert store.put(other, "f", line()).status_code == 201


def test_a_small_body_that_makes_much_work_uses_up_a_quota_too(limited, greedy, other):
    store = limited(daily_cpu=1, free_cpu=0)
    junk = (zstd.compress(b"%d\n" % number * 50_000) for number in range(1000))
    responses = (store.put(greedy, "f", body) for body in junk)
    refused = next(response for response in responses if response.status_code != 201)
    assert (refused.status_code, "CPU time" in refused.json()["error"]) == (429, True)
    assert store.put(other, "f", line()).status_code == 201


def test_unfinished_uploads_hold_up_no_one(limited, stack, greedy, other):
    store = limited(requests_per_route=8, uploads=9)
    with contextlib.ExitStack() as unfinished:
        for _ in range(8):
            begin_upload(unfinished, store, greedy)
        assert "8 requests at once" in store.put(greedy, "f", line()).json()["error"]
        assert store.put(other, "f", line()).status_code == 201
        begin_upload(unfinished, store, other)
        response = store.put(other, "f", BODY)
        assert (response.status_code, "Retry-After" in response.headers) == (503, True)
        assert store.put(other, "f", line(value=2)).status_code == 201
    wait_for(lambda: store.put(greedy, "f", BODY).status_code == 201)


def test_a_silent_body_ends(limited, stack, greedy):
    assert answer(begin_upload(stack, limited(body_silence=0.2), greedy))[0] == 408


def test_a_dripping_body_ends(limited, stack, greedy, caplog):
    connection = begin_upload(stack, limited(body_time=0.3), greedy)
    wait_for(lambda: connection.sendall(b"x") or "408" in caplog.text)
    assert answer(connection)[0] == 408


def test_a_silent_handshake_ends(limited, caplog):
    store = limited(handshake_time=0.2)
    with socket.create_connection(("127.0.0.1", store.port), timeout=60) as connection:
        assert is_closed(connection)
    assert "no handshake in 0.2 s" in caplog.text


def test_dripping_headers_end(limited, greedy):
    with connect(limited(idle_time=0.3), greedy) as connection, pytest.raises(OSError):
        connection.sendall(b"GET /")
        wait_for(lambda: connection.sendall(b"x"))


def test_a_request_in_progress_is_not_idle(limited, stack, greedy):
    connection = begin_upload(stack, limited(idle_time=1), greedy)
    time.sleep(1.5)  # Longer does no harm: nothing is meant to happen.
    connection.sendall(BODY)
    assert answer(connection)[0] == 201


def test_a_client_that_stops_reading_is_dropped(limited, stack, greedy, caplog):
    store = limited(stalled_time=0.2, handshake_time=10)
    wide = line().replace(b"n, -", b"n, k=" + b"x" * 8000)
    store.put(greedy, "f", zstd.compress(wide * 2500))
    send_head(stack.enter_context(connect(store, greedy)), "GET", "/v1/records")
    wait_for(lambda: "has stopped reading" in caplog.text)


def test_silent_connections_give_way_by_address(limited, stack, other):
    store = limited(handshakes=8, burst_time=0.2)
    address = ("127.0.0.1", store.port)
    patient = stack.enter_context(socket.create_connection(address, 60))
    silent = [
        stack.enter_context(socket.create_connection(address, 60, ("127.0.0.2", 0)))
        for _ in range(50)
    ]
    assert all(map(is_closed, silent[:40]))
    assert store.put(other, "f", line()).status_code == 201
    patient.setblocking(False)
    with pytest.raises(BlockingIOError):
        patient.recv(1)


@pytest.mark.parametrize("hosts", [1, 20])
def test_every_connection_of_a_burst_is_answered(limited, authority, hosts):
    store = limited(handshakes=16, connections=32, burst_time=120)
    contexts = [client_context(store, authority.host(f"ce{n}.example.org")) for n in range(hosts)]

    async def upload(number):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", store.port, ssl=contexts[number % hosts], server_hostname="localhost"
        )
        body = line(value=number)
        writer.write(b"PUT /v1/perflogs/f HTTP/1.1\r\nHost: localhost\r\n")
        writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        status = (await reader.readline())[9:12]
        writer.close()
        return status

    async def burst():
        return await asyncio.gather(*map(upload, range(200)))

    statuses = asyncio.run(burst())
    assert set(statuses) <= ({b"201", b"429"} if hosts == 1 else {b"201"})
    assert len(store.query("records")) == statuses.count(b"201") > 0


@pytest.mark.parametrize("limit", [{"connections_per_subject": 4}, {"connections": 5}])
def test_a_hosts_idle_connections_give_way_first(limited, stack, greedy, other, limit):
    store = limited(**limit, burst_time=0.2)
    bystander = stack.enter_context(connect(store, other))
    busy = begin_upload(stack, store, greedy)
    idle = [stack.enter_context(connect(store, greedy)) for _ in range(10)]
    assert all(map(is_closed, idle[:7]))
    assert put_on(bystander, line())[0] == 201
    busy.sendall(BODY)
    assert answer(busy)[0] == 201


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/" + "x" * 17_000, {}),
        ("/", {"Long": "x" * 5000}),
        ("/", {f"H{number}": "x" for number in range(50)}),
        ("/ junk", {}),
    ],
    ids=["line", "header", "headers", "syntax"],
)
def test_an_oversized_or_malformed_head_is_a_json_400(limited, greedy, caplog, path, headers):
    with connect(limited(), greedy) as connection:
        send_head(connection, "GET", path, **headers)
        status, body = answer(connection)
    assert (status, body["error"].partition(":")[0]) == (400, "a malformed request")
    assert f"from {greedy.subject} at 127.0.0.1: 400" in caplog.text


def test_a_request_line_that_comes_in_pieces_has_the_same_limit(limited, greedy):
    with connect(limited(), greedy) as connection:
        connection.sendall(b"GET /" + b"x" * 9000)
        time.sleep(0.2)
        connection.sendall(b"x" * 9000 + b" HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert answer(connection)[0] == 400


def test_oversized_bodies_from_many_hosts_fit_in_memory(tmp_path, authority, other):
    bodies = [
        zstd.compress(bytes(64 * MIB)) * 200,
        gzip.compress(bytes(16 * MIB), 1) * 200,
        itertools.repeat(bytes(MIB), 257),
    ]
    bodies += bodies[:1] * 9
    hosts = [authority.host(f"ce{number}.example.org") for number in range(len(bodies))]
    with StoreProcess(tmp_path / "store", authority) as store, ThreadPoolExecutor(12) as threads:
        responses = threads.map(store.put, hosts, itertools.repeat("f"), bodies)
        assert store.put(other, "f", line()).status_code == 201
        assert [response.status_code for response in responses] == [413] * len(bodies)
        status = Path(f"/proc/{store.process.pid}/status").read_text()
        assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 10**9
        assert [row["host"] for row in store.query("hosts")] == ["other.example.org"]
