import json

import pytest
from click.testing import CliRunner

from perfstore.__main__ import main
from perfstore.demo.authority import Authority
from tests.perfstore.dashboard.pages import answer, charts, links, page, rows
from tests.support.scene import put
from tests.support.serving import StoreThread
from tests.support.upgrades import HOSTS, NEW, OLD, PERIOD, UNLUCKY, history, publish_upgrades

SIX_HOURS = {"since": "2026-03-06T18:00Z", "until": PERIOD["until"]}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two hosts that stayed on the old version are far slower than any that left it."""
    home = tmp_path_factory.mktemp("releases")
    with StoreThread(home / "store", Authority(home / "ca")) as store:
        publish_upgrades(store)
        for host in ("old1.example", "old2.example"):
            put(
                store,
                host,
                history(host, {0: OLD}, lambda *_: [("arex", "SCAN-JOBS", {}, 50, "s")]),
            )
        yield store


def perfstore(store, *words, **period):
    options = (f"--{name}={text}" for name, text in period.items())
    words = [*words, *options, *map(str, store.client_options())]
    return CliRunner().invoke(main, words, catch_exceptions=False).output


def test_the_command_gives_each_timing_with_its_interval_and_the_largest_first(fleet):
    lines = perfstore(fleet, "releases", "--format=json", until="2026-05-25").splitlines()
    found = list(map(json.loads, lines))
    assert [row["metric"] for row in found] == ["infosysphase", "SCAN-JOBS", "lrmscalltiming"]
    for row, truth in zip(found, (0.5, 1.5, 1), strict=True):
        assert list(row) == ["from", "to", "system", "metric", "hosts", "ratio", "low", "high"]
        assert (row["from"], row["to"], row["hosts"]) == (OLD, NEW, 6)
        assert 0.9 * truth < row["low"] < truth < row["high"] < 1.1 * truth
    assert "quicker" in perfstore(fleet, "releases", **PERIOD).splitlines()[1]
    assert "changed its ARC version" in perfstore(fleet, "releases", until="2026-06-25")


def test_the_page_names_what_changed_and_draws_each_host_of_any_timing(fleet):
    html = page(fleet, "/releases", **PERIOD)
    assert "phase quicker" in answer(html)
    assert "made the scan of one directory of jobs slower" in answer(html)
    path, params = links(html)["The batch command"]
    hosts = rows(page(fleet, path, **params), "hosts")
    assert sorted(row.split()[0] for row in hosts) == HOSTS and hosts[0].startswith(UNLUCKY)
    path, params = links(html)[UNLUCKY]
    marks = charts(page(fleet, path, **params))["p50 by host"]["marks"]
    assert [mark["label"] for mark in marks] == [f"ce0: {NEW}"]
    assert "Show the last 90 days" in answer(page(fleet, "/releases", **SIX_HOURS))


def test_a_site_sees_only_its_own_change_and_no_verdict_on_the_release(fleet):
    site = fleet.authority.host(HOSTS[1])
    page(fleet, "/releases", **PERIOD)  # The reader's question fills the store's cache.
    html = page(fleet, "/releases", caller=site, **PERIOD)
    assert answer(html).startswith("Could not tell what a release did")
    assert [host for host in HOSTS if host in html] == [HOSTS[1]]
    lines = fleet.request("GET", "/v1/releases", site, params=PERIOD).text.splitlines()
    assert {(row["hosts"], row["low"]) for row in map(json.loads, lines)} == {(1, None)}


@pytest.mark.parametrize("period", [PERIOD, SIX_HOURS])
def test_the_metric_page_and_explain_blame_only_what_the_comparison_does(fleet, period):
    html = page(fleet, "/metric", name="SCAN-JOBS", host=HOSTS[1], **period)
    assert f"{NEW} made it slower" in answer(html) and answer(html).count(OLD) == 1
    assert f"On {HOSTS[1]} it went from" in answer(html)
    path, params = links(html)[f"{OLD} to {NEW}"]
    assert len(rows(page(fleet, path, **params), "hosts")) == len(HOSTS)
    calls = answer(page(fleet, "/metric", name="lrmscalltiming", **period))
    assert f"{NEW} made no clear change to it" in calls

    told = perfstore(fleet, "explain", "--metric=SCAN-JOBS", **period)
    assert f"{NEW} made the scan of one directory of jobs slower" in told
    lines = perfstore(fleet, "explain", "--metric=SCAN-JOBS", "--format=json", **period)
    versions = [row for row in map(json.loads, lines.splitlines()) if not row["host"]]
    found = [(row["version"], row["ratio"], len(row["changes"])) for row in versions]
    assert found == [(OLD, None, 0), (NEW, None, 1)]
