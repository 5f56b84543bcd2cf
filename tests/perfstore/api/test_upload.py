"""The wire protocol of `PUT /v1/perflogs/`."""

import gzip
import hashlib
import resource
import signal
import socket
from datetime import datetime, timezone

import pytest

from perflog.internal.compression import zstd
from perfstore.archive import Archive
from perfstore.maintenance import reindex
from tests.support.commands import wait_for
from tests.support.serving import (
    StoreThread,
    answer,
    connect,
    line,
    put_on,
    send_head,
)
from tests.support.store import StoreProcess


@pytest.fixture
def store(tmp_path, authority):
    with StoreThread(tmp_path / "store", authority) as running:
        yield running


@pytest.fixture
def host(authority):
    return authority.host("ce1.example.org")


def lines(count):
    return b"".join(line(value=number) for number in range(count))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress])
@pytest.mark.parametrize("count", [1, 20_000])
def test_a_body_is_stored_once_and_has_a_receipt(store, host, pack, count):
    body = lines(count)
    receipt = {
        "sha256": hashlib.sha256(body).hexdigest(),
        "end": len(body),
        "records": count,
        "rejected": 0,
    }
    first, again = (store.put(host, "f", pack(body), offset=0) for _ in range(2))
    assert (first.status_code, first.json()) == (201, {**receipt, "duplicate": False})
    assert (again.status_code, again.json()) == (200, {**receipt, "duplicate": True})
    assert [record["value"] for record in store.query("records")] == list(range(count))


def test_a_segment_must_start_at_the_files_end(store, host):
    store.put(host, "f", line(), offset=0)
    response = store.put(host, "f", line(value=2), offset=7)
    assert response.status_code == 409
    assert response.json()["end"] == len(line())
    assert response.json()["last"] == {"offset": 0, "sha256": hashlib.sha256(line()).hexdigest()}
    assert store.put(host, "f", line(value=2), offset=len(line())).status_code == 201


def test_chunks_and_a_content_encoding_change_nothing(store, host):
    packed = gzip.compress(lines(100))
    options = {"data": iter([packed[:3], packed[3:]]), "headers": {"Content-Encoding": "gzip"}}
    assert store.request("PUT", "/v1/perflogs/f", host, **options).json()["records"] == 100


@pytest.mark.parametrize(
    "modified", ["1792888200", "2026-10-25T02:30:00+02:00", "Sun, 25 Oct 2026 00:30:00 GMT"]
)
def test_the_headers_reach_the_archive(store, host, modified):
    store.put(host, "%C3%A5%20%7Bx%7D", line(), timezone="Europe/Oslo", modified=modified)
    store.stop()
    archive = Archive(store.data)
    (segment,) = map(archive.segment, archive.after(0))
    archive.close()
    assert (segment.filename, segment.timezone) == ("å {x}", "Europe/Oslo")
    assert segment.modified == datetime(2026, 10, 25, 0, 30, tzinfo=timezone.utc)
    assert (segment.subject, segment.issuer) == (host.subject, store.authority.credential.subject)


@pytest.mark.parametrize(
    ("filename", "headers", "cause"),
    [
        *((name, {}, "file's name") for name in ("", "a%2Fb", "a%0Ab", "%00", "x" * 256)),
        *(("f", {"offset": text}, "Perflog-Offset") for text in ("-1", "1e3", "", "9" * 19)),
        *(("f", {"modified": text}, "Perflog-Modified") for text in ("soon", "9" * 400, "nan")),
        ("f", {"modified": "0001-01-01T00:00+10:00"}, "Perflog-Modified"),
        *(("f", {"timezone": text}, "zone") for text in ("Mars/Olympus", "../../etc/passwd")),
    ],
)
def test_a_bad_name_or_header_is_a_400(store, host, filename, headers, cause):
    response = store.put(host, filename, line(), **headers)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert store.query("hosts") == []


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_cut_off_stream_stores_nothing(store, host, pack):
    response = store.put(host, "f", pack(lines(5000))[:-9])
    assert response.status_code == 400
    assert "cut off" in response.json()["error"]
    assert store.query("hosts") == []


@pytest.mark.parametrize("framing", ["Content_Length", "Transfer_Encoding"])
def test_a_connection_lost_in_the_body_stores_nothing(store, host, caplog, framing):
    chunked = framing == "Transfer_Encoding"
    with connect(store, host) as connection:
        headers = {framing: "chunked" if chunked else 999, "Expect": "100-continue"}
        send_head(connection, "PUT", "/v1/perflogs/f", **headers)
        assert b"100 Continue" in connection.recv(100)
        connection.sendall(b"%x\r\n%s\r\n" % (len(line()), line()) if chunked else line())
    wait_for(lambda: "400 the request was cut off" in caplog.text)
    assert store.query("hosts") == []


def test_a_declared_size_over_the_limit_is_refused_before_the_body(store, host):
    with connect(store, host) as connection:
        send_head(
            connection, "PUT", "/v1/perflogs/f", Content_Length=2**28 + 1, Expect="100-continue"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_host_revoked_while_its_body_comes_stores_nothing(store, host):
    with connect(store, host) as connection:
        headers = {"Content_Length": len(line()), "Expect": "100-continue"}
        send_head(connection, "PUT", "/v1/perflogs/f", **headers)
        assert b"100 Continue" in connection.recv(100)
        store.authority.publish_crl(host)
        connection.sendall(line())
        assert answer(connection)[0] == 403


def test_a_full_disk_gives_no_receipt(tmp_path, authority, host):
    with StoreProcess(tmp_path / "store", authority) as store:
        body = lines(20_000)
        _, hard = resource.prlimit(store.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(store.process.pid, resource.RLIMIT_FSIZE, (len(body) // 2, hard))
        response = store.put(host, "f", body)
        assert (response.status_code, "Retry-After" in response.headers) == (507, True)
        resource.prlimit(store.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
        assert store.put(host, "f", body).status_code == 201


def test_sigterm_finishes_the_upload_in_flight_and_takes_no_other(tmp_path, authority, host):
    body = lines(20_000)
    with StoreProcess(tmp_path / "store", authority) as store:
        with connect(store, host) as busy, connect(store, host) as idle:
            assert put_on(idle, b"junk\n")[0] == 201
            send_head(
                busy, "PUT", "/v1/perflogs/f", Content_Length=len(body), Expect="100-continue"
            )
            assert b"100 Continue" in busy.recv(100)
            busy.sendall(body[:1000])
            store.process.send_signal(signal.SIGTERM)
            wait_for(lambda: "waiting for 1 upload" in store.log)
            assert put_on(idle, line())[0] == 503
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", store.port))
            busy.sendall(body[1000:])
            assert answer(busy)[0] == 201
            assert store.process.wait(60) == 0
        assert "Traceback" not in store.log
        assert len(store.start().query("records")) == 20_000


def test_a_machine_behind_an_alias_is_one_host(store, authority):
    aliased = authority.host("arc.example.org", "ce1.example.org")
    unnamed = b"2026-12-25T08:53:40Z\tSCAN-JOBS\t*\t14201 ns\n"
    assert store.put(aliased, "before", line(), offset=0).status_code == 201
    for name, body in (("arex", unnamed), ("before", line())):
        receipt = store.put(aliased, name, body, offset=0, host="CE1.example.org").json()
        assert receipt["duplicate"] is (name == "before")
    assert [row["host"] for row in store.query("records")] == ["ce1.example.org"] * 2
    assert [(row["host"], row["records"]) for row in store.query("hosts")] == [
        ("ce1.example.org", 2)
    ]


def test_machines_behind_one_alias_never_meet_each_others_files(store, authority):
    def put(name, body, filename="arex", **headers):
        return store.put(machines[name], filename, body, host=name, **headers)

    machines = {name: authority.host("arc.example.org", name) for name in ("ce1.org", "ce2.org")}
    assert put("ce1.org", line("-"), offset=0).status_code == 201
    conflict = put("ce2.org", b"", offset=1).json()
    assert (conflict["end"], conflict["last"]) == (0, None)
    assert put("ce2.org", line("-"), offset=0).status_code == 201
    assert [put(name, line("-"), "whole").status_code for name in machines] == [201, 201]
    store.stop()
    reindex(store.data, None)
    store.start()
    # A machine that no longer gives its name still goes on with its own file.
    assert store.put(machines["ce1.org"], "arex", line("-"), offset=0).json()["duplicate"]
    assert sorted(row["host"] for row in store.query("records")) == sorted([*machines] * 2)


def test_a_host_cannot_name_itself_outside_its_certificate(store, host):
    store.put(host, "a", line("ce2.example.org"), host="ce2.example.org")
    assert [row["host"] for row in store.query("records") + store.query("hosts")] == [
        "ce1.example.org"
    ] * 2


def test_a_flood_of_junk_is_asked_for_in_smaller_segments(store, host):
    refused = store.put(host, "a", zstd.compress(b"x\n" * 2**24), offset=0)
    assert (refused.status_code, "are not records" in refused.json()["error"]) == (413, True)
    assert store.put(host, "a", b"x\n" * 100, offset=0).json()["rejected"] == 100


def test_a_host_past_the_limit_of_series_is_told_and_no_other(store, host, authority):
    named = b"2026-12-25T08:53:40.000000Z, -, -, app, -, -, name%d, -, 1 s\n"
    many = b"".join(named % number for number in range(2001))
    store.put(host, "many", many)
    store.query("summary", where="metric = dtrthroughput")  # The roll-ups catch up for it.
    assert "over 2,000 series" in store.put(host, "a", line()).json()["notice"]
    assert "notice" not in store.put(authority.host("ce2.example.org"), "a", line()).json()
