"""Faults of sampling that take root to bring about."""

import sys

import perflog
from tests.support.commands import ROOT, argv, wait_for, write_arcconf


def statuses(path, probe):
    """The latest status for each `path` parameter."""
    timings = (record.params for record in perflog.read(path) if record.metric == "probetiming")
    return {params.get("path"): params["status"] for params in timings if params["probe"] == probe}


def test_a_dead_mount_costs_its_own_values_and_runs_do_not_pile_up(sandbox, tmp_path):
    sandbox.shell("mkdir /run/dead /run/alive")
    mount = ROOT / "tests/interop/rigs/dead_mount.py"
    sandbox.start("mount", sys.executable, mount, "/run/dead")
    sandbox.wait_until("grep -q mounted /var/log/mount.out", "the mount")
    arc = "[arex]\nsessiondir = /run/dead\nsessiondir = /run/alive"
    conf = write_arcconf(tmp_path / "arc.conf", arc, perflogdir=tmp_path / "perfdata")
    log = tmp_path / "perfdata/sysinfo.perflog"

    def stuck_threads():
        return sandbox.shell("ps -eL -o stat= | grep D | wc -l")

    for _ in range(2):
        # This also waits for the end of the output, as cron does.
        sandbox.run(*argv("systemdata", "--config", conf))
        found = statuses(log, "disk")
        assert (found["/run/dead"], found["/run/alive"]) == ("timeout", "ok")
        wait_for(lambda: stuck_threads() == "1\n", "one stuck thread")
    records = list(perflog.read(log))
    assert sum(record.metric == "memtotal" for record in records) == 2
    dead = [record for record in records if record.params.get("path") == "/run/dead"]
    assert [record.metric for record in dead] == ["fslatency", "probetiming"] * 2
    assert all(record.value >= 10 for record in dead)
    said = sandbox.run(*argv("perforator", "status", "--config", conf), status=2).stdout
    assert "The file system of /run/dead has been hung" in said.splitlines()[0]
    assert stuck_threads() == "1\n"

    sandbox.shell("umount --lazy --force --no-canonicalize /run/dead")
    sandbox.run(*argv("systemdata", "--config", conf))
    assert statuses(log, "disk")["/run/dead"] == "ok"


def test_status_files_that_may_not_be_read_give_no_count(sandbox, tmp_path):
    sandbox.write("/var/spool/arc/jobstatus/processing/job.1.status", "INLRMS", 0o600)
    sandbox.write("/etc/arc.conf", "[arex]\n")
    sandbox.shell("chown -R nobody /var/spool/arc/jobstatus; chmod 700 /var/spool/arc/jobstatus/*")
    without_rights = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    printed = tmp_path / "printed"
    printed.write_text(sandbox.run(*without_rights, *argv("systemdata", "--print")).stdout)
    assert statuses(printed, "arcjobs") == statuses(printed, "controldirfiles") == {None: "failed"}
    assert not {"arcjobs", "controldirfiles"} & {record.metric for record in perflog.read(printed)}


def test_a_pid_that_is_used_again_does_not_inherit_its_past(sandbox, tmp_path):
    def start_arched(busy_seconds):
        burn = f"import time\nwhile time.process_time() < {busy_seconds}: pass"
        body = f"{sys.executable} -c '{burn}'; echo $$ > /run/pid; sleep 900 & wait"
        sandbox.write("/run/arched", f"#!/bin/sh\n{body}\n", 0o755)
        sandbox.shell("""
            rm -f /run/pid
            echo 4999 > /proc/sys/kernel/ns_last_pid
            /run/arched >/dev/null 2>&1 &
        """)
        sandbox.wait_until("grep -qx 5000 /run/pid", "arched")

    def sample():
        sandbox.run(*argv("systemdata"), env={"PERFLOG_DIR": tmp_path / "perf"})
        records = perflog.read(tmp_path / "perf/sysinfo.perflog")
        return [record for record in records if record.metric == "arccpuusage"][-1]

    start_arched(2)
    first = sample()
    sandbox.shell("kill 5000 $(pgrep -P 5000)")
    sandbox.wait_until("! test -e /proc/5000", "arched to end")
    start_arched(1)
    second = sample()
    assert first.value == 0
    assert 0.8 < second.value * (second.time - first.time).total_seconds() < 1.3
