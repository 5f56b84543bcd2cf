"""Sites and the store upgrade at different times, so each must work with earlier releases."""

from datetime import UTC, datetime

import pytest

from perflog.internal.records.line import format_record
from perfstore.demo import jobs
from tests.support.commands import run
from tests.support.live import AgentProcess, fetch, statuses
from tests.support.releases import EARLIER, LAST, released_tree
from tests.support.scene import publish_host
from tests.support.site import Site
from tests.support.store import StoreProcess


def release(version, tmp_path_factory):
    """The options that make a command run that release's code."""
    options = {"cwd": released_tree(version, tmp_path_factory.mktemp("release"))}
    assert version in run("perflog", "--version", **options).stdout
    return options


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return release(LAST, tmp_path_factory)


@pytest.mark.parametrize("version", EARLIER)
def test_uploads_work_both_ways_with_earlier_releases(version, authority, tmp_path_factory):
    old, home = release(version, tmp_path_factory), tmp_path_factory.mktemp("earlier")
    store = StoreProcess(home / "store", authority).start(**old)
    try:
        site = Site(home / "ce", store)
        site.write()
        site.published()
    finally:
        store.stop()
    with store:
        site.write()
        site.perforator(**old)
        site.write()
        site.published()
        site.assert_exactly_once()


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
        for words in (("explain", "--host", "slow.example"), ("findings",)):
            assert "times slower" in run("perfstore", *words, *store.client_options()).stdout
        refused = run("perfstore", "job", "4702", *store.client_options(), status=1)
        assert "upgrade the store" in refused.stderr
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
