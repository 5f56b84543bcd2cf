"""Sites and the store upgrade at different times, so each must work with the last release."""

import subprocess
from datetime import UTC, datetime

import pytest

from benchmarks.harness import RELEASE, released_tree
from perflog.internal.records.line import format_record
from perfstore.demo import jobs
from tests.support.commands import ROOT, run
from tests.support.live import AgentProcess, fetch, statuses
from tests.support.scene import publish_host
from tests.support.site import Site
from tests.support.store import StoreProcess


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The options that make a command run the release's code."""
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", RELEASE]).returncode:
        pytest.skip("this copy has no git history, where the release is")
    options = {"cwd": released_tree(tmp_path_factory.mktemp("release"))}
    assert run("perflog", "--version", **options).stdout != run("perflog", "--version").stdout
    return options


def test_an_old_site_and_an_old_client_work_with_this_store(old, store, tmp_path, monkeypatch):
    site = Site(tmp_path / "ce", store)
    site.write()
    site.perforator(**old)
    site.write()
    site.perforator()  # The upgrade, on the spool that the release left.
    site.write()
    site.perforator(**old)  # And back again.
    site.assert_exactly_once()

    publish_host(store, "slow.example", slowed=(8, 0))
    asked = *store.client_options(), "--format", "json"
    for words in (("hosts",), ("summary",), ("explain", "--metric", "SCAN-JOBS", "--since", "9d")):
        assert (
            run("perfstore", *words, *asked, **old).stdout
            == run("perfstore", *words, *asked).stdout
        )
    told = run("perfstore", "explain", "--host", "slow.example", *store.client_options(), **old)
    assert "SCAN-JOBS" in told.stdout and "cpuusage" in told.stdout

    monkeypatch.chdir(old["cwd"])
    with AgentProcess(store, tmp_path / "node", "node.example") as agent:
        agent.ready()
        assert statuses(fetch(store, "loadavg").json()) == {"node.example": "ok"}


def test_this_site_and_this_client_work_with_an_old_store_until_it_is_upgraded(
    old, authority, tmp_path
):
    store = StoreProcess(tmp_path / "store", authority).start(**old)
    try:
        site = Site(tmp_path / "ce", store)
        site.write()
        job = jobs.unnoticed(site.name, datetime.now(UTC))
        site.write(b"".join(map(format_record, job)), "backends.perflog")
        site.perforator()
        assert site.at_store()["rejected"] == 0
        with AgentProcess(store, tmp_path / "node", "node.example") as agent:
            agent.ready()
            assert statuses(fetch(store, "loadavg").json()) == {"node.example": "ok"}
        publish_host(store, "slow.example", slowed=(8, 0))
        before = store.query("records")
    finally:
        store.stop()

    with store:
        assert store.query("records") == before
        site.write()
        site.perforator()
        site.assert_exactly_once()
        (found,) = store.query("job", id="4702")
        assert len(found["stages"]) == 7
        (finding,) = store.query("findings", host="slow.example")
        assert finding["metric"] == "SCAN-JOBS"
    assert run("perfstore", "verify", "--data", store.data).returncode == 0
