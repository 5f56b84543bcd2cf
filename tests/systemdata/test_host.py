"""The probes that read the kernel, against the real one and against a /proc of our own."""

import os
import shutil
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from perflog.internal.config.load import Config
from systemdata import counters
from systemdata.probes import (
    arcversion,
    cpu,
    cpuinfo,
    disk,
    heartbeat,
    load,
    memory,
    network,
    opsys,
    pressure,
)
from systemdata.sampler import Sampler
from tests.systemdata.sampling import configure, measure, script, values


@pytest.fixture
def proc(tmp_path, monkeypatch):
    (tmp_path / "proc/net").mkdir(parents=True)
    for name in ("stat", "meminfo", "cpuinfo"):
        shutil.copyfile(f"/proc/{name}", tmp_path / "proc" / name)
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path / "proc"))
    return tmp_path / "proc"


@pytest.fixture
def clock(monkeypatch):
    """Stands still but for `sleep`, which calls `meanwhile`."""

    def sleep(seconds):
        clock.now += seconds
        if seconds:
            clock.meanwhile()

    clock = SimpleNamespace(now=1000.0, meanwhile=lambda: None)
    monkeypatch.setattr(counters, "uptime", lambda: clock.now)
    monkeypatch.setattr(counters, "time", SimpleNamespace(sleep=sleep))
    return clock


def test_the_very_first_cpu_sample_is_a_real_one():
    shares = values(measure(Config(), cpu.PROBE), "cpuusage", "mode")
    assert sum(shares.values()) == pytest.approx(1, abs=0.001)
    assert "iowait" in shares


def test_cpu_shares_cover_the_time_since_the_previous_sample(proc, clock):
    def set_ticks(user, idle, iowait):
        (proc / "stat").write_text(f"cpu {user} 0 0 {idle} {iowait} 0 0 0 {user} 0\n")

    def shares():
        found = values(sampler.sample()[0], "cpuusage", "mode")
        return found["user"], found["idle"], found["iowait"]

    sampler = Sampler(Config(), [cpu.PROBE])
    set_ticks(9000, 1000, 500)
    clock.meanwhile = lambda: set_ticks(9010, 1040, 500)
    assert shares() == (0.2, 0.8, 0)

    clock.now += 300
    set_ticks(9510, 1290, 750)
    assert shares() == (0.5, 0.25, 0.25)

    clock.now += 7 * 86400
    set_ticks(10**6, 10**6, 900)
    clock.meanwhile = lambda: set_ticks(10**6 + 50, 10**6, 899)
    assert shares() == (1, 0, 0)


@pytest.mark.parametrize(
    "odd",
    [
        "cpu 2000 0 0 9000 0 0 0 1800000000000\n",
        "cpu 900000000 0 0 9000 0 0 0 100\n",
        "cpu 2000 0 0 4500 0 0 0 100\n",
        "cpu 2000 0 0 9900 0 0 0 0\n",
        "cpu 2000 0 0 9001 0 0 0 100\n" + "cpu0 0 0 0 0 0 0 0 0 0 0\n" * 4096,
    ],
    ids=["steal leaps", "user leaps", "idle falls", "steal falls", "CPUs are added"],
)
def test_cpu_counters_that_cannot_be_true_give_way_to_a_fresh_reading(proc, clock, odd):
    def set_stat(text, user=0, idle=0):
        first, _, rest = text.partition("\n")
        ticks = [int(word) for word in first.split()[1:]] + [0, 0]
        ticks[0], ticks[3] = ticks[0] + user, ticks[3] + idle
        (proc / "stat").write_text(f"cpu {' '.join(map(str, ticks))}\n{rest}")

    sampler, usual = Sampler(Config(), [cpu.PROBE]), "cpu 1000 0 0 9000 0 0 0 100"
    set_stat(usual)
    clock.meanwhile = lambda: set_stat(usual, idle=1)
    assert sampler.sample()[0].status == "ok"
    clock.now += 300
    set_stat(odd)
    clock.meanwhile = lambda: set_stat(odd, user=10, idle=30)
    shares = values(sampler.sample()[0], "cpuusage", "mode")
    assert {mode: share for mode, share in shares.items() if share} == {"user": 0.25, "idle": 0.75}


def test_an_impossible_load_is_no_value(monkeypatch):
    monkeypatch.setattr(psutil, "getloadavg", lambda: (4294967295.0,) * 3)
    result = measure(Config(), load.PROBE)
    assert (result.status, result.values) == ("failed", ())


@pytest.mark.parametrize(
    ("changes", "missing"),
    [
        ({"ShadowCallStack": 12345678, "Odd field": "\xff"}, set()),
        ({"MemAvailable": None}, {"memavailable"}),
        ({"MemAvailable": 9000, "MemFree": 2**64 - 5}, {"memavailable", "memfree"}),
        ({"SwapFree": 60}, {"swapused"}),
        ({"SwapTotal": None, "SwapFree": None}, {"swapused"}),
    ],
)
def test_an_odd_meminfo_costs_only_the_values_that_it_spoils(proc, changes, missing):
    sizes = {"MemTotal": 8000, "MemFree": 1000, "MemAvailable": 3000, "SwapTotal": 50}
    sizes |= {"SwapFree": 20, **changes}
    lines = (f"{name}:{size} kB\n" for name, size in sizes.items() if size is not None)
    (proc / "meminfo").write_text("".join(lines), encoding="latin-1")
    found = {value.metric: value.value / 1024 for value in measure(Config(), memory.PROBE).values}
    right = {"memtotal": 8000, "memavailable": 3000, "memfree": 1000, "swapused": 30}
    assert found == {metric: size for metric, size in right.items() if metric not in missing}


@pytest.mark.parametrize("free", [2000, 2**64 - 1, -1])
def test_a_file_system_with_more_free_than_it_has_gives_no_size(tmp_path, monkeypatch, free):
    usage = os.statvfs_result((4096, 4096, 1000, free, free, 1000, free, free, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: usage)
    config = configure(tmp_path)
    result = measure(config, *disk.probes(config))
    assert [value.metric for value in result.values] == ["fslatency", "filesystem"]


def test_traffic_and_link_speed(proc, clock, monkeypatch):
    def set_bytes(**interfaces):
        rows = [
            f"{name}: {n} 0 0 0 0 0 0 0 {2 * n} 0 0 0 0 0 0 0" for name, n in interfaces.items()
        ]
        (proc / "net/dev").write_text("\n".join(["head", "head", *rows, ""]))

    speeds = {"lo": 0, "eth0": 10_000, "eth1": 0, "eth2": 65535, "eth3": 0, "br-ex": 1000}
    speeds |= dict.fromkeys(["veth12ab", "br-0123456789ab", "docker0", "tap1a2b3c4d-5e"], 10_000)
    speeds |= dict.fromkeys(["virbr0", "lxdbr0", "flannel.1", "cilium_host"], 10_000)
    links = {name: SimpleNamespace(isup=True, speed=speed) for name, speed in speeds.items()}
    links["down0"] = SimpleNamespace(isup=False, speed=100)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: links)
    sampler = Sampler(Config(), [network.PROBE])
    set_bytes(lo=0, eth0=1000, eth1=5000, eth3=0, veth12ab=0, down0=0)
    sampler.sample()
    clock.now += 100
    # eth1's driver was reloaded, eth2 is new, and eth3's counter leaps: their rates are unknown.
    set_bytes(lo=900, eth0=3000, eth1=10, eth2=7000, eth3=2**62, veth12ab=900, down0=0)
    (outcome,) = sampler.sample()
    by = ("interface", "direction")
    assert values(outcome, "netthroughput", *by) == {("eth0", "in"): 20, ("eth0", "out"): 40}
    assert values(outcome, "netbandwidth", "interface") == {"eth0": 1.25e9, "br-ex": 1.25e8}


@pytest.mark.parametrize(
    ("cgroup", "files", "limit"),
    [
        ("0::/", {}, None),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "4096000"}, 4096000),
        ("4:memory:/docker/1\n0::/", {"memory/memory.limit_in_bytes": "2048000"}, 2048000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_memory_is_the_hosts_and_a_limit_stands_apart(
    proc, tmp_path, monkeypatch, cgroup, files, limit
):
    sizes = {"MemTotal": 8000, "MemFree": 1000, "MemAvailable": 3000, "SwapTotal": 50}
    sizes |= dict.fromkeys(["SwapFree", "Buffers", "Cached", "Shmem", "Active", "Inactive"], 20)
    (proc / "meminfo").write_text("".join(f"{name}: {n} kB\n" for name, n in sizes.items()))
    for name, text in {"proc/1/cgroup": cgroup, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    found = {value.metric: value.value for value in measure(Config(), memory.PROBE).values}
    assert found.pop("memlimit", None) == limit
    kibibytes = {"memtotal": 8000, "memavailable": 3000, "memfree": 1000, "swapused": 30}
    assert found == {name: size * 1024 for name, size in kibibytes.items()}


def test_each_directory_is_a_probe_and_a_missing_one_gives_no_value(tmp_path):
    arc = f"[arex]\ncontroldir = {tmp_path}\nsessiondir = {tmp_path} drain\nsessiondir = *\n"
    config = configure(tmp_path, f"{arc}[arex/cache]\ncachedir = /proc")
    shared, proc, missing = Sampler(config, disk.probes(config)).sample()
    usage = shutil.disk_usage(tmp_path)
    free = pytest.approx(usage.free, abs=usage.total / 20)
    assert values(shared, "diskfree", "role") == {"control": free, "session": free}
    assert values(shared, "diskused", "path")[str(tmp_path)] == pytest.approx(
        usage.used, abs=usage.total / 20
    )
    # /proc has no size, which is not the same as having no room.
    assert [value.metric for value in proc.values] == ["fslatency", "filesystem", "cachelimit"]
    assert values(proc, "filesystem", "type") == {"proc": 1}
    assert 0 < values(shared, "fslatency", "role")["control"] < shared.seconds
    assert (missing.status, missing.path, missing.values) == ("nodata", str(config.directory), ())


def test_a_hung_file_system_gives_the_time_waited_as_its_latency(tmp_path, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(os, "statvfs", lambda path: release.wait())
    config = configure(tmp_path)
    sampler = Sampler(config, [replace(probe, timeout=0.1) for probe in disk.probes(config)])
    results = sampler.sample() + sampler.sample()
    release.set()
    for result in results:
        ((metric, seconds, _, params, *_),) = result.values
        assert (result.status, metric, params["role"]) == ("timeout", "fslatency", "perflog")
        assert seconds >= 0.1


@pytest.mark.parametrize(
    ("age", "status", "expected"),
    [(70, "ok", [70]), (-30, "ok", [0]), (-3600, "failed", []), (None, "nodata", [])],
)
def test_the_heartbeats_age(tmp_path, age, status, expected):
    if age is not None:
        (tmp_path / "gm-heartbeat").touch()
        os.utime(tmp_path / "gm-heartbeat", (0, time.time() - age))
    result = measure(Config(controldir=tmp_path), heartbeat.PROBE)
    assert result.status == status
    assert [value.value for value in result.values] == pytest.approx(expected, rel=0.3)


def test_pressure_covers_the_time_since_the_previous_sample(proc, clock):
    def set_stalls(**seconds):
        for resource, stalled in seconds.items():
            line = "avg10=9.00 avg60=9.00 avg300=9.00 total="
            text = f"some {line}{stalled * 10**6}\nfull {line}7\n"
            (proc / "pressure" / resource).write_text(text)

    sampler = Sampler(Config(), [pressure.PROBE])
    assert sampler.sample()[0].status == "nodata"
    (proc / "pressure").mkdir()
    set_stalls(cpu=50, io=50, memory=50)
    sampler.sample()
    clock.now += 100
    set_stalls(cpu=75, io=50, memory=151)
    assert values(sampler.sample()[0], "pressure", "resource") == {
        "cpu": 0.25,
        "io": 0,
        "memory": 1,
    }
    clock.now += 100
    set_stalls(cpu=76, io=10, memory=4000)  # One counter falls, and one leaps.
    assert values(sampler.sample()[0], "pressure", "resource") == {"cpu": 0.01}


def test_the_facts_of_this_host():
    assert list(values(measure(Config(), load.PROBE), "loadavg", "period")) == ["1m", "5m", "15m"]
    assert values(measure(Config(), opsys.PROBE), "opsys", "kernel") == {os.uname().release: 1}
    assert values(measure(Config(), cpuinfo.PROBE), "cpuinfo", "cpus") == {str(os.cpu_count()): 1}


def test_arcs_version_comes_from_arched(tmp_path, monkeypatch):
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))
    assert measure(Config(), arcversion.PROBE).status == "nodata"
    script(tmp_path / "sbin/arched", "echo no idea")
    assert measure(Config(), arcversion.PROBE).status == "failed"
    script(tmp_path / "sbin/arched", "echo arched version 7.0.0~rc3")
    assert values(measure(Config(), arcversion.PROBE), "arcversion", "version") == {"7.0.0~rc3": 1}
