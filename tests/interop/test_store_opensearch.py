"""Real stores over the real OpenSearch: an outage, two processes, and a change of engine."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from perfstore.index.engines import open_index
from perfstore.maintenance import verify
from tests.support.commands import SAMPLES, run, wait_for
from tests.support.opensearch import OpenSearchProcess
from tests.support.store import StoreProcess
from tests.support.uploads import lines, served


@pytest.fixture(scope="module")
def opensearch():
    with OpenSearchProcess() as process:
        yield process


@pytest.fixture
def host(authority):
    return authority.host("ce1.example.org")


@pytest.fixture
def store_on(tmp_path, authority, opensearch):
    """Makes stores that share one data directory and one cluster."""
    return lambda name: StoreProcess(
        tmp_path / name, authority, "--opensearch", opensearch.url, data=tmp_path / "data"
    )


def test_uploads_during_an_outage_are_indexed_afterwards(store_on, opensearch, host):
    with store_on("store") as store:
        assert store.put(host, "1", lines([1])).status_code == 201
        opensearch.stop()
        try:
            assert store.put(host, "2", lines([2])).status_code == 201
            store.kill()
            store.start()
            assert store.put(host, "3", lines([3])).status_code == 201
            refused = store.request("GET", "/v1/records", store.reader)
            assert refused.status_code == 503 and "Retry-After" in refused.headers
            assert store.query("hosts")[0]["records"] == 3
        finally:
            opensearch.start()
        wait_for(lambda: "the index has caught up" in store.log, "indexing, unasked", seconds=200)
        assert served(store) == [1, 2, 3]
    assert list(verify(store.data, opensearch.url)) == []


def test_two_processes_store_each_segment_once(store_on, opensearch, host):
    segments = [lines(range(n, n + 10)) for n in range(100, 300, 10)]

    def publish(store, filename):
        replies = [
            store.put(host, filename, segment, offset=n * len(segment))
            for n, segment in enumerate(segments)
        ]
        return [reply.status_code for reply in replies]

    with store_on("one") as one, store_on("two") as two, ThreadPoolExecutor(4) as threads:
        runs = threads.map(publish, [one, two, one, two], "aabb")
        statuses = [sorted(pair) for first in runs for pair in zip(first, next(runs), strict=True)]
        assert statuses == [[200, 201]] * 2 * len(segments)
        for store in (one, two):
            assert served(store) == sorted([*range(100, 300)] * 2)
        one.kill()
        assert two.put(host, "c", lines([1])).status_code == 201
    assert list(verify(two.data, opensearch.url)) == []


def test_reindex_moves_a_store_to_opensearch_and_back(tmp_path, authority, store_on, host):
    def answers(store):
        figures = [(row["metric"], row["count"], row["max"]) for row in store.query("summary")]
        return store.query("records"), figures, store.query("hosts")

    embedded = StoreProcess(tmp_path / "embedded", authority, data=tmp_path / "data")
    clustered = store_on("clustered")
    with embedded:
        for path in (SAMPLES / "arc6-slurm").glob("*.perflog"):
            embedded.put(host, path.name, path.read_bytes())
        expected = answers(embedded)
    assert len(expected[0]) > 300
    for store in (clustered, embedded):
        for command in ("reindex", "verify"):
            run("perfstore", command, "--data", store.data, *store.options)
        assert (store.data / "index").exists() == (store is embedded)
        with store:
            assert answers(store) == expected


def test_a_command_for_the_other_engine_leaves_a_running_store_alone(
    tmp_path, authority, store_on, opensearch
):
    embedded = StoreProcess(tmp_path / "embedded", authority, data=tmp_path / "data")
    for store, options in (
        (store_on("clustered"), ()),
        (embedded, ("--opensearch", opensearch.url)),
    ):
        with store:
            (store.data / "derived-abcdefgh").mkdir()
            # The store makes its record of incidents in the background, at any time.
            before = {*store.data.iterdir(), store.data / "incidents"}
            for command in ("summary", "verify"):
                said = run("perfstore", command, "--data", store.data, *options, status=75).stderr
                assert "in use by another process" in said
            assert {*store.data.iterdir(), store.data / "incidents"} == before


def test_indices_deleted_under_a_running_store_are_built_again(store_on, opensearch, host):
    with store_on("store") as store:
        store.put(host, "1", lines([1]))
        assert served(store) == [1]
        identity = json.loads((store.data / "archive/format.json").read_text())["identity"]
        with closing(open_index(store.data, opensearch.url, identity)) as index:
            index.clear()
        store.put(host, "2", lines([2]))
        wait_for(lambda: store.request("GET", "/v1/records", store.reader).status_code == 200)
        assert served(store) == [1, 2]
