import contextlib
import socket
import socketserver
import threading

import certifi
import pytest
from cryptography.hazmat.primitives import serialization

from perflog.internal.errors import PerflogError, TryLaterError, UsageError
from perflog.internal.net.deadline import Deadline
from perflog.internal.net.https import open_session, refusal, translated_errors
from perfstore.demo.authority import Authority
from tests.support.commands import wait_for
from tests.support.front import Exchange, Front, answer


@contextlib.contextmanager
def serving(credential):
    with Front(credential) as front:
        front.otherwise = answer(200, b"hello")
        yield front


@pytest.fixture
def server(authority):
    with serving(authority.host("localhost", "127.0.0.1")) as front:
        yield front


@pytest.fixture
def host(authority):
    return authority.host("ce1.example.org")


@pytest.fixture
def session(authority, host):
    with open_session(host.cert, host.key, authority.ca_dir) as opened:
        yield opened


@contextlib.contextmanager
def tcp_server(handle):
    """Yields the port of a server that gives each connection to `handle`."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def finish_request(self, request, _):
            with contextlib.suppress(OSError):
                handle(request)

    with Server(("127.0.0.1", 0), None) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()


def needs_a_person(match):
    return pytest.raises(PerflogError, match=match, check=lambda error: error.exit_status == 1)


def test_the_environment_has_no_effect(tmp_path, authority, host, server, monkeypatch):
    stranger = Authority(tmp_path / "stranger", "Stranger")
    calls = []
    (tmp_path / ".netrc").write_text("default login me password secret\n")
    with tcp_server(calls.append) as port, serving(stranger.host("x", "127.0.0.1")) as impostor:
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            monkeypatch.setenv(name, str(stranger.credential.cert))
        for name in ("https_proxy", "HTTPS_PROXY", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(stranger.ca_dir))
        monkeypatch.setenv("SSLKEYLOGFILE", str(tmp_path / "keys"))
        monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
        with open_session(host.cert, host.key, authority.ca_dir) as session:
            assert session.get(server.url).content == b"hello"
            with needs_a_person("is not trusted"):
                session.get(impostor.url)
    assert "Authorization" not in server.requests[0].headers
    assert not calls and not impostor.requests and not (tmp_path / "keys").exists()


def test_no_other_roots_are_ever_added(session, server):
    for verify in (True, False, certifi.where()):
        session.get(server.url, verify=verify)
    assert len(session.context.get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": ["other.example.org"]}, "mismatch"),
        ({"names": ["127.0.0.1"], "valid_days": (-2, -1)}, "expired"),
    ],
)
def test_a_server_with_the_wrong_certificate_is_sent_nothing(authority, session, options, cause):
    with serving(authority.issue("store", **options)) as server, needs_a_person(cause):
        session.put(server.url, b"data")
    assert not server.requests


@pytest.mark.parametrize("valid_days", [(-1, 30), (-9, -1)], ids=["current CRL", "expired CRL"])
@pytest.mark.parametrize("revoked", ["server", "intermediate"])
def test_a_revoked_server_is_sent_nothing(tmp_path, authority, session, revoked, valid_days):
    intermediate = Authority(tmp_path / "sub", "Intermediate", parent=authority)
    credential = intermediate.host("localhost", "127.0.0.1")
    with serving(credential) as server:
        intermediate.publish_crl(intermediate.host("another.example.org"), valid_days=valid_days)
        assert session.get(server.url).ok
        if revoked == "server":
            intermediate.publish_crl(credential, valid_days=valid_days)
        else:
            authority.publish_crl(intermediate.credential, valid_days=valid_days)
        with needs_a_person("is revoked"):
            session.put(server.url, b"data")
    assert len(server.requests) == 1


def test_a_store_that_does_not_know_our_ca_says_so(tmp_path, shared_store):
    stranger = Authority(tmp_path / "stranger", "Stranger").host("ce1.example.org")
    with open_session(stranger.cert, stranger.key, shared_store.authority.ca_dir) as session:
        with needs_a_person("unknown ca"):
            session.get(f"{shared_store.url}/v1/whoami")
        with needs_a_person("unknown ca"):
            session.put(f"{shared_store.url}/v1/perflogs/a", bytes(2**23))


def encrypt(credential):
    credential.key.write_bytes(
        credential.private_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"secret"),
        )
    )


def test_a_credential_that_cannot_work_is_named_with_its_fault(tmp_path, authority, host):
    expired = authority.issue("a", valid_days=(-2, -1))
    early = authority.issue("b", valid_days=(1, 2))
    locked = authority.host("c.example.org")
    encrypt(locked)
    missing, ca_dir = tmp_path / "missing", authority.ca_dir
    for cert, key, directory, culprit, cause in [
        (expired.cert, expired.key, ca_dir, expired.cert, "expired on"),
        (early.cert, early.key, ca_dir, early.cert, "not valid before"),
        (locked.cert, locked.key, ca_dir, locked.key, "is encrypted"),
        (host.cert, early.key, ca_dir, early.key, "does not match"),
        (host.cert, missing, ca_dir, missing, "No such file"),
        (host.cert, tmp_path, ca_dir, tmp_path, "Is a directory"),
        (host.cert, host.cert, ca_dir, host.cert, "no private key"),
        (missing, host.key, ca_dir, missing, "No such file"),
        (host.key, host.key, ca_dir, host.key, "holds no CERTIFICATE"),
        (host.cert, host.key, missing, missing, "CA directory"),
    ]:
        with needs_a_person(cause) as raised:
            open_session(cert, key, directory)
        assert str(culprit) in str(raised.value)


def test_a_passphrase_is_asked_for_only_when_the_key_needs_one(authority, host):
    open_session(host.cert, host.key, authority.ca_dir, password=pytest.fail).close()
    encrypt(host)
    open_session(host.cert, host.key, authority.ca_dir, password=lambda: "secret").close()
    with needs_a_person("that passphrase"):
        open_session(host.cert, host.key, authority.ca_dir, password="wrong")


@pytest.mark.parametrize(
    "start",
    [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"],
    ids=["status line", "body", "body with no length"],
)
def test_a_dripping_reply_ends_at_the_deadline(session, server, start):
    server.otherwise = lambda exchange: exchange.drip(start)
    with pytest.raises(TryLaterError, match=r"no whole answer in 0\.5 s"):
        session.get(server.url, timeout=0.5)


def test_the_deadline_holds_on_a_reused_connection(session, server):
    def keep_open(exchange):
        exchange.reply(200, headers={"Connection": "keep-alive"})

    server.script = [keep_open, lambda exchange: exchange.drip(b"")]
    session.get(server.url)
    with pytest.raises(TryLaterError, match="no whole answer"):
        session.get(server.url, timeout=1)
    assert len({request.client_address for request in server.requests}) == 1


@pytest.mark.parametrize("as_proxy", [False, True], ids=["handshake", "proxy"])
def test_a_drip_before_tls_is_up_ends_at_the_deadline(authority, host, server, as_proxy):
    def drip(connection):
        connection.sendall(b"" if as_proxy else b"\x16\x03\x03\x3f\x00")
        while not server.closing.wait(0.05):
            connection.sendall(b"x")

    with tcp_server(drip) as port:
        proxy = f"http://127.0.0.1:{port}" if as_proxy else None
        session = open_session(host.cert, host.key, authority.ca_dir, proxy=proxy)
        with session, pytest.raises(TryLaterError, match="no whole answer"):
            session.get(f"https://127.0.0.1:{port}", timeout=0.5)


def test_a_deadline_whose_timer_is_late_is_worded_the_same(session, server, monkeypatch):
    monkeypatch.setattr(Deadline, "expire", lambda self: None)
    server.otherwise = Exchange.stay_silent
    with pytest.raises(TryLaterError, match="no whole answer"):
        session.get(server.url, timeout=0.3)


def test_a_stream_outlasts_the_deadline_and_its_failure_is_worded(session, server):
    server.otherwise = lambda ask: ask.drip(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
    with session.get(server.url, stream=True, timeout=2) as response:
        assert response.raw.read(50) == b"x" * 50
        server.closing.set()
        with pytest.raises(TryLaterError), translated_errors(server.url):
            list(response.iter_content(100))


def test_abort_ends_a_request_in_flight(session, server):
    server.otherwise = Exchange.stay_silent
    threading.Thread(target=lambda: (wait_for(lambda: server.requests), session.abort())).start()
    for _ in range(2):
        with pytest.raises(TryLaterError, match="cancelled"):
            session.get(server.url, timeout=1000)
    assert len(server.requests) == 1


def test_a_configured_proxy_carries_the_connection(authority, host, server):
    asked = []

    def pipe(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def tunnel(client):
        asked.append(client.recv(65536).split()[:2])
        with socket.create_connection(("127.0.0.1", int(server.url.split(":")[2]))) as upstream:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pipe, args=[client, upstream], daemon=True).start()
            pipe(upstream, client)

    with tcp_server(tunnel) as port:
        proxy = f"http://127.0.0.1:{port}"
        with open_session(host.cert, host.key, authority.ca_dir, proxy=proxy) as session:
            assert session.get(server.url).content == b"hello"
    assert asked == [[b"CONNECT", server.url.removeprefix("https://").encode()]]


def test_a_server_that_speaks_no_tls_needs_a_person(session):
    def plain(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with tcp_server(plain) as port, needs_a_person("no TLS connection"):
        session.get(f"https://127.0.0.1:{port}")


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "127.0.0.1:{}", "https://127.0.0.1:9{}9"])
def test_only_an_https_address_is_called(session, url):
    calls = []
    with tcp_server(calls.append) as port, pytest.raises(UsageError, match="give https://"):
        session.get(url.format(port))
    assert not calls


def test_a_refusal_that_is_not_the_stores_says_so(session, server):
    server.otherwise = answer(404, b"<html>")
    assert "404: Not Found; is that a perfstore?" in str(refusal(session.get(server.url)))


@pytest.mark.parametrize("password", ["made#up", "made/up", "12?madeup", "m@de#up"])
def test_a_mistyped_proxy_is_blamed_without_its_password(authority, host, password):
    with pytest.raises(UsageError, match="proxy's address must be"):
        open_session(
            host.cert, host.key, authority.ca_dir, proxy=f"http://a:{password}@127.0.0.1:9"
        )


@pytest.mark.parametrize("password", ["madeup", "made#up", "[madeup"])
def test_no_message_shows_the_password_in_an_address(session, server, password):
    server.otherwise = answer(302, Location=f"https://ann:{password}@127.0.0.1/")
    with pytest.raises(PerflogError) as raised:
        raise refusal(session.get(server.url.replace("//", f"//ann:{password}@")))
    assert "made" not in str(raised.value)
