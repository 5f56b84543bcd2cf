"""Who may use the live routes, their limits, and the stream as it is on the wire."""

import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from perfstore.archive import Origin
from perfstore.archive.directory import DataDirectory
from perfstore.client import Notice, PerflogError, TryLaterError, UsageError
from perfstore.client._watch import watch_items
from perfstore.demo.authority import Authority
from perfstore.index.embedded import DuckDBIndex
from perfstore.live.watch import MAX_FILTERS, MAX_WATCHERS
from perfstore.store import Store
from tests.support.commands import run, wait_for
from tests.support.live import Watcher, client_of, fetch, figure, statuses
from tests.support.store import StoreProcess

READING = {"status": "ok", "unit": "count", "instances": [{"params": {}, "value": 7}]}


def lines(*values, note="-"):
    line = "2026-12-25T08:00:00.000000Z, -, -, arex, -, -, step, note={}, {} count\n"
    return "".join(line.format(note, value) for value in values).encode()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("live")
    with StoreProcess(directory / "store", Authority(directory / "ca")) as process:
        yield process


@pytest.mark.parametrize("path", ["/v1/fetch?metric=loadavg", "/v1/watch", "/metrics"])
def test_only_readers_may_fetch_or_watch(shared, path):
    for stranger in (shared.authority.host("ce1.example.org"), shared.authority.person("Other")):
        response = shared.request("GET", path, stranger)
        assert response.status_code == 403 and stranger.subject in response.json()["error"]


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/demand"), ("POST", "/v1/push")])
def test_only_hosts_may_be_nodes(shared, method, path):
    assert shared.request(method, path, shared.reader).status_code == 403


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/fetch", 400, "name one metric"),
        ("/v1/fetch?metric=loadavg,memfree", 400, "name one metric"),
        ("/v1/fetch?metric=nosuch", 404, "nosuch"),
        ("/v1/fetch?metric=loadavg&wait=61", 400, "wait must be from 0 to 60"),
        ("/v1/fetch?metric=loadavg&wait=nan", 400, "wait must be"),
        ("/metrics?metric=nosuch", 404, "nosuch"),
        ("/v1/watch?metric=nosuch", 404, "nosuch"),
        ("/v1/watch?interval=10ms", 400, "interval must be from 0.1"),
        ("/v1/watch?where=value >", 400, "position 8"),
        ("/v1/watch?since=soon", 400, "not a time"),
    ],
)
def test_a_bad_request_is_told_why(shared, path, status, cause):
    response = shared.request("GET", path, shared.reader)
    assert response.status_code == status and cause in response.json()["error"]


def test_a_node_cannot_push_under_anothers_name(shared):
    victim, other = (shared.authority.host(f"{name}.example.org") for name in ("victim", "other"))
    for node in (victim, other):
        demand = shared.request("GET", "/v1/demand?host=victim.example.org", node).json()
    assert demand["names"] == ["other.example.org"]
    body = {"opsys": {**READING, "host": "victim.example.org"}}

    def pushed():
        shared.request("POST", "/v1/push?host=victim.example.org", other, json=body)
        answer = fetch(shared, "opsys", wait=0).json()
        assert statuses(answer)["victim.example.org"] != "ok"
        return answer["sum"] == 7

    wait_for(pushed)


def test_a_scrape_stops_waiting_for_a_frozen_node_before_prometheus_gives_up(store):
    assert store.request("GET", "/v1/demand", store.authority.host("frozen.example.org")).ok
    headers = {"X-Prometheus-Scrape-Timeout-Seconds": "0.2"}
    scrape = store.request("GET", "/metrics?metric=loadavg&wait=60", store.reader, headers=headers)
    # By the end of the 60 s, the node would be down.
    assert 'perflog_nodes{metric="loadavg",status="pending"} 1' in scrape.text


@pytest.mark.parametrize(("claimed", "name"), [("Real.example.org", "real"), ("a.b", "service")])
def test_a_node_has_its_machines_name_if_its_certificate_lists_that(shared, claimed, name):
    host = shared.authority.host("service.example.org", "real.example.org")
    demand = shared.request("GET", "/v1/demand", host, headers={"Perflog-Host": claimed}).json()
    assert demand["names"][0] == f"{name}.example.org"
    assert demand["names"][0] in fetch(shared, "opsys", wait=0).json()["nodes"]


def test_a_second_agent_of_one_name_displaces_the_first(shared):
    host = shared.authority.host("twice.example.org")

    def poll():
        response = shared.request("GET", "/v1/demand?connection=a", host)
        while response.status_code == 200:
            seen = {"connection": "a", "version": response.json()["version"]}
            response = shared.request("GET", "/v1/demand", host, params=seen)
        return response

    with ThreadPoolExecutor() as pool:
        first = pool.submit(poll)
        wait_for(lambda: shared.request("GET", "/v1/demand?connection=b", host) and first.done())
    assert first.result().status_code == 409


def test_the_stream_is_plain_server_sent_events(shared):
    host = shared.authority.host("wire.example.org")
    shared.put(host, "a.perflog", lines(1, 2, note="%0A%0Aevent: missed"))

    def until_caught_up(**headers):
        params = {"where": "host = wire.example.org", "since": "2000-01-01"}
        with shared.session(shared.reader) as session:
            url = shared.url + "/v1/watch"
            response = session.get(url, params=params, headers=headers, stream=True, timeout=60)
            assert response.headers["Content-Type"] == "text/event-stream"
            stream, chunks = b"", response.iter_content(None)
            while b"caught-up" not in stream:
                stream += next(chunks)
            response.close()
        events = stream.decode().split("\n\n")[:-1]
        return [dict(line.split(": ", 1) for line in event.split("\n")) for event in events]

    start, first, second, end = until_caught_up()
    assert list(start) == ["id"]
    assert [event["event"] for event in (first, second, end)] == ["record", "record", "caught-up"]
    assert json.loads(first["data"])["params"] == {"note": "\n\nevent: missed"}
    assert until_caught_up(**{"Last-Event-ID": first["id"]})[1:] == [second, end]


def test_the_callback_ends_the_watch_and_is_called_in_silence(shared):
    calls = []

    def callback(items):
        calls.append(items)
        return "enough" if any(calls) and calls[-2:] == [[], []] else [None, 0][len(calls) % 2]

    with client_of(shared) as client:
        assert client.watch(callback, where="metric = none", timeout=0.05) == "enough"
        assert [item.kind for items in calls for item in items] == ["caught-up"]
        assert client.watch(lambda items: "", where="metric = none") == ""
        with pytest.raises(ZeroDivisionError):
            client.watch(lambda items: 1 / 0)
        with pytest.raises(UsageError, match="position"):
            client.watch(print, where="value >")
        watch = client.iter_watch(where="metric = none")
        assert isinstance(next(watch)[0], Notice)
        watch.close()
        wait_for(lambda: figure(shared, "perfstore_watchers") == 0)


def test_watchers_and_filters_are_limited(shared):
    wait_for(lambda: figure(shared, "perfstore_watchers") == 0)
    with shared.session(shared.reader) as session, ExitStack() as stack:

        def watch(number):
            params = {"where": f"value = {number}"}
            response = session.get(shared.url + "/v1/watch", params=params, stream=True, timeout=60)
            return stack.enter_context(response)

        assert all(watch(number).ok for number in range(MAX_FILTERS))
        assert "different filters" in watch(MAX_FILTERS).json()["error"]
        assert all(watch(0).ok for _ in range(MAX_WATCHERS - MAX_FILTERS))
        refused = watch(0)
        assert refused.status_code == 429 and "watchers" in refused.json()["error"]
    wait_for(lambda: figure(shared, "perfstore_watchers") == 0)


@pytest.mark.parametrize("how", ["removed", "revoked"])
def test_a_watch_ends_when_its_reader_may_no_longer_read(shared, how):
    reader = shared.authority.person(f"Soon {how}")
    shared.readers_file.write_text(f"{shared.reader.subject}\n{reader.subject}\n")
    wait_for(lambda: shared.request("GET", "/v1/hosts", reader).ok)
    with Watcher(shared, reader, where="metric = none") as watcher:
        if how == "removed":
            shared.readers_file.write_text(f"{shared.reader.subject}\n")
        else:
            shared.authority.publish_crl(reader)
        wait_for(lambda: watcher.error, "the watch to end")
    assert type(watcher.error) is PerflogError and "403" in str(watcher.error)


def test_a_client_hears_of_a_replaced_archive_and_goes_on(store):
    host = store.authority.host("ce1.example.org")
    with Watcher(store) as watcher:
        store.put(host, "a.perflog", lines(1))
        watcher.sees(1)
        store.stop()
        shutil.rmtree(store.data)
        store.start().put(host, "b.perflog", lines(2))
        watcher.sees(2)
    assert (watcher.values, watcher.notices[1:3]) == ([1, 2], ["disconnected", "missed"])


def test_a_store_that_was_never_reached_is_an_error(store):
    store.stop()
    with client_of(store) as client, pytest.raises(TryLaterError, match="cannot reach"):
        client.watch(print)


def test_a_store_that_keeps_failing_after_its_first_id_is_one_outage():
    headers = {"Content-Type": "text/event-stream"}
    response = SimpleNamespace(headers=headers, raw=Mock(), iter_content=lambda _: [b"id: 1\n\n"])
    connect = Mock(side_effect=[nullcontext(response)] * 2 + [PerflogError("enough")])
    watch = watch_items(connect, 60)
    assert [item.kind for item in next(watch)] == ["disconnected"]
    with pytest.raises(PerflogError, match="enough"):
        next(watch)


def test_clients_that_stop_reading_cost_no_memory_and_lose_nothing(store):
    count = 40_000
    body = lines(*range(count), note="x" * 700)
    assert store.put(store.authority.host("ce1.example.org"), "a.perflog", body).ok
    server = psutil.Process(store.process.pid)

    def closed():
        before = server.cpu_times().user
        time.sleep(0.5)
        return server.cpu_times().user - before < 0.02 and server.memory_info().rss

    with client_of(store) as client, store.session(store.reader) as session, ExitStack() as stack:
        lagging = client.iter_watch(since="2000-01-01")
        values = [item.value for item in next(lagging)]
        before = wait_for(closed)
        for _ in range(10):
            url = store.url + "/v1/watch?since=2000-01-01"
            stack.enter_context(session.get(url, stream=True, timeout=60))
        # A queue for each would hold ten times the body.
        assert wait_for(closed) - before < len(body)
        while len(values) < count:
            values += [item.value for item in next(lagging) if not isinstance(item, Notice)]
        lagging.close()
        assert values == list(range(count))
        assert store.stop() == 0


def test_a_watch_sees_what_another_process_commits(store, monkeypatch):
    # Only one process can hold the embedded index, but any number can share the archive.
    index = DuckDBIndex(store.data.parent / "index")
    monkeypatch.setattr("perfstore.store.open_index", lambda *_, **__: index)
    monkeypatch.setattr(DataDirectory, "claim_index", lambda *_, shared: None)
    with Watcher(store) as watcher, Store(store.data) as other:
        origin = Origin("ce1.example.org", (), "/CN=ce1", "/CN=CA", "a.perflog")
        other.accept(origin, io.BytesIO(lines(5)), None)
        watcher.sees(5)


def test_an_invalid_live_metrics_file_stops_the_start(tmp_path, authority):
    (tmp_path / "live.toml").write_text('[refresh]\nloadavg = "1ms"')
    store = StoreProcess(tmp_path / "store", authority)
    result = run(
        *("perfstore", "serve", "--data", store.data, "--listen", "127.0.0.1:0"),
        *("--cert", store.credential.cert, "--key", store.credential.key),
        *("--ca-dir", authority.ca_dir, "--readers", store.readers_file),
        *("--live-metrics", tmp_path / "live.toml"),
        status=2,
    )
    assert "live.toml: loadavg: the shortest" in result.stderr
