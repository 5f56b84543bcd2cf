"""Writers on a file system that is really full, or really read-only."""

import shlex
import subprocess

import pytest

from tests.perflog.internal.hooks.test_shell import EVAL
from tests.perflog.written import lost, parse, python

FILL = "head -c 1M /dev/zero >filler 2>/dev/null || :"


def on_small_disk(tmp_path, script, options="rw"):
    """Run bash on a 64 KiB file system of its own, and read the app.perflog that it leaves."""
    mount = f"mount -t tmpfs -o size=64k,mode=755,{options} none {tmp_path}; cd {tmp_path}"
    whole = f"{mount}; export PERFLOG_DIR={tmp_path}/perf\n{script}\ncat perf/app.perflog"
    result = subprocess.run(["unshare", "--mount", "bash", "-euc", whole], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    found, rejected = parse(result.stdout)
    return [record.value for record in found if record.metric == "m"], lost(found), rejected


@pytest.mark.parametrize("buffered", [False, True])
def test_a_full_disk_loses_only_what_is_counted(tmp_path, buffered):
    source = f"""
        log = perflog.get_logger("app", buffered={buffered})
        log.value("m", 1000, "B/s"); log.flush()
        os.system("{FILL}")
        for number in range(1001, 2000): log.value("m", number, "B/s")
        log.flush()
        os.remove("filler")
        log.value("m", 2000, "B/s")
    """
    values, losses, rejected = on_small_disk(tmp_path, shlex.join(python(source)))
    assert values == [*range(1000, 999 + len(values)), 2000]
    assert losses["ENOSPC" if not buffered else "shortwrite"] > 0
    assert len(values) + sum(losses.values()) == 1001
    assert len(rejected) <= 1


def test_a_full_disk_under_the_shell_functions(tmp_path):
    script = f"""
        {EVAL}
        perflog_start s; perflog_stop s app m
        {FILL}
        for n in {{1..199}}; do perflog_stop s app m; done
        rm filler
        perflog_stop s app m
    """
    values, losses, rejected = on_small_disk(tmp_path, script)
    assert losses["shell"] == 201 - len(values) > 0
    assert len(rejected) <= 1


@pytest.mark.parametrize("buffered", [False, True])
def test_a_read_only_disk_loses_only_what_is_counted(tmp_path, buffered):
    source = f"""
        log = perflog.get_logger("app", buffered={buffered})
        log.value("m", 1); log.value("m", 2); log.flush()
        os.system("mount -o remount,rw {tmp_path}")
        log.value("m", 3)
    """
    assert on_small_disk(tmp_path, shlex.join(python(source)), "ro") == ([3], {"EROFS": 2}, [])
