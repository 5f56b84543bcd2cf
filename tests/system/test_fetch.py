"""Fetches from real agents over mutual TLS."""

import csv
import json
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial

import psutil
import pytest

from perflog.internal.config.load import load_config
from perforator.agent.polling import Polling
from perforator.agent.pushing import Pushing
from perfstore.client import PerflogError, TryLaterError
from perfstore.live import routes
from perfstore.live.cluster import Cluster
from systemdata.probe import NoDataError, Probe, ProbeError, Value
from tests.support.commands import run, wait_for
from tests.support.live import AgentProcess, Watcher, client_of, fetch, figure, statuses
from tests.support.serving import StoreThread


@pytest.fixture
def live_file(tmp_path):
    path = tmp_path / "live.toml"
    path.write_text('[refresh]\nx = "200ms"\ny = "200ms"\nz = "200ms"\nopsys = "static"')
    return path


@pytest.fixture
def store(tmp_path, authority, live_file):
    with StoreThread(tmp_path / "store", authority, live_metrics=live_file) as running:
        yield running


@contextmanager
def node(store, directory, name, probes, wall_clock=time.time):
    """The agent's own polling and pushing, in this process, with probes of the test's."""
    config = load_config(store.compute_element(directory / name, name))
    pushing, connected = Pushing(config, probes, wall_clock), threading.Event()

    def obey(demand, idle):
        pushing.obey(demand, idle)
        pushing.demand = demand
        if demand.names:
            connected.set()

    workers = [pushing, Polling(config, obey)]
    for worker in workers:
        worker.thread.start()
    try:
        wait_for(connected.is_set, "the node to connect")
        yield pushing
    finally:
        for worker in workers:
            worker.stop()


def probe(metric, measure, calls=None, **options):
    def values(context):
        if calls is not None:
            calls[metric] += 1
        return [Value(metric, value, "count", params) for value, params in measure()]

    return Probe(metric, (metric,), values, **options)


@pytest.mark.parametrize(("refresh", "at_one", "idle_at"), [("0.5", 110, "2.8"), ("2", 11, "7.3")])
def test_reference_trace(tmp_path, authority, live_file, monkeypatch, refresh, at_one, idle_at):
    now, clusters, calls = Fraction(0), [], Counter()
    live_file.write_text(f'[refresh]\nx = "{refresh}s"')

    def on_our_clock(settings):
        clusters.append(Cluster(settings, lambda: float(now)))
        return clusters[0]

    monkeypatch.setattr(routes, "Cluster", on_our_clock)
    with ExitStack() as stack:
        store = stack.enter_context(StoreThread(tmp_path / "s", authority, live_metrics=live_file))
        (cluster,) = clusters

        def x(slope):
            return probe("x", lambda: [(float(slope * now), {})], calls)

        nodes = [
            stack.enter_context(node(store, tmp_path, name, [x(slope)], lambda: float(now)))
            for name, slope in (("a.example.org", 10), ("b.example.org", 100))
        ]
        a, b = (stack.enter_context(client_of(store)) for _ in "ab")

        def cached():
            return sum(n.cache["x"].reading.instances[0].value for n in cluster.nodes.values())

        def go_to(time):
            nonlocal now
            while now < Fraction(time):
                now += Fraction(1, 10)
                if now % Fraction(refresh) == 0 and nodes[0].demand.subscriptions:
                    for each in nodes:
                        each.wake()
                    wait_for(lambda now=now: cached() == 110 * now, "the pushes")

        def ask(client):
            return client.fetch("x", wait=60)["sum"], cluster.metrics["x"].state

        go_to("0.1")
        assert calls["x"] == 0
        assert ask(a) == (11, "seen")
        go_to("0.3")
        assert ask(b) == (11, "subscribed")
        wait_for(lambda: all(each._slots for each in nodes), "the nodes to subscribe")
        go_to("1.0")
        assert cached() == at_one
        go_to("1.1")
        assert ask(a) == (at_one, "subscribed")
        go_to("1.3")
        assert ask(b) == (at_one, "subscribed")
        go_to("2.0")
        assert cached() == 220
        go_to(Fraction(idle_at) - Fraction(1, 10))
        assert cluster.metrics["x"].state == "subscribed"
        go_to(idle_at)
        wait_for(lambda: not any(each.demand.subscriptions for each in nodes), "the nodes to stop")
        assert cluster.metrics["x"].state == "idle"
        assert cluster.counts["pulls"] == 2
        assert calls["x"] == 2 * (1 + int(Fraction(idle_at) / Fraction(refresh)))


def test_no_probe_runs_before_or_after_anyone_asks(store, tmp_path):
    calls = Counter()
    probes = [probe(metric, lambda: [(1, {})], calls) for metric in "xy"]
    with node(store, tmp_path, "a.example.org", probes) as pushing:
        time.sleep(0.6)
        assert not calls
        with Watcher(store, metrics=["x"], interval=0.1):
            wait_for(lambda: pushing.demand.subscriptions and calls["x"] > 3)
        wait_for(lambda: figure(store, "perfstore_watchers") == 0)
        wait_for(lambda: not pushing.demand.subscriptions and not pushing._underway)
        asked = calls["x"]
        time.sleep(0.6)
    assert calls == {"x": asked}


def test_a_pull_is_answered_on_the_connection_of_the_poll(store, tmp_path, monkeypatch):
    monkeypatch.setattr("perforator.agent.pushing._LOAN", 60)
    with node(store, tmp_path, "a.example.org", [probe("x", lambda: [(1, {})])]) as pushing:
        for metric, status in (("x", "ok"), ("y", "unsupported")):
            assert statuses(fetch(store, metric, wait=30).json()) == {"a.example.org": status}
        assert pushing._session is None


def test_statuses_and_instances(store, tmp_path):
    disks = ["sda"]

    def failing(error):
        raise error

    probes = {
        "a.example.org": [probe("x", lambda: [(2, {"disk": disk}) for disk in disks])],
        "b.example.org": [probe("x", partial(failing, ProbeError("it broke")))],
        "c.example.org": [probe("x", partial(failing, NoDataError("no such thing here")))],
        "d.example.org": [],
    }
    with ExitStack() as stack:
        with node(store, tmp_path, "e.example.org", []):
            for name in probes:
                stack.enter_context(node(store, tmp_path, name, probes[name]))
        wait_for(lambda: statuses(fetch(store, "y").json())["e.example.org"] == "down")
        answer = fetch(store, "x", wait=60).json()
        assert list(statuses(answer).values()) == [
            *("ok", "error", "unsupported", "unsupported", "down")
        ]
        assert (answer["sum"], answer["unit"], answer["partial"]) == (2, "count", True)
        assert answer["nodes"]["b.example.org"]["error"] == "x: it broke"
        disks.append("sdb")
        wait_for(lambda: fetch(store, "x").json()["sum"] == 4, "the new disk")


def test_a_stuck_probe_holds_up_no_other_metric_or_instance(store, tmp_path):
    release, calls = threading.Event(), Counter()

    def stuck():
        release.wait()
        return [(10, {"path": "/dead"})]

    probes = [
        probe("x", stuck, calls, timeout=600),
        probe("y", lambda: [(1, {})]),
        probe("z", lambda: [(1, {"path": "/sound"})], path="/sound"),
        probe("z", stuck, path="/dead", timeout=600),
    ]
    with node(store, tmp_path, "a.example.org", probes):
        response = fetch(store, "x", wait=0.5)
        assert (response.status_code, response.json()["error"]) == (503, "notready")
        assert response.headers["Retry-After"] == "1"
        wait_for(lambda: fetch(store, "y").json()["sum"] == 1)
        answer = fetch(store, "z", wait=60).json()
        assert (answer["sum"], answer["partial"]) == (1, True)
        assert answer["nodes"]["a.example.org"]["error"] == "z /dead: no answer yet"
        assert (fetch(store, "x").status_code, calls["x"]) == (503, 1)
        release.set()
        wait_for(lambda: fetch(store, "x").json()["sum"] == 10)
        wait_for(lambda: fetch(store, "z").json()["sum"] == 11)


def test_a_hung_node_delays_no_other_answer(store, tmp_path):
    with (
        AgentProcess(store, tmp_path / "ce1") as sound,
        AgentProcess(store, tmp_path / "ce2", "ce2.example.org") as hung,
        ThreadPoolExecutor() as pool,
    ):
        sound.ready()
        hung.ready().process.send_signal(signal.SIGSTOP)
        patient = pool.submit(fetch, store, "loadavg", wait=60)

        def half_answered(metric, wait):
            answer = fetch(store, metric, wait=wait).json()
            return statuses(answer) == {sound.name: "ok", hung.name: "pending"} and answer

        assert wait_for(lambda: half_answered("memtotal", 0.3))["partial"]
        # Were it waited for again, it would be down by the time of the answer.
        assert wait_for(lambda: half_answered("memtotal", 60), seconds=25)
        with Watcher(store, where="metric = step") as watcher:
            sound.write("step", 1)
            watcher.sees(1)
        hung.process.send_signal(signal.SIGCONT)
        assert statuses(patient.result().json())[sound.name] == "ok"
        wait_for(lambda: not fetch(store, "memtotal").json()["partial"])


def test_a_reload_keeps_the_nodes_connected(store, tmp_path, live_file, caplog):
    calls = Counter()
    live_file.write_text('[refresh]\nw = "static"')
    with node(store, tmp_path, "a.example.org", [probe("w", lambda: [(1, {})], calls)]):
        wait_for(lambda: fetch(store, "w", wait=60).status_code == 200)
        live_file.write_text("[refresh")
        wait_for(lambda: "stay in force" in caplog.text)
        assert (fetch(store, "w").json()["sum"], calls["w"]) == (1, 1)
        assert fetch(store, "x").status_code == 404
        live_file.write_text('[refresh]\nw = "1h"')
        wait_for(lambda: fetch(store, "w", wait=60) and calls["w"] == 2, "an empty cache")


def test_the_client_and_the_command(store, tmp_path):
    with client_of(store) as client:
        with pytest.raises(TryLaterError, match="perforator agent"):
            client.fetch("loadavg")
        with pytest.raises(PerflogError, match=r"404.*there are .*loadavg"):
            client.fetch("lodavg")
    command = ("perfstore", "fetch", *store.client_options())
    run(*command, "loadavg", status=75)
    with AgentProcess(store, tmp_path / "ce1") as agent:
        agent.ready()
        command += ("--wait", 60)
        answer = json.loads(run(*command, "memtotal", "--format", "json").stdout)
        assert (answer["sum"], answer["unit"]) == (psutil.virtual_memory().total, "B")
        text = run(*command, "opsys", "loadavg", "--format", "csv").stdout
        opsys, *loads = csv.DictReader(text.splitlines())
        assert json.loads(opsys["params"])["kernel"] == os.uname().release
        assert len(loads) == 3
        heading, row = run(*command, "memtotal").stdout.splitlines()
        assert heading.split() == ["HOST", "METRIC", "STATUS", "AGE", "VALUE", "DETAILS"]
        assert row.split()[:3] == [agent.name, "memtotal", "ok"] and row.endswith("iB")
