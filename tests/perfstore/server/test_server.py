"""`perfstore serve`: its ports, its answers to what it does not know, and its log."""

import json
import logging
import re
import signal
import socket

import psutil
import pytest
import requests
from aiohttp import web

from perfstore.api import whoami
from perfstore.demo.authority import Authority
from perfstore.server.logs import LineHandler
from tests.support.commands import run, wait_for
from tests.support.serving import StoreThread, line
from tests.support.store import StoreProcess


@pytest.fixture
def store(tmp_path, authority):
    with StoreThread(tmp_path / "store", authority, local_ui=0) as running:
        yield running


def local(store, method, path, **options):
    with store.session(None) as session:
        url = store.endpoints.local_url.replace("/?", f"{path}?")
        return session.request(method, url, timeout=120, **options)


def test_the_local_ui_shows_nothing_without_its_token(store):
    home = store.endpoints.local_url.partition("/?")[0]
    with store.session(None) as session:
        for path in ("/", "/v1/records", "/v1/hosts?token=", "/metrics/store?token=é", "/v1/watch"):
            assert session.get(home + path, timeout=120).status_code == 403
        session.get(store.endpoints.local_url, timeout=120)
        assert session.get(f"{home}/v1/records", timeout=120).status_code == 200


def test_the_local_ui_reads_everything_and_stores_no_record(store, authority):
    store.put(authority.host("ce1.example.org"), "f", line())
    assert json.loads(local(store, "GET", "/v1/records").text)["host"] == "ce1.example.org"
    for method, path in [("PUT", "/v1/perflogs/f"), ("POST", "/v1/push"), ("DELETE", "/")]:
        response = local(store, method, path, data=line(value=2))
        assert (response.status_code, response.json()["error"]) == (
            403,
            "the local UI can only read, mute and accept",
        )
    assert len(store.query("records")) == 1


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("localhost:9999", 200),
        ("[::1]", 200),
        ("example.org", 403),
        ("localhost.example.org", 403),
        ("127.0.0.1.example.org:80", 403),
        ("localhost@example.org", 403),
        ("", 403),
    ],
)
def test_the_local_ui_checks_the_host_header(store, name, status):
    assert local(store, "GET", "/v1/hosts", headers={"Host": name}).status_code == status


def test_the_tls_port_is_not_the_local_ui(store, authority):
    headers = {"Host": "localhost", "X-Forwarded-Proto": "http"}
    person = authority.person("Ann Smith")
    assert store.request("GET", "/v1/hosts", person, headers=headers).status_code == 403
    with store.session(None) as session, pytest.raises(requests.ConnectionError):
        session.get(f"http://127.0.0.1:{store.port}/v1/hosts", timeout=120)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/v1/whoami", 200), ("GET", "/v2/x", 404), ("POST", "/v1/whoami", 405)],
)
def test_answers_are_json_and_forbid_other_sites(store, method, path, status):
    response = store.request(method, path, store.reader)
    assert (response.status_code, "error" in response.json()) == (status, status != 200)
    assert "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]
    assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_files_bugs_and_broken_streams_in_a_route(tmp_path, authority, monkeypatch, caplog):
    content = bytes(range(256)) * 20_000
    (tmp_path / "file").write_bytes(content)

    async def handler(request):
        if "file" in request.query:
            return web.FileResponse(tmp_path / "file")
        if "stream" in request.query:
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(b"the first half")
        raise KeyError("a secret")

    monkeypatch.setattr(whoami, "_whoami", handler)
    with StoreThread(tmp_path / "store", authority) as store:
        assert store.request("GET", "/v1/whoami?file", store.reader).content == content
        response = store.request("GET", "/v1/whoami", store.reader)
        assert response.status_code == 500
        assert "secret" not in response.json()["error"]
        assert "KeyError: 'a secret'" in caplog.text
        with pytest.raises(requests.RequestException):
            store.request("GET", "/v1/whoami?stream", store.reader)


def test_the_command_serves_its_options_and_no_client_forges_its_log(tmp_path, authority):
    forgery = "x\n2026-01-01T00:00:00Z info: stored \x1b[2J\u2028"
    (tmp_path / "bans").write_text("banned.example.org")
    (tmp_path / "robots").write_text('"/DC=org/DC=example/CN=Robot a" robot.example.org')
    authority.publish_crl()
    options = ["--bans", tmp_path / "bans", "--robots", tmp_path / "robots", "--require-crl"]
    options += ["--local-ui", "0", "--keep-days", "30", "--daily-quota", "10", "--rate-limit", "99"]
    with StoreProcess(tmp_path / "store", authority, *options) as store:
        sockets = [each for each in psutil.net_connections() if each.pid == store.process.pid]
        ports = {store.port, int(store.local_ui.rpartition(":")[2])}
        assert {tuple(sock.laddr) for sock in sockets} == {("127.0.0.1", port) for port in ports}

        store.process.send_signal(signal.SIGHUP)
        robot = authority.issue("Robot a")
        assert [store.put(robot, "f", line()).status_code for _ in range(2)] == [201, 429]
        assert store.put(authority.host("banned.example.org"), "f", line()).status_code == 403

        store.put(authority.person(forgery), "f", line())
        store.put(authority.host("ce1.example.org"), requests.utils.quote(forgery), line())
        store.request("GET", "/v1/records", store.reader, params={"since": forgery})
        with pytest.raises(requests.exceptions.SSLError):
            store.put(Authority(tmp_path / "other", forgery).host("ce1.example.org"), "f", line())
        wait_for(lambda: store.log.count("2026-01-01T00") >= 4)
        assert store.stop() == 0
    for entry in store.log.splitlines():
        assert re.match(r"\S+Z (info|warning): ", entry)
        assert entry.isprintable() and not entry.startswith("2026-01-01")


def test_repeats_are_counted_and_drown_nothing(capsys):
    handler = LineHandler()
    for message in ["flood"] * 500 + ["another"]:
        handler.handle(logging.LogRecord("", logging.WARNING, "", 0, message, (), None))
    handler.close()
    entries = [entry.partition("warning: ")[2] for entry in capsys.readouterr().err.splitlines()]
    assert entries == ["flood"] * 10 + ["another", "490 more times: flood"]


def test_a_bad_start_is_one_line(tmp_path, authority):
    server = authority.host("localhost")
    (tmp_path / "readers").touch()
    options = ["--data", tmp_path / "data", "--cert", server.cert, "--key", server.key]
    options += ["--ca-dir", authority.ca_dir, "--readers", tmp_path / "readers"]
    assert "HOST:PORT" in run("perfstore", "serve", *options, "--listen", "8443", status=2).stderr
    typo = run("perfstore", "serve", *options, "--listen", "127.0..1:0", status=2)
    assert typo.stderr.endswith("perfstore: cannot listen on 127.0..1:0: not a host name\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("perfstore", "serve", *options, "--listen", address, status=1)
    assert result.stderr.endswith(
        f"perfstore: cannot listen on {address}: Address already in use\n"
    )
