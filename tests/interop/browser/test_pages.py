import re
from datetime import datetime
from itertools import combinations
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from perfstore.demo.jobs import STALLED_JOB, UNNOTICED_JOB
from tests.interop.browser.looking import (
    HOSTILE,
    PHONE,
    check_it_is_usable,
    ranges,
    visit,
    wait_for_charts,
)
from tests.support.scene import CALM, publish

HOST = "/host?name=slow8.example"
PAGES = (
    *("/", HOST, f"/host?name={CALM}", "/metric?name=lrmscalltiming", "/metric?name=SCAN-JOBS"),
    *(f"/job?id={UNNOTICED_JOB}", f"/job?id={STALLED_JOB}", f"/job?id={STALLED_JOB}&host={CALM}"),
    *("/live?since=1h", "/?since=whenever"),
)


def asked(tab):
    return dict(parse_qsl(urlsplit(tab.url).query))


def test_the_filter_and_the_period_survive_every_link_and_back(scene, new_tab):
    tab = new_tab(scene)
    tab.goto("/")
    tab.get_by_label("Where").fill("system = arex")
    tab.get_by_role("link", name="6h", exact=True).click()  # A preset keeps what was typed.
    chosen = {"since": "6h", "where": "system = arex"}
    expect(tab.locator("[aria-current=true]")).to_have_text("6h")
    for step in ("slow8.example", "Scan of one directory of jobs", "Live", "perfstore"):
        tab.get_by_role("link", name=step, exact=True).first.click()
        expect(tab.locator("#period")).to_contain_text("where system = arex")
        assert asked(tab).items() >= chosen.items()
    tab.get_by_label("Job id").fill("4702")
    tab.get_by_role("button", name="Find job").click()
    expect(tab.locator("#waterfall .longest")).to_contain_text("notice")
    tab.get_by_role("link", name="Fleet").click()
    tab.get_by_label("Where").fill("system = backends")
    tab.get_by_role("button", name="Apply").click()
    expect(tab.locator("#period")).to_contain_text("where system = backends")
    tab.go_back()
    expect(tab.get_by_label("Where")).to_have_value("system = arex")
    assert asked(tab) == chosen


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_dragging_over_one_chart_zooms_them_all_and_the_url(scene, new_tab, zone):
    tab = new_tab(scene)
    visit(tab, f"{HOST}&tz={zone}")
    before, box = ranges(tab), tab.locator(".nsewdrag").first.bounding_box()
    tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + 55, steps=5)
    tab.mouse.up()
    tab.wait_for_url("**until=*")
    wait_for_charts(tab)
    since, until = (datetime.fromisoformat(asked(tab)[end]) for end in ("since", "until"))
    hours_ago = [
        (datetime.now(time.tzinfo) - time).total_seconds() / 3600 for time in (since, until)
    ]
    assert hours_ago == pytest.approx([12, 6], abs=0.4)
    assert len(ranges(tab)) == 1 and ranges(tab).isdisjoint(before)
    tab.go_back()
    expect(tab.locator("#period")).to_contain_text("(24 h)")


def test_times_can_be_shown_in_the_readers_zone_and_a_link_copied(scene, new_tab):
    tab = new_tab(
        scene, timezone_id="Asia/Tokyo", permissions=["clipboard-read", "clipboard-write"]
    )
    visit(tab, f"{HOST}&since=yesterday")
    assert {start[11:] for start, _ in ranges(tab)} == {"00:00:00"}
    tab.get_by_role("link", name="Copy link").click()
    expect(tab.locator("#copied")).to_have_text("Copied")
    copied = tab.evaluate("navigator.clipboard.readText()")
    assert re.search(r"since=[\d-]+T00:00:00Z&until=20", copied)
    tab.goto(copied)
    tab.get_by_role("link", name="Show times in Asia/Tokyo").click()
    expect(tab.locator("#answer")).to_contain_text("JST")
    wait_for_charts(tab)
    assert {start[11:] for start, _ in ranges(tab)} == {"09:00:00"}
    tab.get_by_role("link", name="Show times in UTC").click()
    expect(tab.locator("#answer")).to_contain_text("UTC")


@pytest.mark.parametrize(("scheme", "screen"), [("light", {}), ("dark", PHONE)])
def test_axe_finds_nothing_serious_and_the_answer_is_in_view(scene, new_tab, scheme, screen):
    tab = new_tab(scene, color_scheme=scheme, **screen)
    for path in PAGES:
        visit(tab, path)
        check_it_is_usable(tab)


def test_on_a_phone_a_swipe_scrolls_and_numbers_stay_whole(scene, new_tab):
    tab = new_tab(scene, **PHONE)
    visit(tab, HOST)
    tab.locator(".chart").first.scroll_into_view_if_needed()
    box, scrolled = tab.locator(".nsewdrag").first.bounding_box(), tab.evaluate("scrollY")
    touch = tab.context.new_cdp_session(tab)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 10, "touchEnd"]):
        point = {"x": box["x"] + 80 + 3 * step, "y": box["y"] + 150 - 12 * step}
        points = [] if kind == "touchEnd" else [point]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(tab.locator("h1")).not_to_be_in_viewport()
    assert tab.evaluate("scrollY") > scrolled + 50 and "until" not in asked(tab)

    visit(tab, f"/job?id={STALLED_JOB}&host={CALM}")
    lines = """cell => { const text = new Range(); text.selectNodeContents(cell);
                         return text.getClientRects().length }"""
    assert tab.locator("#config").get_by_text("2000000").evaluate(lines) == 1
    visit(tab, HOST)
    expect(tab.get_by_label("Where")).to_be_hidden()
    tab.get_by_role("button", name="Change").tap()
    expect(tab.get_by_label("Where")).to_be_visible()


def test_the_keyboard_reaches_a_host_a_zoom_and_a_charts_values(scene, new_tab):
    tab = new_tab(scene)

    def press(text):
        for _ in range(80):
            tab.keyboard.press("Tab")
            if tab.evaluate("document.activeElement.textContent") == text:
                return tab.keyboard.press("Enter")
        raise AssertionError(f"the Tab key never reached {text}")

    tab.goto("/")
    press("slow8.example")
    tab.wait_for_url("**/host?*")
    press("Zoom in")
    expect(tab.locator("#period")).to_contain_text("(12 h)")
    wait_for_charts(tab)
    press("Values")
    expect(tab.locator(".values tr").nth(1)).to_contain_text(re.compile(r"\d ms"))
    expect(tab.get_by_role("img", name="directory of jobs. p50 goes from").first).to_be_visible()


def test_charts_follow_a_switch_to_light(scene, new_tab):
    tab = new_tab(scene, color_scheme="dark")
    visit(tab, HOST)
    paper = tab.locator(".main-svg").first
    expect(paper).not_to_have_css("background-color", "rgb(255, 255, 255)")
    tab.emulate_media(color_scheme="light")
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_long_name_leaves_the_legend_whole_and_no_date_labels_overlap(store, new_tab):
    host = f"{'a' * 50}.example"
    publish(store, host, *((ago, "arex", "m", {}, 1, "s") for ago in range(1, 9000, 30)))
    tab = new_tab(store, **PHONE)
    for period in ("since=yesterday 22:30&until=today", "since=yesterday 21:00", "since=7d"):
        visit(tab, f"/metric?name=m&{period}")
        legend = tab.locator(".legend").first.get_by_text(host).bounding_box()
        assert legend["x"] >= 0 and legend["x"] + legend["width"] <= 390
        ticks = tab.locator(".chart").first.locator(".xtick text").all()
        boxes = [tick.bounding_box() for tick in ticks]
        assert len(boxes) >= 1
        assert all(a["x"] + a["width"] <= b["x"] for a, b in combinations(boxes, 2)), period


def test_one_of_many_hosts_is_found_by_typing(store, new_tab):
    for number in range(20):
        publish(store, f"ce{number}.example", (1, "arex", "m", {}, 1, "s"))
    tab = new_tab(store)
    tab.goto("/")
    tab.get_by_label("Find a host").fill("CE17")
    expect(tab.locator("#hosts tbody tr:visible")).to_have_text([re.compile("ce17.example")])


def test_hostile_text_stays_text_on_every_page(store, new_tab):
    names = (HOSTILE, "jobid", "key", "text", "state", "deliveryhost", "stage", "queue", "command")
    params = dict.fromkeys(names, HOSTILE)
    publish(
        *(store, "ce.example"),
        *((ago, "arex", name, params, 2, "s") for ago in (1, 2) for name in (HOSTILE, "jobstage")),
        *((1, "jobmon", name, params, 1, "count") for name in ("jobconfig", "jobprogress")),
        (1, "jobmon", "jobstall", params, 9000, "s"),
        (1, "sysinfo", "arcjobs", params, 2, "count"),
        (1, "data", "transfertime", params, 2, "s"),
        version=HOSTILE,
    )
    tab = new_tab(store)
    for path, query in (
        ("/", {}),
        ("/host", {"name": "ce.example"}),
        ("/metric", {"name": HOSTILE, "by": "command"}),
        ("/job", {"id": HOSTILE}),
        ("/live", {}),
        ("/", {"since": HOSTILE, "where": HOSTILE, "tz": HOSTILE}),
    ):
        visit(tab, f"{path}?{urlencode(query)}")
        expect(tab.locator("main")).to_contain_text(HOSTILE[:25])
        if path == "/metric":
            expect(tab.locator("#split .legend > span")).to_have_text(HOSTILE)
            tab.locator("#split .nsewdrag").hover(position={"x": 560, "y": 50}, force=True)
        assert tab.locator("img, svg a, a[href='/x']").count() == 0
