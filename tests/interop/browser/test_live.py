import re
import signal
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import requests
from playwright.sync_api import expect

from tests.support.commands import wait_for
from tests.support.live import AgentProcess
from tests.support.scene import publish

#: "Within seconds", with room for a loaded machine.
SOON = {"timeout": 15_000}


@contextmanager
def nodes(store, readings):
    """Nodes that stay connected and keep sending a reading of `diskfree` that the test chose."""
    ended = threading.Event()

    def poll(credential):
        version = 0
        with store.session(credential) as session, suppress(requests.RequestException, KeyError):
            while not ended.is_set():
                asked = {"connection": "c", "version": version}
                version = session.get(f"{store.url}/v1/demand", params=asked).json()["version"]

    def push(sessions):
        while not ended.wait(0.5):
            for name, session in sessions.items():
                session.post(f"{store.url}/v1/push", json={"diskfree": readings[name]})

    credentials = {name: store.authority.host(name) for name in readings}
    for credential in credentials.values():
        threading.Thread(target=poll, args=[credential], daemon=True).start()
    sessions = {name: store.session(credential) for name, credential in credentials.items()}
    (pusher := threading.Thread(target=push, args=[sessions])).start()
    try:
        yield
    finally:
        ended.set()
        pusher.join()


def test_it_shows_load_and_slow_calls_as_they_happen(store, new_tab, tmp_path):
    host = "ce1.example.org"
    publish(
        store,
        host,
        *((ago, "sysinfo", "loadavg", {"period": "1m"}, 77, "count") for ago in range(5, 60, 5)),
    )
    publish(store, host, (2, "data", "transfertime", {}, 30, "s"))
    publish(store, host, (3, "backends", "earlier", {"jobid": "j1"}, 2, "s"))
    publish(
        store, host, *((1, "jobmon", "jobstall", {"jobid": f"{n}"}, 300, "s") for n in range(250))
    )
    tab = new_tab(store)
    tab.goto("/live?since=1h")
    expect(tab.locator("#state")).to_have_text("live")
    expect(tab.locator("#nodes")).to_contain_text("has just started")
    expect(tab.locator("#events tbody tr")).to_have_count(1)
    tab.locator("#events .metric").select_text()
    with AgentProcess(store, tmp_path / "ce") as agent:
        expect(tab.locator("#nodes")).to_have_text("1 of 1 node answers")
        expect(tab.locator(".legend > span")).to_have_text(f"{host} 1m")
        agent.write("quick", 0.002)
        agent.write("slow", 3)
        expect(tab.locator("#events .metric")).to_have_text(["slow", "earlier"])
        assert tab.evaluate("getSelection().toString()") == "earlier"
        assert tab.locator("#live").evaluate("chart => chart.data[0].y").count(77) >= 10
    expect(tab.locator("#troubles")).to_have_text(f"{host}: its agent is not connected")
    tab.get_by_role("link", name="j1").click()
    expect(tab.locator("h1")).to_contain_text("Job j1")


def test_of_many_nodes_it_draws_the_ones_that_matter_and_names_those_that_fail(store, new_tab):
    readings = {
        f"n{n}.example": {"status": "ok", "unit": "B", "instances": [{"params": {}, "value": n}]}
        for n in range(10)
    }
    readings["broken.example"] = {"status": "error", "error": "statvfs <b>timed</b> out"}
    tab = new_tab(store)
    with nodes(store, readings):
        tab.goto("/live?metric=diskfree")
        expect(tab.locator("#nodes")).to_have_text("10 of 11 nodes answer")
        expect(tab.locator("#troubles")).to_have_text("broken.example: statvfs <b>timed</b> out")
        expect(tab.locator(".legend > span")).to_have_text([f"n{n}.example" for n in range(8)])
        for where in ("host = ", "host = n9.example"):  # The metric outlasts the mistake.
            tab.get_by_label("Where").fill(where)
            with tab.expect_navigation():
                tab.get_by_role("button", name="Apply").click()
        expect(tab.locator(".legend > span")).to_have_text(["n9.example"])
        tab.get_by_role("button", name="Pause").click()
        expect(tab.locator("#state")).to_have_text("paused")
        tab.wait_for_timeout(5500)  # An outage, through which no line may be drawn.
        tab.get_by_role("button", name="Resume").click()
        expect(tab.locator("#state")).to_have_text("live")
        chart = tab.locator("#live")
        wait_for(lambda: None in chart.evaluate("chart => chart.data[0].y"), "a break in the line")
    tab.get_by_label("Where").fill("")
    tab.get_by_role("button", name="Apply").click()
    expect(tab.locator("#period")).to_contain_text("with no filter")
    expect(tab.get_by_label("Where")).to_have_value("")


def test_a_frozen_or_restarted_store_shows_within_seconds_and_no_record_is_lost(store, new_tab):
    publish(store, "ce.example", (1, "arex", "first", {}, 2, "s"))
    tab = new_tab(store)
    tab.goto("/live")
    expect(tab.locator("#state")).to_have_text("live")
    store.process.send_signal(signal.SIGSTOP)
    try:
        expect(tab.locator("#state")).to_have_text("no connection", **SOON)
        expect(tab.locator("#nodes")).to_contain_text("the nodes' state is not known")
    finally:
        store.process.send_signal(signal.SIGCONT)
    expect(tab.locator("#state")).to_have_text("live")
    store.options[-1] = store.local_ui.rpartition(":")[2]
    store.kill()
    expect(tab.locator("#state")).to_have_text("no connection", **SOON)
    store.start()
    expect(tab.locator("#state")).to_have_text("refused", **SOON)
    tab.context.request.get(store.local_login)  # Each start has a new token.
    publish(store, "ce.example", (0, "arex", "second", {}, 2, "s"))
    expect(tab.locator("#events .metric")).to_have_text(["second", "first"])
    # The demo starts with a new archive, in which the same records come again.
    store.kill()
    store.data = store.data.with_name("another")
    store.start()
    again = [(1, "arex", "first", {}, 2, "s"), (0, "arex", "third", {}, 2, "s")]
    publish(store, "ce.example", *again)
    tab.context.request.get(store.local_login)
    expect(tab.locator("#events .metric")).to_have_text(["third", "first"])
    expect(tab.locator("#state")).to_have_text("live")


def test_it_passes_a_large_upload(store, new_tab):
    tab = new_tab(store)
    tab.goto("/live")
    expect(tab.locator("#state")).to_have_text("live")
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
    lines = f"{now}, ce.example, -, arex, -, -, quick, -, 0.001 s\n" * 100_000
    lines += f"{now}, ce.example, -, arex, -, -, SCAN-JOBS, -, 3 s\n"
    store.put(store.authority.host("ce.example"), "large", lines.encode())
    expect(tab.locator("#events .metric")).to_have_text(["the scan of one directory of jobs"])
    expect(tab.locator("#state")).to_have_text("live")


def test_a_mistyped_filter_is_named_while_nothing_matches(store, new_tab):
    tab = new_tab(store)
    tab.goto("/live?where=sytem = backends&tz=Z")
    expect(tab.locator("#quiet")).to_contain_text("did you mean system?")


def test_many_open_tabs_block_nothing(store, new_tab):
    first = new_tab(store)
    for number in range(8):
        tab = first.context.new_page()
        tab.goto(f"/live?where=value > {number}s")
        expect(tab.locator("#state")).to_have_text("live")
    first.goto("/")
    expect(first.locator("#answer")).to_have_text(re.compile("No host has published"))
