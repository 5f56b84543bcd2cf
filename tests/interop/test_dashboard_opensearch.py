"""The pages that read raw records, from a store whose index is a real OpenSearch."""

from perfstore.demo.jobs import STALLED_JOB
from tests.perfstore.dashboard.pages import answer, page, rows
from tests.support.busy_site import BAD_STORAGE, SINCE, SITE, publish_sites
from tests.support.opensearch import OpenSearchProcess
from tests.support.scene import CALM, publish_scene
from tests.support.store import StoreProcess


def test_each_page_has_its_answer(tmp_path, authority):
    with (
        OpenSearchProcess() as opensearch,
        StoreProcess(tmp_path, authority, "--opensearch", opensearch.url) as store,
    ):
        publish_scene(store)
        fleet = answer(page(store, "/"))
        assert fleet.startswith("4 of 9 hosts need") and fleet.endswith("1 job has stalled.")
        host = page(store, "/host", name=CALM)
        assert "39 min" in rows(host, "slowest")[0] and len(rows(host, "jobs")) == 15
        assert len(rows(page(store, "/metric", name="jobturnaround", by="localid"), "split")) == 30
        assert answer(page(store, "/job", id="4702")).startswith("It took 1.26 h")
        assert answer(page(store, "/job", id=STALLED_JOB)) == "2 jobs have this id. Choose one."
        publish_sites(store)
        listed = answer(page(store, "/jobs", host=SITE, since=SINCE, until="2026-03-02T12:01Z"))
        assert listed.startswith("129 jobs: 90 completed") and f"{BAD_STORAGE} have" in listed
        live = {"metric": "loadavg", "seconds": 3600, "where": "metric = SCAN-JOBS"}
        assert store.request("GET", "/live/updates", store.reader, params=live).json()["records"]
