"""The releases page and a metric's, with a reader's certificate and with a site's."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from perfstore.demo.authority import Authority
from tests.interop.browser.looking import HOSTILE, PHONE, check_it_is_usable, visit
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
        scan = "arex", "SCAN-JOBS", {}, 50, "s"
        put(store, "bad-disk.example", history("bad-disk.example", {0: OLD}, lambda *_: [scan]))
        yield store


def check(tab):
    check_it_is_usable(tab)
    assert tab.locator("img, svg a, a[href='/x']").count() == 0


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


@pytest.mark.parametrize("since", ["2026-03-06T18:00Z", "2026-03-06T00:00Z", "2026-02-28T00:00Z"])
def test_an_old_host_with_a_bad_disk_does_not_turn_the_blame_in_any_period(fleet, new_tab, since):
    tab = new_tab(fleet, fleet.reader)
    tab.goto(f"/metric?name=SCAN-JOBS&host={HOSTS[1]}&{urlencode(PERIOD | {'since': since})}")
    expect(tab.locator("#answer")).to_contain_text(f"{NEW} made it slower")
    assert tab.locator("#answer").inner_text().count(OLD) == 1


def test_on_a_dark_phone_a_site_sees_only_itself_and_its_text_stays_text(fleet, new_tab):
    tab = new_tab(fleet, fleet.authority.host(ODD), color_scheme="dark", **PHONE)
    for path, query in (("/releases", {}), ("/metric", {"name": HOSTILE, "host": ODD})):
        visit(tab, f"{path}?{urlencode(PERIOD | query)}")
        expect(tab.locator("#answer")).to_contain_text(f"from {OLD} to {HOSTILE}")
        assert NEW not in tab.content() and HOSTS[0] not in tab.content()
        check(tab)
