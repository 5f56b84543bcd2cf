"""The releases page and a metric's, with a reader's certificate and with a site's."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from perfstore.demo.authority import Authority
from tests.interop.browser.test_pages import HOSTILE, PHONE, visit
from tests.support.commands import PEERS
from tests.support.scene import put
from tests.support.store import StoreProcess
from tests.support.upgrades import HOSTS, NEW, OLD, PERIOD, history, publish_upgrades

ODD = "odd.example"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    home = tmp_path_factory.mktemp("releases")
    with StoreProcess(home / "store", Authority(home / "ca")) as store:
        publish_upgrades(store)
        timing = "arex", HOSTILE, {}, 1, "s"
        put(store, ODD, history(ODD, {0: OLD, 60: HOSTILE}, lambda *_: [timing]))
        yield store


def check(tab):
    expect(tab.locator("#answer .lead")).to_be_in_viewport(ratio=1)
    assert tab.evaluate("document.documentElement.scrollWidth") == tab.viewport_size["width"]
    assert tab.locator("img, svg a, a[href='/x']").count() == 0
    tab.evaluate((PEERS / "node_modules/axe-core/axe.min.js").read_text())
    found = tab.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []


def test_a_reader_goes_from_a_release_to_a_timings_hosts_and_on_to_one_of_them(fleet, new_tab):
    tab = new_tab(fleet, fleet.reader)
    visit(tab, f"/releases?{urlencode(PERIOD)}")
    check(tab)
    tab.get_by_role("link", name="The scan of one directory of jobs").press("Enter")
    expect(tab.locator("#hosts svg")).to_have_count(len(HOSTS))
    before, after = (dot.bounding_box() for dot in tab.locator("#hosts circle").all()[:2])
    assert after["x"] > before["x"] + 20
    tab.get_by_role("link", name=HOSTS[1]).click()
    expect(tab.locator("#answer")).to_contain_text(f"{NEW} made it slower")
    expect(tab.locator(".annotation-text").first).to_have_text(f"ce1: {NEW}")
    check(tab)


def test_on_a_dark_phone_a_site_sees_only_itself_and_its_text_stays_text(fleet, new_tab):
    tab = new_tab(fleet, fleet.authority.host(ODD), color_scheme="dark", **PHONE)
    for path, query in (("/releases", {}), ("/metric", {"name": HOSTILE, "host": ODD})):
        visit(tab, f"{path}?{urlencode(PERIOD | query)}")
        expect(tab.locator("#answer")).to_contain_text(f"from {OLD} to {HOSTILE}")
        assert NEW not in tab.content() and HOSTS[0] not in tab.content()
        check(tab)
