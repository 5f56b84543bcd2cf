"""A store over an OpenSearch cluster of two nodes, each of which is lost in its turn."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from perfstore.maintenance import verify
from tests.support.commands import wait_for
from tests.support.opensearch import OpenSearchProcess
from tests.support.store import StoreProcess
from tests.support.uploads import lines

pytestmark = pytest.mark.timeout(1200)

_RECORDS = 50


@pytest.fixture
def nodes():
    """The store asks the first. It alone manages the cluster, since two nodes have no majority."""
    founding = {"node.name": "one", "cluster.initial_cluster_manager_nodes": "one"}
    with OpenSearchProcess(cluster={**founding, "discovery.seed_providers": "file"}) as one:
        seed = f"127.0.0.1:{one.transport_port}"
        joining = {"node.name": "two", "node.roles": "data", "discovery.seed_hosts": seed}
        with OpenSearchProcess(cluster=joining) as two:
            # With two shards, each node has a primary of each index.
            template = {"index_patterns": ["perflog-*"], "settings": {"number_of_shards": 2}}
            one.request("PUT", "/_template/two", json=template)
            yield one, two


def test_no_answer_lacks_or_repeats_a_record_while_a_node_is_lost(nodes, tmp_path, authority):
    (one, two), host = nodes, authority.host("ce1.example.org")
    statuses, is_over = [], threading.Event()

    def publish_and_ask(store):
        for number in count():
            end = (number + 1) * _RECORDS
            assert store.put(host, f"f{number}", lines(range(end - _RECORDS, end))).ok
            reply = store.request("GET", "/v1/records", store.reader)
            if reply.ok:
                values = [json.loads(line)["value"] for line in reply.text.splitlines()]
                assert sorted(values) == list(range(end))
            statuses.append(reply.status_code)
            if is_over.wait(0.5):
                return

    def wait_for_replies(status):
        start = len(statuses)
        wait_for(lambda: work.done() or statuses[start:][-3:] == [status] * 3, status, 200)
        assert not work.done(), work.result()

    def wait_for_replicas():
        one.request("GET", "/_cluster/health?wait_for_status=green&wait_for_nodes=2&timeout=200s")
        wait_for_replies(200)

    store = StoreProcess(tmp_path, authority, "--opensearch", one.url)
    with store, ThreadPoolExecutor(1) as thread:
        work = thread.submit(publish_and_ask, store)
        try:
            wait_for_replies(200)
            wait_for_replicas()
            shards = one.request("GET", "/_cat/shards/perflog-*?format=json")
            assert ("two", "p") in {(shard["node"], shard["prirep"]) for shard in shards}
            for node, status in ((two, 200), (one, 503)):
                node.process.kill()
                node.process.wait()
                wait_for_replies(status)
                node.start()
                wait_for_replicas()
        finally:
            is_over.set()
        work.result()
    assert set(statuses) == {200, 503}
    assert list(verify(store.data, one.url)) == []
