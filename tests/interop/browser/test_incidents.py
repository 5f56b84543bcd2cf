"""Incidents on the fleet and host pages and on their own, and deciding on them."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.interop.browser.looking import (
    HOSTILE,
    PHONE,
    check_it_is_usable,
    ranges,
    visit,
    wait_for_charts,
)
from tests.support.scene import YOUNG
from tests.support.troubles import (
    BRIEF,
    BROKEN_NODE,
    DISK,
    FAILING,
    FULL_PATH,
    MINOR,
    NODE,
    publish_full_disk,
)


def finding_of(store, host):
    return store.query("findings", host=host)[0]


def page_of(store, host):
    return f"/incident?id={finding_of(store, host)['incident']}"


def badge(tab, host):
    return tab.locator("#hosts tr", has_text=host).locator(".badge")


def shows_its_onset(tab):
    wait_for_charts(tab)
    expect(tab.locator(".chart").first.locator(".annotation", has_text="onset")).to_be_visible()


def test_the_fleet_leads_with_diagnoses_and_folds_notices_away(scene, new_tab):
    tab = new_tab(scene, scene.reader)
    tab.goto("/?since=7d")
    full = tab.locator("#findings li", has_text=DISK)
    expect(full).to_contain_text(re.compile(f"critical.*{FULL_PATH} is full", re.S))
    expect(full.locator("code").first).to_have_text(f"df -h {FULL_PATH}")
    expect(tab.locator("#over li", has_text=BRIEF)).to_contain_text(re.compile(r"for [67]\d min"))
    tab.goto("/")
    expect(badge(tab, MINOR)).to_have_text("well")
    expect(badge(tab, YOUNG)).to_have_class("badge plain")
    expect(tab.locator("#notices li")).to_be_hidden()
    tab.get_by_text("1 notice").first.press("Enter")
    tab.locator("#notices").get_by_role("link", name=MINOR).click()
    expect(tab.locator("#answer")).to_have_class("answer good")


def test_a_site_goes_from_its_incident_to_the_evidence_and_the_jobs(scene, new_tab):
    tab = new_tab(scene, scene.authority.host(NODE))
    tab.goto("/")
    tab.get_by_role("link", name=f"Jobs fail on node {BROKEN_NODE}").press("Enter")
    expect(tab.locator("#answer code").first).to_contain_text(f"NodeName={BROKEN_NODE}")
    shows_its_onset(tab)
    failed = tab.locator(".chart").first.evaluate("chart => chart.data[0].y")
    assert failed[0] == 0 and sum(failed) >= 20
    tab.locator(".meaning summary").press("Enter")
    expect(tab.get_by_text("How long one job took")).to_be_visible()
    tab.get_by_role("link", name="24 failed").click()
    expect(tab.locator("#list tbody tr")).to_have_count(24)
    tab.goto(page_of(scene, DISK))
    expect(tab.locator("#answer")).to_contain_text("No incident that you may see")
    assert DISK not in tab.content()


def test_links_and_zoom_keep_the_onset(scene, new_tab):
    tab = new_tab(scene)
    visit(tab, f"{page_of(scene, 'slow40.example')}&since=1h")
    assert tab.locator(".chart").count() == 2 and len(ranges(tab)) == 1
    shows_its_onset(tab)
    tab.goto("/host?name=slow40.example")
    tab.goto(tab.get_by_role("link", name="Copy link").get_attribute("href"))
    shows_its_onset(tab)
    tab.goto(f"/host?name={BRIEF}&since=60h")
    for _ in range(3):
        with tab.expect_navigation():
            tab.get_by_role("link", name="Zoom in").click()
    expect(tab.locator("#period")).to_contain_text("(7.5 h)")
    shows_its_onset(tab)


def test_a_site_mutes_unmutes_and_accepts_with_a_note(scene, new_tab):
    host = "deciding.example"
    publish_full_disk(scene, host, left=1.8e10)  # A disk that is quite full cannot be accepted.
    site = scene.authority.host(host)
    tab = new_tab(scene, site)
    tab.goto(page_of(scene, host))
    expect(tab.locator("#changes")).to_contain_text("arc.conf was edited: [arex] defaultttl")
    tab.get_by_label("Note on the mute").fill(HOSTILE)
    tab.keyboard.press("Enter")
    expect(tab.locator("h1 .badge")).to_have_text("muted")
    expect(tab.locator("#history li", has_text=HOSTILE)).to_contain_text(site.subject)
    tab.get_by_role("link", name="Fleet").click()
    expect(tab.locator("#answer")).to_have_class("answer plain")
    tab.go_back()
    tab.get_by_role("button", name="Unmute").click()
    expect(tab.locator("h1 .badge")).to_have_text("warning")
    tab.get_by_text("Accept it as").click()
    tab.get_by_label("Note on the accept").fill("it is meant to be full")
    tab.get_by_role("button", name="Accept").click()
    expect(tab.locator("h1 .badge")).to_have_text("over")
    expect(tab.locator("#history")).to_contain_text(re.compile(r"accepted it\.\s+it is meant to"))


def test_an_outage_can_be_muted_but_not_accepted(scene, new_tab):
    tab = new_tab(scene, scene.authority.host(DISK))
    tab.goto(page_of(scene, DISK))
    expect(tab.locator("#decide")).to_contain_text("It cannot be accepted")
    expect(tab.locator("#decide button")).to_have_text(["Mute"])


@contextmanager
def another_site():
    """It is on the store's own host, so a browser sends it the store's cookie too."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@pytest.mark.parametrize("has_certificate", [True, False])
def test_only_the_stores_own_page_can_decide(scene, new_tab, has_certificate):
    host = f"guarded-{has_certificate:d}.example"
    publish_full_disk(scene, host)
    id = finding_of(scene, host)["incident"]
    tab = new_tab(scene, scene.reader if has_certificate else None)
    home = scene.url if has_certificate else scene.local_ui
    if not has_certificate:
        tab.goto(f"/incident?id={id}")  # So far it has only the cookie.
        tab.get_by_role("button", name="Mute").click()
        expect(tab.get_by_role("alert")).to_contain_text("Nothing was changed")
        tab.goto(scene.local_login)
    other = tab.context.new_page()
    with another_site() as url:
        other.goto(url)
        other.evaluate(
            """async ([mute, page]) => {
                for (const options of [{method: "PUT"}, {mode: "no-cors"}, {method: "POST", mode: "no-cors"}])
                    await fetch(mute, {...options, credentials: "include"}).catch(() => {});
                await new Promise((onload) =>
                    document.body.append(Object.assign(document.createElement("iframe"), {src: page, onload})));
            }""",  # noqa: E501
            [f"{home}/v1/mute?incident={id}&duration=2h", f"{home}/incident?id={id}"],
        )
        assert other.frames[1].locator("#decide").count() == 0
    assert finding_of(scene, host)["muted"] is None
    tab.goto(f"/incident?id={id}")
    tab.get_by_role("button", name="Mute").click()
    expect(tab.locator("h1 .badge")).to_have_text("muted")


def test_a_filter_never_turns_a_host_green(scene, new_tab):
    tab = new_tab(scene, scene.authority.host(FAILING))
    for where in ("exit != 0", "metric = SCAN-JOBS"):
        for path in ("/?", f"/host?name={FAILING}&"):
            tab.goto(f"{path}where={where}")
            expect(tab.locator(".badge").first).to_have_text(re.compile("critical|could not tell"))
            expect(tab.locator(".good")).to_have_count(0)


def test_without_its_token_the_local_ui_says_so_in_a_page(scene, new_tab):
    tab = new_tab(scene)
    tab.context.clear_cookies()
    assert tab.goto("/").status == 403
    expect(tab.get_by_role("alert")).to_contain_text("open the URL that perfstore printed")


def test_on_a_phone_names_stay_whole_and_links_are_large(scene, new_tab):
    tab = new_tab(scene, **PHONE)
    tab.goto("/")
    expect(tab.locator("#hosts tr", has_text=MINOR).get_by_text("ARC 6.21.0")).to_be_visible()
    lines = "links => links.map(link => link.getClientRects().length)"
    assert set(tab.locator("#hosts td:first-child a").evaluate_all(lines)) == {1}
    for link in tab.locator("nav a:visible").all():
        assert min(link.bounding_box()[side] for side in ("width", "height")) >= 44


@pytest.mark.parametrize(("scheme", "screen"), [("light", {}), ("dark", PHONE)])
def test_axe_finds_nothing_serious_on_an_incidents_page(scene, new_tab, scheme, screen):
    tab = new_tab(scene, color_scheme=scheme, **screen)
    visit(tab, page_of(scene, NODE))
    tab.locator("#decide details").evaluate("details => details.open = true")
    check_it_is_usable(tab)
