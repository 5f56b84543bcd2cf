"""Each test gives its processes another of ARC's names, as the tests may run side by side."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.config.load import Config
from systemdata.probe import Context
from systemdata.probes import processes
from systemdata.probes.processes import _cpu_seconds, _Process
from tests.support.commands import wait_for
from tests.systemdata.sampling import measure, script, values

BURN = "import time\nwhile time.process_time() < {}: pass"


@pytest.fixture
def start():
    started = []

    def start(*command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


class Meter:
    """The CPU seconds that the probe gives one program between two calls."""

    def __init__(self, program):
        self.program = program
        self.context = Context(Config(), float("inf"))
        list(processes.PROBE.measure(self.context))

    def seconds(self):
        before = self.context.state["uptime"]
        found = processes.PROBE.measure(self.context)
        (share,) = (
            value.value
            for value in found
            if (value.metric, value.params["process"]) == ("arccpuusage", self.program)
        )
        return share * (self.context.state["uptime"] - before)


def memory_by_program():
    outcome = measure(Config(), processes.PROBE)
    return {} if outcome.status == "nodata" else values(outcome, "arcmemory", "process")


def test_the_first_run_measures_a_busy_process(tmp_path, start):
    start(script(tmp_path / "cache-clean", "echo; while :; do :; done")).stdout.readline()
    share = values(measure(Config(), processes.PROBE), "arccpuusage", "process")["cache-clean"]
    assert 0 < share < 1.5


def test_a_child_that_lived_between_two_samples_counts(tmp_path, start):
    body = f"echo; read go; {sys.executable} -c '{BURN.format(0.5)}'; echo; read end"
    parent = start(script(tmp_path / "bdii-update", body))
    parent.stdout.readline()
    meter = Meter("bdii-update")
    parent.stdin.write(b"\n")
    parent.stdout.readline()
    assert meter.seconds() == pytest.approx(0.5, abs=0.15)
    assert meter.seconds() == 0


def test_a_child_is_not_counted_again_when_it_is_reaped(tmp_path, start):
    child = f"{BURN.format(0.5)}\nprint(flush=True); input()"
    parent = start(script(tmp_path / "jura-ng", f"{sys.executable} -c '{child}'; echo; read end"))
    parent.stdout.readline()
    meter = Meter("jura-ng")
    parent.stdin.write(b"\n")
    parent.stdout.readline()
    assert meter.seconds() < 0.2


def test_long_names_and_scripts_are_matched_and_mere_mentions_are_not(tmp_path, start):
    start(shutil.copy("/bin/sh", tmp_path / "arc-file-access"), "-c", "echo; read x").stdout.read(1)
    start(script(tmp_path / "submit-pbspro-job", "echo; read x")).stdout.read(1)
    start("/bin/sh", "-e", script(tmp_path / "cancel-condor-job", "echo; read x")).stdout.read(1)
    start(sys.executable, script(tmp_path / "scan-ll-job", "print(flush=1); input()")).stdout.read(
        1
    )
    start("/bin/sh", "-c", "echo; read x # /usr/share/arc/scan-lsf-job").stdout.read(1)
    start("tail", "-f", script(tmp_path / "scan-sge-job", "")).stdout.read(1)
    found = memory_by_program()
    for name in ("arc-file-access", "submit-pbspro-job", "cancel-condor-job", "scan-ll-job"):
        assert found[name] > 100_000
    assert not {"scan-lsf-job", "scan-sge-job"} & found.keys()


def test_a_zombie_is_harmless(tmp_path, start):
    zombie = start(script(tmp_path / "gridftpd", ""))
    wait_for(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_ZOMBIE)
    assert memory_by_program()["gridftpd"] == 0


@pytest.mark.parametrize("error", [OSError(3, "No such process"), psutil.NoSuchProcess(1)])
@pytest.mark.parametrize("call", ["name", "memory_info"])
def test_a_process_that_vanishes_costs_only_itself(tmp_path, start, monkeypatch, error, call):
    gone, _ = (
        start(script(tmp_path / name, "read x")) for name in ("scan-pbs-job", "scan-boinc-job")
    )
    original = getattr(psutil.Process, call)

    def vanish(process):
        if process.pid == gone.pid:
            raise error
        return original(process)

    vanish.__dict__.update(original.__dict__)
    monkeypatch.setattr(psutil.Process, call, vanish)
    found = memory_by_program()
    assert ("scan-pbs-job" in found, "scan-boinc-job" in found) == (False, True)


def test_a_reused_pid_starts_from_nothing():
    before = {"7 10.0": _Process("arched", None, 10.0, 900.0, 0)}
    after = {"7 150.0": _Process("arched", None, 150.0, 2.0, 0)}
    assert _cpu_seconds(before, after, since=100) == {"7 150.0": 2.0}


@given(
    st.lists(st.tuples(st.sampled_from(["fork", "work", "reap"]), st.integers(0, 99))), st.data()
)
def test_whatever_a_family_of_processes_does_its_work_is_counted_once(events, data):
    family, work, before = {"root": _Process("arched", None, 0, 0, 0)}, 0, None
    sampled_at = data.draw(st.integers(0, len(events)))
    for now, (event, choice) in enumerate([*events, ("rest", 0)]):
        if now == sampled_at:
            before, work = dict(family), 0
        key = list(family)[choice % len(family)]
        process = family[key]
        if event == "fork":
            family[str(now)] = _Process("arched", key, now, 0, 0)
        elif event == "work":
            family[key], work = process._replace(seconds=process.seconds + choice), work + choice
        elif event == "reap" and process.parent and all(p.parent != key for p in family.values()):
            parent = family[process.parent]
            family[process.parent] = parent._replace(seconds=parent.seconds + process.seconds)
            del family[key]
    assert sum(_cpu_seconds(before, family, sampled_at).values()) == work
