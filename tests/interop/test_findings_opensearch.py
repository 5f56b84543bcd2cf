"""Findings from a store whose index is a real OpenSearch."""

from tests.perfstore.findings.test_service import check_a_simulated_fault
from tests.support.opensearch import OpenSearchProcess


def test_a_fault_is_found_with_its_cause_and_onset(tmp_path):
    with OpenSearchProcess() as opensearch:
        check_a_simulated_fault(tmp_path / "data", "upgrade", opensearch.url)
