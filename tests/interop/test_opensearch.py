"""The OpenSearch engine against the real server, at times through a front that misbehaves."""

import base64
import json
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.records.line import format_record
from perfstore.index import IndexUnavailableError
from perfstore.index.opensearch import OpenSearchIndex, SearchCluster
from perfstore.store import Store
from tests.perfstore.index.contract import ALL, Contract
from tests.perfstore.index.records import FIRST, add, record, where
from tests.perfstore.rollups.contract import RollupsContract
from tests.perfstore.rollups.random_stores import check_random_store
from tests.support.commands import SAMPLES, run, wait_for
from tests.support.opensearch import OpenSearchProcess
from tests.support.store import StoreProcess

RECORDS = [record(n, n, jobid=str(n)) for n in range(40)]


def opened(url, name=None, **settings):
    environ = {f"PERFSTORE_OPENSEARCH_{key}": str(value) for key, value in settings.items()}
    cluster = SearchCluster.from_url(url, environ)
    return closing(OpenSearchIndex(cluster, name or os.urandom(8).hex()))


@pytest.fixture(scope="module")
def opensearch():
    with OpenSearchProcess() as process:
        yield process


@pytest.fixture
def index(opensearch):
    with opened(opensearch.url) as index:
        yield index
        index.clear()


@contextmanager
def front(opensearch, answer, tls=None):
    """A proxy. `answer(request, body, forward)` gives the status and the reply."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(self, body, self.forward)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def forward(self, body):
            headers = {"Content-Type": "application/json"}
            url = opensearch.url + self.path
            response = opensearch.session.request(self.command, url, data=body, headers=headers)
            return response.status_code, response.json()

        def log_message(self, *_):
            pass

        do_GET = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def failing_some(status, kind, sizes):
    """Lets every other document of a bulk request through. `sizes` gets how many each had."""

    def answer(request, body, forward):
        if "_bulk" not in request.path or "-segments" in request.path:
            return forward(body)
        lines = body.splitlines(keepends=True)
        actions = [b"".join(pair) for pair in zip(lines[::2], lines[1::2])]
        sizes.append(len(actions))
        items = [{"index": {"status": status, "error": {"type": kind}}}] * len(actions)
        items[::2] = forward(b"".join(actions[::2]))[1]["items"]
        return 200, {"errors": True, "items": items}

    return answer


class TestRollups(RollupsContract):
    is_exact = False

    @pytest.fixture
    def open_store(self, opensearch):
        return partial(Store, opensearch=opensearch.url)

    @pytest.mark.parametrize("seed", range(4))
    def test_rollups_equal_the_raw_records(self, open_store, seed):
        check_random_store(open_store, seed, exact=False)


class TestContract(Contract):
    rank_error = 0.002


def test_only_the_documents_that_failed_are_sent_again(opensearch):
    answer = failing_some(429, "rejected_execution_exception", sizes := [])
    with front(opensearch, answer) as url, opened(url) as index:
        add(index, FIRST, RECORDS)
        assert list(index.records(ALL)) == RECORDS
    assert sizes == [40, 20, 10, 5, 2, 1]


@pytest.mark.parametrize(
    ("status", "kind", "passes"),
    [(400, "mapper_parsing_exception", False), (403, "cluster_block_exception", True)],
)
def test_a_segment_that_is_partly_in_is_not_listed(opensearch, status, kind, passes):
    name = os.urandom(8).hex()
    with front(opensearch, failing_some(status, kind, [])) as url, opened(url, name) as index:
        with pytest.raises(PerflogError, match=f"refused 20 records: {kind}") as raised:
            add(index, FIRST, RECORDS)
        assert isinstance(raised.value, IndexUnavailableError) == passes
        assert list(index.segments()) == []
    with opened(opensearch.url, name) as index:
        add(index, FIRST, RECORDS)
        assert list(index.records(ALL)) == RECORDS


def test_a_busy_cluster_is_asked_again_but_not_for_ever(opensearch):
    busy = iter([True, True, False] * 20)

    def answer(request, body, forward):
        return (429, {"error": {"reason": "queue is full"}}) if next(busy, True) else forward(body)

    with front(opensearch, answer) as url, opened(url) as index:
        add(index, FIRST, RECORDS)
        assert list(index.records(ALL)) == RECORDS
        list(busy)
        with pytest.raises(IndexUnavailableError, match="429: queue is full"):
            list(index.records(ALL))


def test_a_request_that_is_too_large_is_halved(opensearch):
    def answer(request, body, forward):
        return (413, {}) if len(body) > 3000 else forward(body)

    with front(opensearch, answer) as url, opened(url) as index:
        add(index, FIRST, RECORDS)
        assert list(index.records(ALL)) == RECORDS


def test_a_write_block_passes_as_when_the_disk_is_full(opensearch):
    with opened(opensearch.url, name := os.urandom(8).hex()) as index:
        add(index, FIRST, RECORDS[:1])
        settings = f"/perflog-{name}-*/_settings"
        opensearch.request("PUT", settings, json={"index.blocks.write": True})
        with pytest.raises(IndexUnavailableError, match="blocked"):
            add(index, FIRST + 1, RECORDS[1:])
        opensearch.request("PUT", settings, json={"index.blocks.write": False})
        add(index, FIRST + 1, RECORDS[1:])
        assert list(index.records(ALL)) == RECORDS


def test_indices_are_monthly_with_a_fixed_mapping_and_go_when_empty(opensearch):
    def mappings():
        return opensearch.request("GET", f"/perflog-{name}-v1-records-*/_mapping")

    december, january = 1733011200000, 1735689600000
    with opened(opensearch.url, name := os.urandom(8).hex()) as index:
        add(index, december, [record(-1e9), record(1e9)])
        add(index, january, [record(**{f"key{n}": "x"}) for n in range(2000)])
        months = dict(sorted(mappings().items()))
        assert [month[-7:] for month in months] == ["2024.12", "2025.01"]
        assert len({json.dumps(mapping) for mapping in months.values()}) == 1
        index.remove([december])
        assert [month[-7:] for month in mappings()] == ["2025.01"]


def test_two_archives_share_a_cluster(opensearch, index):
    with opened(opensearch.url) as other:
        add(index, FIRST, RECORDS)
        add(other, FIRST, RECORDS[:1])
        other.remove([FIRST])
        other.clear()
    assert list(index.records(ALL)) == RECORDS


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("perfstore.index.opensearch.client.FIRST_PAUSE_SECONDS", 0.001)


def test_a_glob_that_lucene_cannot_compile_is_a_usage_error(index):
    add(index, FIRST, RECORDS)
    with pytest.raises(UsageError, match="too complex"):
        list(index.records(where(f"metric ~ *a{'?' * 30}")))


def test_tls_with_a_password_and_a_client_certificate(opensearch, authority, tmp_path):
    server, client = authority.host("localhost", "127.0.0.1"), authority.host("store")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server.cert, server.key)
    tls.load_verify_locations(capath=authority.ca_dir)
    tls.verify_mode = ssl.CERT_REQUIRED
    (tmp_path / "password").write_text("sésame:1\n", "utf-8")
    expected = "Basic " + base64.b64encode("store:sésame:1".encode()).decode()

    def answer(request, body, forward):
        return forward(body) if request.headers["Authorization"] == expected else (401, {})

    good = {"CA": authority.ca_dir, "CERT": client.cert, "KEY": client.key, "USER": "store"}
    good["PASSWORD_FILE"] = tmp_path / "password"
    with front(opensearch, answer, tls) as url:
        with opened(url, **good) as index:
            add(index, FIRST, RECORDS)
            assert list(index.records(ALL)) == RECORDS
        for change, cause in (({"USER": "other"}, "401"), ({"CA": ""}, "certificate verify")):
            with (
                opened(url, **{**good, **change}) as index,
                pytest.raises(IndexUnavailableError, match=cause),
            ):
                list(index.records(ALL))
    tls.load_cert_chain((other := authority.host("other.example.org")).cert, other.key)
    with (
        front(opensearch, answer, tls) as url,
        opened(url, **good) as index,
        pytest.raises(IndexUnavailableError, match="mismatch"),
    ):
        list(index.records(ALL))


def test_uploads_are_taken_while_it_is_down_and_indexed_later(opensearch, authority, tmp_path):
    host, lines = authority.host("ce1"), list(map(format_record, RECORDS))
    with StoreProcess(tmp_path, authority, "--opensearch", opensearch.url) as store:
        assert store.put(host, "a.perflog", b"".join(lines[:10])).status_code == 201
        opensearch.stop()
        try:
            assert store.put(host, "b.perflog", b"".join(lines[10:])).status_code == 201
            refusal = store.request("GET", "/v1/records", store.reader)
            assert refusal.status_code == 503
            assert "cannot be reached" in refusal.json()["error"]
            store.stop()
            store.start()
        finally:
            opensearch.start()
        wait_for(lambda: store.request("GET", "/v1/records", store.reader).ok)
        assert store.query("records") == [each.as_dict() for each in RECORDS]


def test_two_stores_share_an_archive_and_a_cluster(opensearch, authority, tmp_path):
    host, options = authority.host("ce1"), ("--opensearch", opensearch.url)
    with (
        StoreProcess(tmp_path / "one", authority, *options) as one,
        StoreProcess(tmp_path / "two", authority, *options, data=one.data) as two,
    ):

        def upload(number):
            store, line = (one, two)[number % 2], format_record(RECORDS[number // 2])
            return store.put(host, f"{number // 2}.perflog", line, offset=0).status_code

        with ThreadPoolExecutor(4) as pool:
            statuses = list(pool.map(upload, range(2 * len(RECORDS))))
        assert sorted(statuses) == [200] * len(RECORDS) + [201] * len(RECORDS)
        for store in (one, two):
            assert store.query("records") == [each.as_dict() for each in RECORDS]


def test_reindex_moves_a_store_from_one_engine_to_the_other(opensearch, tmp_path):
    data, cluster = ("--data", tmp_path / "data"), ("--opensearch", opensearch.url)
    files = sorted((SAMPLES / "arc6-slurm").glob("*.perflog"))
    run("perfstore", "import", *data, "--host", "ce1", *files)
    before = run("perfstore", "records", *data, "--format", "json").stdout
    assert len(before.splitlines()) == 391
    for engine in (cluster, ()):
        run("perfstore", "reindex", *data, *engine)
        run("perfstore", "verify", *data, *engine)
        assert run("perfstore", "records", *data, *engine, "--format", "json").stdout == before
