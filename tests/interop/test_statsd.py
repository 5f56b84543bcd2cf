"""Real statsd servers end with the figures that were meant."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from tests.perflog.test_stats import BUSY
from tests.perflog.written import program
from tests.support.commands import PEERS, run, wait_for

LONG = "long" * 40
MORE = f"""
    stats.count("{LONG}a", 1); stats.count("{LONG}b", 2)
    stats.gauge("tiny", -0.00001)
"""


def free_port(kind):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield
        finally:
            server.terminate()


@contextmanager
def etsy(home, port):
    admin = free_port(socket.SOCK_STREAM)
    addresses = {"address": "127.0.0.1", "port": port, "mgmt_address": "127.0.0.1"}
    settings = {"mgmt_port": admin, "backends": ["./backends/console"], "flushInterval": 3_600_000}
    (home / "config.js").write_text(json.dumps({**addresses, **settings}))

    def ask(table):
        with socket.create_connection(("127.0.0.1", admin), 30) as connection:
            connection.sendall(f"{table}\n".encode())
            with connection.makefile() as reply:
                return "".join(iter(lambda: reply.readline().replace("END\n", ""), ""))

    def figures():
        found = {}
        with suppress(ConnectionRefusedError):
            for name, number in re.findall(
                r"'(.+?)': ([-+.\de]+)", ask("counters") + ask("gauges")
            ):
                found[name] = float(number)
            for name, listed in re.findall(r"'(.+?)': \[(.*?)\]", ask("timers"), re.S):
                shown, _, more = listed.partition("...")
                assert set(re.findall(r"[.\d]+", shown)) == {"4"}
                found[name] = shown.count("4") + int(more.split()[0] if more else 0)
        return found

    with running("node", PEERS / "node_modules/statsd/stats.js", home / "config.js"):
        yield figures


@contextmanager
def collectd(home, port):
    (home / "collectd.conf").write_text(f"""
        Hostname "host"
        FQDNLookup false
        BaseDir "{home}"
        PIDFile "{home}/pid"
        Interval 0.2
        LoadPlugin statsd
        LoadPlugin csv
        <Plugin statsd>
            Host "127.0.0.1"
            Port "{port}"
            TimerCount true
        </Plugin>
        <Plugin csv>
            DataDir "{home}/csv"
        </Plugin>
    """)

    def figures():
        found = {}
        for file in sorted(home.glob("csv/host/statsd/*-????-??-??")):
            kind, _, name = file.name[: -len("-2026-12-25")].partition("-")
            numbers = [float(row.split(",")[1]) for row in file.read_text().split("\n")[1:-1]]
            if name.endswith("-count"):
                found[name[:-6]] = found.get(name[:-6], 0) + sum(numbers)
            elif numbers and kind in ("derive", "gauge"):
                found[name] = numbers[-1]
        return found

    with running("collectd", "-f", "-C", home / "collectd.conf"):
        yield figures


@pytest.fixture(params=[etsy, collectd])
def figures(request, tmp_path, monkeypatch):
    """The server's counters, gauges and numbers of timings, by name."""
    port = free_port(socket.SOCK_DGRAM)
    monkeypatch.setenv("PERFLOG_STATSD", f"127.0.0.1:{port}")
    with request.param(tmp_path, port) as read, socket.socket(type=socket.SOCK_DGRAM) as probe:
        wait_for(lambda: probe.sendto(b"is.up:1|g", ("127.0.0.1", port)) and "is.up" in read())
        yield read


def eventually(read, expected):
    deadline = time.monotonic() + 60
    while read() != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert read() == expected


@pytest.mark.parametrize("period", [0, 1])
def test_threads_and_forked_children(figures, period):
    program(BUSY + MORE, period)
    expected = {"t.requests": 1200, "t.match": 1200, "t.jobs": 4, "t.balance": -3, "t.tiny": -1e-5}
    eventually(lambda: {name: figures().get(name) for name in expected}, expected)
    eventually(lambda: sorted(n for name, n in figures().items() if "longlong" in name), [1, 2])


def test_the_command_moves_a_gauge_that_it_cannot_see(figures):
    for arguments in (
        "gauge app jobs -1",
        "inc app jobs 5",
        "dec app jobs",
        "timing app match 4ms",
    ):
        run("perflog", "stat", *arguments.split())
    eventually(lambda: sorted(n for name, n in figures().items() if ".app." in name), [1, 3])
