"""The dashboard in real Chromium."""

import shutil
import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.perfstore.dashboard.test_dashboard import AURORA, publish, publish_fleet
from tests.support.commands import argv, run
from tests.support.store import StoreProcess

HOSTILE = "<img src=x onerror=alert(1)><a href='/x'>b</a>\"'</script>%{y}"


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def store(tmp_path, authority):
    with StoreProcess(tmp_path / "store", authority, "--local-ui", "0") as process:
        yield process


@pytest.fixture
def tab(browser, store):
    """A tab in which any dialog, script error or request to another site fails the test."""
    troubles, home = [], store.local_ui
    with browser.new_context(base_url=home, viewport={"width": 1400, "height": 900}) as context:
        tab = context.new_page()
        tab.set_default_timeout(60_000)
        tab.on("dialog", troubles.append)
        tab.on("pageerror", troubles.append)
        tab.on(
            "console", lambda line: "Security Policy" in line.text and troubles.append(line.text)
        )
        tab.on("request", lambda sent: sent.url.startswith(home) or troubles.append(sent.url))
        yield tab
    assert troubles == []


def wait_for_charts(tab):
    tab.wait_for_selector("body[data-drawn]")
    assert (
        tab.locator(".chart").count() == tab.locator(".chart:has(.scatterlayer path)").count() > 0
    )


def test_one_click_leads_from_the_fleet_to_a_cause_and_on(store, tab):
    publish_fleet(store)
    tab.goto("/")
    tab.get_by_role("link", name=AURORA).click()
    wait_for_charts(tab)
    expect(tab.locator("#explanation")).to_contain_text("cpuusage iowait")

    tab.get_by_label("Where").fill("system = arex")
    tab.get_by_role("button", name="Apply").click()
    tab.wait_for_url("**where=system*")
    wait_for_charts(tab)
    expect(tab.locator("#timings figure")).to_have_count(3)

    tab.locator("#timings").get_by_role("link", name="SCAN-JOBS").click()
    tab.wait_for_url("**/metric?*where=system*")
    wait_for_charts(tab)

    tab.get_by_label("Job id").fill("4711")
    tab.get_by_role("button", name="Find job").click()
    tab.wait_for_url("**/job?id=4711")
    wait_for_charts(tab)
    expect(tab.locator("#config")).to_contain_text("multigrid")


def test_hostile_text_stays_text_on_every_page(store, tab):
    params = dict.fromkeys((HOSTILE, "jobid", "key", "text", "state", "deliveryhost"), HOSTILE)
    publish(
        *(store, "ce.example"),
        *((minutes, "arex", HOSTILE, params, 2, "s") for minutes in (1, 2)),
        *((1, "jobmon", name, params, 1, "count") for name in ("jobconfig", "jobprogress")),
        (1, "jobmon", "jobstall", params, 9000, "s"),
        (1, "sysinfo", "arcjobs", params, 2, "count"),
        (1, "data", "transfertime", params, 2, "s"),
    )
    for path, query in (
        ("/", {}),
        ("/host", {"name": "ce.example"}),
        ("/metric", {"name": HOSTILE}),
        ("/job", {"id": HOSTILE}),
        ("/live", {}),
        ("/", {"since": HOSTILE, "where": HOSTILE}),
    ):
        tab.goto(f"{path}?{urlencode(query)}")
        expect(tab.locator("main")).to_contain_text(HOSTILE[:25])
        if path in ("/host", "/metric", "/job"):
            wait_for_charts(tab)
        if path == "/host":
            expect(tab.locator("#jobs .legendtext").last).to_have_text(HOSTILE)
        assert tab.locator("img, svg a, a[href='/x']").count() == 0


def test_the_live_page_shows_load_and_a_record_as_they_happen(store, tab, tmp_path):
    conf = store.compute_element(tmp_path / "ce")
    tab.goto("/live")
    expect(tab.locator("#state")).to_have_text("live")
    with subprocess.Popen(argv("perforator", "agent", "--config", conf)) as agent:
        try:
            expect(tab.locator("#nodes")).to_have_text("1 of 1 nodes answer")
            expect(tab.locator("#live .legendtext").first).to_have_text("ce1.example.org 1m")
            for metric, value in (("quick", "2ms"), ("slow", "3s")):
                run("perflog", "log", "app", metric, value, env={"ARC_CONFIG": conf})
            expect(tab.locator("#events")).to_contain_text("slow3 s")
            expect(tab.locator("#events")).not_to_contain_text("quick")
        finally:
            agent.terminate()
