"""The metric page's answer to "is it us or everyone?"."""

import re

from playwright.sync_api import expect

from tests.support.scene import SLOW, publish_slow_command


def test_the_verdict_is_the_same_for_a_day_and_a_week_and_names_each_host_once(scene, new_tab):
    tab, leads = new_tab(scene, scene.reader), set()
    tab.goto("/metric?name=SCAN-JOBS")
    for period in ("7d", "24h"):
        with tab.expect_navigation():
            tab.get_by_role("link", name=period, exact=True).click()
        leads.add(tab.locator("#answer .lead").inner_text())
        named = re.findall(r"On (slow\S+), it", tab.locator("#answer").inner_text())
        assert sorted(named) == sorted(SLOW)
    (lead,) = leads
    assert lead.startswith("It is some hosts")


def test_the_link_from_a_slow_command_keeps_that_command(store, new_tab):
    publish_slow_command(store, "hit.example", 20)
    tab = new_tab(store, store.authority.host("hit.example"))
    tab.goto("/host?name=hit.example&since=2h")
    tab.get_by_role("link", name="Batch command squeue", exact=True).first.click()
    expect(tab.locator("h1")).to_contain_text("squeue")
    expect(tab.locator("#hosts tbody tr")).to_contain_text(re.compile(r"\b2\d(\.\d)?\ss"))
