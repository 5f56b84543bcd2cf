"""The slips that readers make in a page's boxes, and typing back what a page prints."""

import re

import pytest
from playwright.sync_api import expect

from perfstore.demo.jobs import UNNOTICED_JOB
from tests.interop.browser.looking import apply
from tests.support.scene import CALM, YOUNG

HINTS = {
    f"Host = {CALM}": "did you mean host?",
    "state = slowed": "A filter tests records",
    "version ~ 7*": 'did you mean "ARC 7*"?',
    "version != 7.0.0": 'did you mean "ARC 7.0.0"?',
    "host != calm": f"did you mean {CALM}?",
    f"host = {YOUNG} or host = clam.example": f"did you mean {CALM}?",
}


def test_each_slip_in_a_filter_is_named(scene, new_tab):
    tab = new_tab(scene, scene.reader)
    tab.goto("/")
    for where, hint in HINTS.items():
        apply(tab, Where=where)
        expect(tab.get_by_text(hint)).to_be_visible()


def test_a_site_is_given_no_other_hosts_name_as_a_hint(scene, new_tab):
    tab = new_tab(scene, scene.authority.host(YOUNG))
    tab.goto("/")
    apply(tab, Where="host != calm")
    expect(tab.get_by_text("has the host calm")).to_be_visible()
    assert CALM not in tab.content()


@pytest.mark.parametrize("pasted", ["https://{}.", "(https://{})", "{}"])
def test_a_jobs_url_is_found_as_it_stands_in_a_ticket(scene, new_tab, pasted):
    tab = new_tab(scene, scene.authority.host(CALM))
    tab.goto("/")
    tab.get_by_label("Job id").fill(pasted.format(f"{CALM}:443/arex/{UNNOTICED_JOB}"))
    tab.keyboard.press("Enter")
    expect(tab.locator("h1")).to_contain_text(f"Job {UNNOTICED_JOB}")


def test_a_mistake_is_not_carried_along_and_can_be_mended(scene, new_tab):
    tab = new_tab(scene)
    tab.goto("/?tz=Mars&where=value >")
    tab.get_by_label("Job id").fill("4702")
    tab.get_by_role("button", name="Find job").click()
    expect(tab.locator("#waterfall")).to_be_visible()
    tab.goto("/?tz=Mars")
    apply(tab, Zone="Oslo")
    expect(tab.locator("#period")).to_contain_text("Europe/Oslo")


def test_a_time_that_a_page_prints_can_be_typed_back(scene, new_tab):
    tab = new_tab(scene)
    tab.goto("/?tz=los angeles")
    printed = re.search(r"since (.*) (P[SD]T)", tab.locator("#findings li").first.inner_text())
    apply(tab, Since=" ".join(printed.groups()))
    expect(tab.locator("#period b").first).to_have_text(printed[1])
    apply(tab, Since="yesterday", Until="yesterday")
    expect(tab.locator("#period .whole")).to_have_text(re.compile(r"\(2[345] h\)"))


def test_the_boxes_and_the_filter_are_in_the_pages_zone(scene, new_tab):
    tab = new_tab(scene)
    tab.goto("/?tz=Oslo&since=2026-03-02T08:00:00Z&until=2026-03-02T12:00:00Z")  # As after a drag.
    expect(tab.get_by_label("Since")).to_have_value("2026-03-02 09:00:00")
    apply(tab, Where='time > "2026-03-02 09:30"')
    tab.get_by_role("link", name="Show times in UTC").click()
    expect(tab.get_by_label("Since")).to_have_value("2026-03-02 08:00:00")
    expect(tab.get_by_label("Where")).to_have_value(re.compile("T08:30:00"))
