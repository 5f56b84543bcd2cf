"""`perfstore local` in a real browser, which must carry the token from page to page."""

import re
import subprocess
from datetime import UTC, datetime
from types import SimpleNamespace

from playwright.sync_api import expect

from tests.perfstore.test_local import HOST, write_site
from tests.support.commands import argv
from tests.support.playing import slowed_until_now


def test_the_printed_url_leads_to_the_hosts_finding_and_its_chart(new_tab, tmp_path):
    command = argv("perfstore", "local", "--config", write_site(tmp_path))
    slowed = slowed_until_now("one-command", HOST)
    (tmp_path / "perf/backends.perflog").write_bytes(slowed.lines())
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, home = re.search(r"((http://[\d.:]+)/\S+)", server.stdout.readline()).group(1, 2)
            tab = new_tab(SimpleNamespace(local_ui=home))
            assert tab.goto("/").status == 403
            tab.goto(url)
            tab.get_by_role("link", name=HOST).first.click()
            expect(tab.locator("body")).to_contain_text(f"command {slowed.truth.params['command']}")
            expect(tab.locator(".js-plotly-plot").first).to_be_visible()
            assert "token" not in tab.url
        finally:
            server.terminate()


def test_no_page_asks_for_a_store_or_an_agent_and_new_records_show_live(new_tab, tmp_path):
    command = argv("perfstore", "local", "--config", write_site(tmp_path))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, home = re.search(r"((http://[\d.:]+)/\S+)", server.stdout.readline()).group(1, 2)
            tab = new_tab(SimpleNamespace(local_ui=home))
            tab.goto(url)
            expect(tab.locator("#answer")).to_contain_text("This host has no records yet")
            tab.get_by_role("link", name="Live").click()
            expect(tab.locator("#state")).to_have_text("live")
            expect(tab.locator("main")).not_to_contain_text("perforator")
            now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
            line = f"{now}, {HOST}, -, backends, -, -, slow, -, 3 s\n"
            (tmp_path / "perf/backends.perflog").write_text(line)
            expect(tab.locator("#events .metric")).to_have_text(["slow"])
        finally:
            server.terminate()
