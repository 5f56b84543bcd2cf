"""The jobs page and a failed job's, as a site sees them with its own certificate."""

import re

import pytest
from playwright.sync_api import expect

from perfstore.demo.authority import Authority
from tests.interop.browser.looking import HOSTILE, PHONE, apply, check_it_is_usable, visit
from tests.support.busy_site import BROKEN_NODE, OLD_SITE, SINCE, SITE, ended, publish_sites
from tests.support.scene import put
from tests.support.store import StoreProcess

PERIOD = f"since={SINCE}&until=2026-03-02T12:01Z"


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    home = tmp_path_factory.mktemp("sites")
    with StoreProcess(home / "store", Authority(home / "ca")) as store:
        publish_sites(store)
        put(store, OLD_SITE, ended("odd", 5, 1, "failed", OLD_SITE, node=HOSTILE, reason=HOSTILE))
        yield store


def test_a_site_goes_from_a_count_to_its_jobs_and_on_to_one_waterfall(sites, new_tab):
    tab = new_tab(sites, sites.authority.host(SITE))
    visit(tab, f"/jobs?{PERIOD}")
    expect(tab.locator("#answer .lead")).to_contain_text("129 jobs")
    assert OLD_SITE not in tab.content()
    tab.get_by_role("link", name="Show the next ones").click()
    expect(tab.locator("#list h2")).to_contain_text("51 to 100 of 129")
    tab.locator("#nodes tr", has_text="stands out").get_by_role("link").first.click()
    expect(tab.get_by_label("Where")).to_have_value(f"node = {BROKEN_NODE} and state = failed")
    expect(tab.locator("#list h2")).to_be_in_viewport()
    tab.get_by_role("link", name="Took").press("Enter")
    expect(tab.locator("th[aria-sort=descending]")).to_have_text("Took")
    expect(tab.locator("#list tbody tr")).to_have_count(20)
    expect(tab.locator("#list tbody tr").first).to_contain_text("46 min")
    tab.locator("#list tbody a").first.click()
    expect(tab.locator("#answer")).to_contain_text(f"exit code 127, on the node {BROKEN_NODE}")
    expect(tab.locator("#waterfall")).to_contain_text("from se1.example")
    tab.get_by_label("Job id").fill("900.")
    tab.get_by_role("button", name="Find job").click()
    expect(tab.locator("h1")).to_contain_text("pending0")


def test_a_hosts_page_leads_to_all_the_jobs_that_a_filter_matches(sites, new_tab):
    tab = new_tab(sites, sites.authority.host(SITE))
    tab.goto(f"/host?name={SITE}&{PERIOD}")
    # These have waited since before the period, and have no record of their own in it.
    expect(tab.locator("#jobs").get_by_role("link", name="9 unfinished")).to_be_visible()
    apply(tab, Where="queue = grid and finishstate = failed")
    expect(tab.locator("#answer")).to_contain_text("The filter matches 28 jobs")
    tab.get_by_role("link", name="28 jobs").click()
    expect(tab.locator("#list tbody tr")).to_have_count(28)


def test_a_jobs_page_has_only_the_box_that_narrows_its_records(sites, new_tab):
    tab = new_tab(sites, sites.reader)
    tab.goto(f"/job?id=0002aabbccdd&{PERIOD}&where=unit = s")
    assert re.search(r"to .*11:50 UTC$", tab.locator("main > .aside").inner_text())
    expect(tab.locator("main input:visible")).to_have_count(1)
    apply(tab, **{"Only those where": "metric = jobturnaround"})
    expect(tab.locator("#records tbody tr")).to_have_count(1)


def test_a_hosts_text_stays_text_and_can_be_asked_for(sites, new_tab):
    tab = new_tab(sites, sites.reader)
    tab.goto(f"/jobs?{PERIOD}")
    tab.locator("#nodes tr", has_text=HOSTILE).get_by_role("link").first.click()
    expect(tab.locator("#list tbody tr")).to_have_count(1)
    tab.get_by_role("link", name="odd").click()
    expect(tab.locator("#answer")).to_contain_text(HOSTILE)


@pytest.mark.parametrize(("scheme", "screen"), [("light", {}), ("dark", PHONE)])
def test_axe_finds_nothing_serious_and_nothing_is_wider_than_the_screen(
    sites, new_tab, scheme, screen
):
    tab = new_tab(sites, sites.authority.host(SITE), color_scheme=scheme, **screen)
    for path in (f"/jobs?{PERIOD}&sort=-seconds", "/job?id=0002aabbccdd"):
        visit(tab, path)
        check_it_is_usable(tab)
