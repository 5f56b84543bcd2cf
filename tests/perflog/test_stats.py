import os
import socket
import subprocess
import sys
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflog
from perflog.stats import _wire
from tests.perflog.written import facts, lost, program, records
from tests.support.commands import ROOT, run

PREFIX = f"{os.uname().nodename.replace('.', '_')}.app"

#: Ends with 6 * 200 requests, as many timings, and gauges of 4 and -3.
BUSY = """
    import multiprocessing
    stats = perflog.stats.get("app", prefix="t", period=float(sys.argv[1]))
    def let_the_server_catch_up():  # Its buffer is small, and the kernel drops what overflows.
        port = int(os.environ.get("PERFLOG_STATSD", ":0").partition(":")[2])
        while any(
            row[1].endswith(f":{port:04X}") and not row[4].endswith(":00000000")
            for row in map(str.split, Path("/proc/net/udp").read_text().splitlines())
        ):
            time.sleep(0.005)
    def work():
        for number in range(200):
            stats.count("requests"); stats.timing("match", 0.004)
            if number % 10 == 0: let_the_server_catch_up()
    def move():
        work()
        for _ in range(100): stats.inc("jobs"); stats.dec("jobs"); let_the_server_catch_up()
        stats.inc("jobs")
    stats.gauge("balance", 5); stats.flush(); stats.gauge("balance", -3)
    threads = [threading.Thread(target=move) for _ in range(4)]
    for thread in threads: thread.start()
    if os.fork() == 0:
        work(); sys.exit()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    for worker in (*threads, child): worker.join()
    os.wait()
"""


class Listener:
    """Reads the wire as a statsd server does."""

    def __init__(self, family=socket.AF_INET, host="127.0.0.1"):
        self.socket = socket.socket(family, socket.SOCK_DGRAM)
        self.socket.bind((host, 0))
        self.socket.setblocking(False)
        self.port = self.socket.getsockname()[1]
        self.datagrams = []

    def lines(self):
        try:
            while True:
                self.datagrams.append(self.socket.recv(65536).decode())
        except BlockingIOError:
            return "\n".join(self.datagrams).split()


@pytest.fixture
def statsd(monkeypatch):
    listener = Listener()
    monkeypatch.setenv("PERFLOG_STATSD", f"127.0.0.1:{listener.port}")
    with listener.socket:
        yield listener


def script(source, *args, period=3600, **options):
    start = f"stats = perflog.stats.get('app', prefix='', period={period})"
    return program(f"{' ' * 8}{start}\n{' ' * 8}{source.strip()}", *args, **options)


def test_a_period_sums_counts_keeps_the_last_level_and_every_timing(statsd, perf):
    program("""
        stats = perflog.stats.get("app", period=3600)
        stats.count("requests"); stats.count("requests", 2.5)
        stats.gauge("depth", 7); stats.gauge("depth", 12)
        stats.timing("match", 0.004); stats.timing("match", 0.0000015)
    """)
    expected = ["requests:3.5|c", "depth:12|g", "match:4|ms", "match:0.0015|ms"]
    assert statsd.lines() == [f"{PREFIX}.{line}" for line in expected]
    assert len(statsd.datagrams) == 1
    assert facts(records(perf)) == [
        ("match", {"type": "timing"}, 0.004, "s"),
        ("match", {"type": "timing"}, 0.0000015, "s"),
        ("requests", {"type": "count"}, 3.5, "count"),
        ("depth", {"type": "gauge"}, 12, "count"),
    ]


def test_period_0_sends_at_once_and_a_negative_level_in_one_datagram(statsd, perf):
    script("stats.count('c'); stats.count('c'); stats.dec('g', 3); os._exit(0)", period=0)
    statsd.lines()
    assert statsd.datagrams == ["c:1|c", "c:1|c", "g:0|g\ng:-3|g"]
    assert [record.value for record in records(perf)] == [1, 1, -3]


def test_a_period_ends_by_itself_and_a_changed_period_counts_at_once(perf):
    source = """
        stats.count("c", 1)
        perflog.stats.get("app", period=0.05).count("c", 2)
        while " 2 count" not in Path(sys.argv[1]).read_text(): time.sleep(0.01)
        os._exit(0)
    """
    script(source, perf / "app.perflog")
    assert [record.value for record in records(perf)] == [1, 2]


def test_a_gauge_is_never_forgotten_and_is_sent_again(statsd):
    script("""
        stats.inc("jobs")
        for _ in range(4): stats.flush()
        stats.inc("jobs"); stats.flush()
        now = time.monotonic
        perflog.stats._handle.monotonic = lambda: now() + 60
        stats.flush(); stats.flush()
    """)
    assert statsd.lines() == ["jobs:1|g", "jobs:2|g", "jobs:2|g"]


def test_levels_are_right_when_a_sink_comes_later(statsd):
    script("""
        address = os.environ.pop("PERFLOG_STATSD")
        stats.inc("jobs", 2); stats.count("early")
        os.environ["PERFLOG_STATSD"] = address
        perflog.stats.get("app").dec("jobs")
    """)
    assert statsd.lines() == ["jobs:1|g"]


def test_one_name_gives_one_handle_with_settings_of_its_own(statsd):
    script("""
        assert perflog.stats.get("app") is stats
        perflog.stats.get("other", prefix="o p", period=0).count("c")
        with stats.timer("t"): stats.count("c")
    """)
    assert statsd.lines()[:2] == ["o_p.c:1|c", "c:1|c"]
    assert statsd.lines()[2].endswith("|ms")


@pytest.mark.parametrize(
    "arguments",
    [{"system": "A b"}, {"period": -1}, {"period": float("nan")}, {"period": "1"}, {"prefix": 5}],
)
def test_get_refuses_a_bad_argument(arguments):
    with pytest.raises(ValueError, match="cannot"):
        perflog.stats.get(**{"system": "app", **arguments})


def test_with_no_sink_there_is_no_socket_thread_or_file(tmp_path):
    source = """
        events = []
        sys.addaudithook(lambda event, _: events.append(event))
        stats.count("c"); stats.inc("g"); stats.gauge("g", None); stats.timing("t", 1)
        stats.flush()
        assert threading.active_count() == 1 and not [e for e in events if e.startswith("socket")]
    """
    script(source, period=1, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_bad_values_are_dropped_and_counted_and_spoil_no_others(statsd, perf):
    script("""
        for value in (1, float("nan"), "2", None, 10**400, float("inf"), 3): stats.count("c", value)
        stats.inc("g"); stats.inc("g", float("inf")); stats.gauge("g", "x")
        stats.timing("t", -1); stats.timing("t", float("nan"))
        stats.count(""); stats.count(None); stats.count([])
    """)
    assert statsd.lines() == ["c:4|c", "g:1|g", "recordslost:12|c"]
    assert lost(records(perf)) == {"invalid": 12}


def test_a_name_cannot_forge_a_line_and_its_spellings_share_a_gauge(statsd):
    script(r"stats.inc('a:1|c\nb é'); stats.inc('a_1_c_b__')")
    assert statsd.lines() == ["a_1_c_b__:2|g"]


@given(st.text(min_size=1), st.text("ab", min_size=1, max_size=300))
def test_names_fit_servers_and_long_ones_stay_distinct(text, tail):
    one, other = (_wire.wire_name("p" * 100, text + tail + end) for end in "12")
    assert one != other
    assert len(one) <= 120
    assert one.isascii() and one.replace("_", "").replace(".", "").replace("-", "").isalnum()


@given(st.lists(st.integers(1, 300).map("x".__mul__)))
def test_datagrams_are_small_and_split_no_message(messages):
    packed = list(_wire.datagrams(messages))
    assert all(0 < len(datagram) <= 1432 for datagram in packed)
    assert b"\n".join(packed).decode().split() == messages


def test_names_and_memory_are_bounded(perf):
    script("""
        import tracemalloc
        for number in range(10_005): stats.count(f"n{number}")
        tracemalloc.start()
        for _ in range(200_000): stats.count("n0")
        assert tracemalloc.get_traced_memory()[1] < 200_000
        tracemalloc.stop()
    """)
    found = records(perf)
    assert lost(found) == {"toomanynames": 5}
    counts = [record.value for record in found if record.metric != "recordslost"]
    assert (len(counts), counts[0]) == (10_000, 200_001)


@pytest.mark.parametrize("period", [0, 1])
def test_threads_and_forked_children_lose_and_double_nothing(perf, period):
    program(BUSY, period)
    found = defaultdict(list)
    for record in records(perf):
        found[record.metric].append(record.value)
    assert (sum(found["requests"]), len(found["match"])) == (1200, 1200)
    assert (found["jobs"][-1], found["balance"]) == (4, [5, -3])


def test_a_signal_handler_may_count_move_and_flush(perf):
    handled = script("""
        handled = []
        def handler(*_):
            stats.inc("g"); stats.count("c"); stats.flush(); handled.append(1)
            if len(handled) < 200: signal.setitimer(signal.ITIMER_REAL, 0.0003)
        signal.signal(signal.SIGALRM, handler)
        handler()
        total = 200
        while len(handled) < 200:
            stats.inc("g"); stats.count("c"); total += 1
        print(total)
    """)
    found = records(perf)
    assert sum(record.value for record in found if record.metric == "c") == int(handled)
    assert [record.value for record in found if record.metric == "g"][-1] == int(handled)


@pytest.mark.parametrize(
    "address", ["nonsense", ":1", "127.0.0.1:0", "::1:8125", "[x]:1", "a:99999"]
)
def test_a_bad_address_warns_once_and_spares_the_other_sink(perf, address):
    source = """
        import logging
        logging.basicConfig(stream=sys.stdout)
        stats.count("c"); stats.count("c")
    """
    [warning] = script(source, period=0, env={"PERFLOG_STATSD": address}).splitlines()
    assert f"PERFLOG_STATSD={address}" in warning
    assert len(records(perf)) == 2


def test_a_server_that_has_gone_breaks_nothing(statsd):
    statsd.socket.close()
    script("for _ in range(1000): stats.count('c')", period=0)


def test_an_ipv6_address_is_taken_in_brackets():
    source = """
        import socket
        socket.socket.__init__ = lambda self, family, kind: print(int(family)) or os.close(-1)
        stats.count("c")
    """
    assert int(script(source, env={"PERFLOG_STATSD": "[::1]:8125"})) == socket.AF_INET6


def test_a_slow_name_server_holds_up_no_call_and_loses_nothing(statsd):
    source = """
        import socket
        real, answer = socket.getaddrinfo, threading.Event()
        def slow(host, port, *, flags, **options):
            if not flags:
                answer.wait()
                host = "127.0.0.1"
            return real(host, port, flags=socket.AI_NUMERICHOST, **options)
        socket.getaddrinfo = slow
        perflog.stats._server._LAST_WAIT = 60
        for level in range(3): stats.gauge("g", level)
        answer.set()
    """
    script(source, period=0, env={"PERFLOG_STATSD": f"statsd.invalid:{statsd.port}"})
    assert statsd.lines() == ["g:0|g", "g:1|g", "g:2|g"]


def test_the_example_plugin_gives_right_job_counts(statsd):
    subprocess.run([sys.executable, ROOT / "examples" / "job_state_plugin.py"], check=True)
    levels = dict(line.rpartition(".")[2].split(":") for line in statsd.lines())
    assert levels == {"sched": "3|g", "run": "3|g", "done": "2|g"}


@pytest.mark.parametrize(
    ("arguments", "lines", "record"),
    [
        ("count", ["1|c"], ("count", 1, "count")),
        ("gauge -3", ["0|g", "-3|g"], ("gauge", -3, "count")),
        ("inc", ["+1|g"], ("delta", 1, "count")),
        ("dec 2", ["-2|g"], ("delta", -2, "count")),
        ("timing 4ms", ["4|ms"], ("timing", 0.004, "s")),
    ],
)
def test_the_command_sends_to_both_sinks(statsd, perf, arguments, lines, record):
    kind, *value = arguments.split()
    assert run("perflog", "stat", kind, "app", "a b", *value).stderr == ""
    assert statsd.lines() == [f"{PREFIX}.a_b:{line}" for line in lines]
    assert facts(records(perf)) == [("a_b", {"type": record[0]}, *record[1:])]


@pytest.mark.parametrize("arguments", ["gauge app n", "timing app n 5kB", "count app n inf"])
def test_the_command_refuses_a_bad_value(statsd, arguments):
    assert len(run("perflog", "stat", *arguments.split(), status=2).stderr.splitlines()) == 1
    assert statsd.lines() == []
