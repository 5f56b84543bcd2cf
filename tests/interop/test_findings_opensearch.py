"""Findings from a store whose index is a real OpenSearch."""

from perfstore.incidents.service import Incidents
from perfstore.store import Store
from tests.perfstore.findings.test_service import check_a_simulated_fault
from tests.support.opensearch import OpenSearchProcess


def test_a_fault_is_found_with_its_cause_and_onset(tmp_path):
    with OpenSearchProcess() as opensearch, Store(tmp_path / "data", opensearch.url) as store:
        store.catch_up()
        check_a_simulated_fault(Incidents(store), "upgrade")
