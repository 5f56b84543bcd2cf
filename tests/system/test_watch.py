"""Watches, from a line in a node's file to the callback, with real agents over mutual TLS."""

import gzip
import itertools
import json
import signal
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest

from tests.support.commands import SAMPLES, argv, run, wait_for
from tests.support.live import AgentProcess, Relay, Watcher, figure
from tests.support.serving import StoreThread
from tests.support.store import StoreProcess


@pytest.fixture
def store(tmp_path, authority):
    with StoreThread(tmp_path / "store", authority) as running:
        yield running


@pytest.fixture
def agent(store, tmp_path):
    with AgentProcess(store, tmp_path / "ce1") as process:
        yield process.ready()


def rows(store, where, count):
    """A watcher gets a record before the index has it, so wait for `count` of them."""
    wait_for(lambda: len(store.query("records", where=where)) >= count, "the index")
    return store.query("records", where=where)


def holds(store, where, values):
    return sorted(row["value"] for row in rows(store, where, len(values))) == values


def test_two_watchers_see_only_their_own_and_nothing_else_leaves_early(store, agent, tmp_path):
    with (
        AgentProcess(store, tmp_path / "ce2", "ce2.example.org") as other,
        Watcher(store, where="metric = submit and value > 1s") as slow,
        Watcher(store, where="metric = scan and host = ce2.example.org") as scans,
    ):
        other.ready()
        agent.write("scan", 10, system="arex")
        agent.write("submit", 0.5, system="infosys")
        agent.write("submit", 0.25)
        agent.write("submit", 2)
        other.write("scan", 20, system="arex")
        slow.sees(2)
        scans.sees(20)
        # A second round, by which anything that was wrongly sent in the first has arrived.
        agent.write("submit", 3)
        other.write("scan", 30, system="arex")
        slow.sees(3)
        scans.sees(30)
    assert (slow.values, scans.values) == ([2, 3], [20, 30])
    assert holds(store, "system != sysinfo", [0.25, 2, 3, 20, 30])
    assert (agent.perfdata / "arex.perflog").exists()
    assert (agent.perfdata / "infosys.perflog").exists()


def test_a_node_stops_sending_early_when_the_watcher_goes(store, agent):
    with Watcher(store, where="metric = first") as first:
        agent.write("first", 1)
        first.sees(1)
    wait_for(lambda: figure(store, "perfstore_watchers") == 0)
    with Watcher(store, where="metric = second") as second:
        agent.write("second", 2, system="arex")
        second.sees(2)
        agent.write("first", 3)
        agent.write("second", 4, system="arex")
        second.sees(4)
    assert holds(store, "metric = first", [1])


def test_since_joins_stored_unpublished_and_new_records(store, agent):
    agent.write("step", 1)
    run("perforator", "--config", agent.arcconf)
    agent.write("step", 2, system="data")
    live = agent.perfdata / "data.perflog"
    live.with_name("data.perflog.1.gz").write_bytes(gzip.compress(live.read_bytes()))
    live.unlink()
    agent.write("step", 3)
    with Watcher(store, where="metric = step", since="10m", metrics=["loadavg"]) as watcher:
        agent.write("step", 4)
        watcher.until(lambda: len(watcher.values) >= 4)
        watcher.until(lambda: any(sample.sum is not None for sample in watcher.samples))
    assert (watcher.values[0], sorted(watcher.values)) == (1, [1, 2, 3, 4])


def test_arcs_own_lines_match_on_the_host_that_the_store_gives_them(store, agent):
    where = "host = ce1.example.org and system = arex"
    with Watcher(store, where=where) as watcher:
        lines = (SAMPLES / "arc6-slurm" / "arex.perflog").read_bytes()
        agent.append(lines, "arex")
        watcher.until(lambda: len(watcher.records) == lines.count(b"\n"))
    seen = sorted(json.dumps(record.as_dict(), sort_keys=True) for record in watcher.records)
    assert seen == sorted(json.dumps(row, sort_keys=True) for row in rows(store, where, len(seen)))


def test_a_slow_writers_line_in_a_rotated_file_is_sent_at_once(store, agent):
    with Watcher(store, where="metric = step") as watcher:
        agent.write("other", 0)
        with (agent.perfdata / "backends.perflog").open("r+b") as held:
            line = held.read()
            agent.write("step", 1)
            watcher.sees(1)
            held.seek(0, 2)
            held.write(line.replace(b"other", b"step"))
        watcher.sees(0)


def test_a_busy_file_is_rotated_at_most_once_a_second(store, agent):
    started = time.monotonic()
    with Watcher(store, where="metric = step") as watcher:
        for number in range(250):
            agent.write("step", number)
            time.sleep(0.01)
        watcher.until(lambda: len(watcher.values) == 250)
    rotations = len(list((agent.perfdata / "spool").glob("backends-*")))
    assert 1 <= rotations <= time.monotonic() - started + 1


def survives_every_interruption(store, directory):
    """Shared with the tests of the other engine."""
    with ExitStack() as stack:
        relay = stack.enter_context(Relay(store))
        agent = stack.enter_context(AgentProcess(store, directory, perflog_url=relay.url)).ready()
        watcher = stack.enter_context(Watcher(store, url=relay.url, where="metric = step"))
        written, enough = [], threading.Event()

        def write():
            for number in itertools.count():
                agent.write("step", number)
                written.append(number)
                if enough.wait(0.005):
                    return

        def rotate_as_logrotate():
            def renamed():
                live = agent.perfdata / "backends.perflog"
                try:
                    return live.rename(agent.perfdata / "backends.perflog.1")
                except FileNotFoundError:
                    return None

            wait_for(renamed)

        writer = threading.Thread(target=write)
        writer.start()
        stack.callback(enough.set)
        for interrupt in (
            relay.cut,
            lambda: (store.stop(), store.start()),
            lambda: (store.kill(), store.start()),
            lambda: (agent.stop(), agent.start()),
            lambda: (agent.stop(signal.SIGKILL), agent.start()),
            rotate_as_logrotate,
            lambda: run("perforator", "--config", agent.arcconf),
            enough.set,
        ):
            watcher.sees(len(written))
            interrupt()
        writer.join()
        watcher.until(lambda: set(watcher.values) >= set(written), "every record")
        agent.write("step", len(written))
        written.append(len(written))
        watcher.sees(written[-1])
    assert sorted(watcher.values) == written
    assert holds(store, "metric = step", written)
    assert "disconnected" in watcher.notices and "missed" not in watcher.notices


def test_interruptions_give_no_gap_and_no_duplicate(tmp_path, authority):
    with StoreProcess(tmp_path / "store", authority) as store:
        survives_every_interruption(store, tmp_path / "ce1")


def watch_command(store, *options):
    command = argv("perfstore", "watch", *store.client_options(), *options)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_command_prints_records_and_samples_as_they_come(store, agent):
    agent.write("step", 1.5, note="\x1b[2J")
    options = ("--where", "metric = step", "--since", "10m", "--metric", "memtotal")
    with watch_command(store, *options) as process:
        lines = []
        while not {"step", "memtotal"} <= set(" ".join(lines).split()):
            lines.append(process.stdout.readline())
            assert lines[-1], process.stderr.read()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert lines[0].startswith("TIME")
    assert r"1.5 s  note=\x1b[2J" in "".join(lines)


def test_the_command_shows_a_rate_that_falls_to_zero(store, agent):
    options = ("--where", "metric = step", "--rate", "--interval", "500ms", "--format", "json")
    with watch_command(store, *options) as process:
        wait_for(lambda: figure(store, "perfstore_watchers") == 1)
        agent.write("other", 0)
        line = (agent.perfdata / "backends.perflog").read_bytes()
        agent.append(line.replace(b"other", b"step") * 10, "backends")
        busy, quiet = (json.loads(process.stdout.readline()) for _ in range(2))
        process.send_signal(signal.SIGINT)
    assert (busy["params"]["of"], busy["params"]["records"]) == ("step", "10")
    assert 0 < busy["value"] <= 20 and quiet["value"] == 0
