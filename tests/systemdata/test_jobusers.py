import os
import socket
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from perflog.internal.config.load import load_config
from systemdata.probe import Context
from systemdata.probes import all_probes
from systemdata.probes.jobusers import COMMANDS, probe_for
from tests.support.commands import wait_for
from tests.support.hooks import Hooks
from tests.systemdata.sampling import configure, measure, script

LINE = (
    b"2026-12-25T08:53:47.123456Z, -, -, backends, submit-slurm-job, -, jobcreationtiming,"
    b" lrms=slurm;jobid=11e341249869, 0.384000000 s\n"
)


@pytest.fixture
def hooks(tmp_path):
    with closing(Hooks(tmp_path)) as installed:
        script(installed.real_bin / "sbatch", "")
        installed.install()
        installed.accept("a", "b", "c")
        yield installed


def submit(hooks, job):
    command = [hooks.record, "value", "jobcreationtiming", "0,384"]
    subprocess.run(command, env={"_PERFLOG_CALLER": f"submit {job}"}, check=True)


def write(hooks, content):
    """Returns how many bytes the pipe took."""
    pipe = os.open(hooks.channel / "pipe", os.O_WRONLY | os.O_NONBLOCK)
    with open(pipe, "wb"), suppress(BlockingIOError):
        return os.write(pipe, content)
    return 0


def jobs(records):
    return [record.params.get("jobid") or record.params["reason"] for record in records]


def test_each_record_arrives_once_whoever_looks_in_between(hooks):
    submit(hooks, "a")
    hooks.collect()
    submit(hooks, "b")
    printed = measure(hooks.config(), probe_for(hooks.channel))
    assert [value.value for value in printed.values] == [0.384, 0.384]
    assert jobs(hooks.drain()) == ["a", "b"]
    submit(hooks, "c")
    assert jobs(hooks.drain()) == jobs(hooks.drain()) == ["a", "b", "c"]
    assert list((hooks.channel / "collected").iterdir()) == []


def test_what_was_collected_outlives_arex_and_its_restart(hooks):
    submit(hooks, "a")
    hooks.collect()
    hooks.close()
    hooks.install()
    assert jobs(hooks.drain()) == ["a"]


def test_an_unfinished_line_does_not_spoil_the_next_users(hooks):
    write(hooks, LINE[:50])
    submit(hooks, "a")
    assert jobs(hooks.drain()) == ["a", "channelrefused"]


def test_a_flood_is_bounded_and_reported_and_blocks_nobody(hooks):
    taken = 0
    for _ in range(8):
        taken += write(hooks, b"x" * 2**21)
        hooks.collect()
    assert 2**20 < taken <= 4 * 2**20
    submit(hooks, "lost")
    hooks.drain()
    hooks.drain()
    submit(hooks, "a")
    assert set(jobs(hooks.drain())) == {"channelrefused", "channelfull", "a"}


@pytest.mark.skipif(not hasattr(os, "splice"), reason="os.splice came with Python 3.10")
def test_a_writer_that_sleeps_with_the_pipes_lock_holds_up_no_script_and_no_start(hooks):
    source, peer = socket.socketpair()
    with source, peer, open(hooks.channel / "pipe", "wb") as pipe:
        sleeper = threading.Thread(target=os.splice, args=(source.fileno(), pipe.fileno(), 1))
        sleeper.start()
        stat = Path(f"/proc/self/task/{sleeper.native_id}/stat")
        wait_for(lambda: stat.read_text().rpartition(")")[2].split()[0] == "S")
        # The pipe's last holder cannot close it while it is locked.
        held = os.dup(hooks.held)
        release = threading.Timer(30, peer.close)
        release.start()
        for command in ([hooks.timed_bin / "sbatch"], [hooks.record, "begin"]):
            caller = {"_PERFLOG_CALLER": "submit a"}
            subprocess.run(command, env=caller, capture_output=True, check=True)
        hooks.install()
        submit(hooks, "b")
        recorded, was_asleep = jobs(hooks.drain()), sleeper.is_alive()
        release.cancel()
        peer.close()
        sleeper.join()
        os.close(held)
    assert (recorded, was_asleep) == (["b"], True)


def test_the_saved_state_cannot_make_root_remove_another_file(hooks):
    other = script(hooks.home / "other", "")
    state = {"recorded": [str(other), "../../other"]}
    probe_for(hooks.channel).measure(Context(load_config(), time.monotonic() + 60, state))
    assert other.exists()


def test_there_is_nothing_to_drain_without_the_hooks(tmp_path):
    assert "jobusers" not in [probe.name for probe in all_probes(configure(tmp_path))]
    config = configure(tmp_path, f"[arex]\npidfile = /run/{tmp_path.name}.pid")
    (probe,) = [probe for probe in all_probes(config) if probe.name == "jobusers"]
    assert measure(config, probe).status == "nodata"


def test_only_a_job_that_arex_has_or_has_just_had_is_believed(hooks):
    (hooks.home / "control/jobs/11e/341/249/869").mkdir(parents=True)
    (hooks.home / "control/jobs/11e/341/249/869/local").touch()
    (hooks.perf / "spool").mkdir()
    for name, job in {"arex.perflog": "cleaned", "spool/arex-1.perflog": "rotated"}.items():
        (hooks.perf / name).write_text(f"2026-12-25T08:51:31Z\tSUBMIT-INLRMS\t{job}\t5 ns\n")
    for job in ("11e341249869", "madeup", "a", "cleaned", "", "rotated", "11e"):
        submit(hooks, job)
    *real, refused = hooks.drain()
    assert jobs(real) == ["11e341249869", "a", "cleaned", "rotated"]
    assert (refused.params, refused.value) == ({"reason": "channelrefused"}, 3)


@pytest.mark.parametrize("lrms", COMMANDS)
def test_the_commands_that_are_believed_are_those_that_are_timed(tmp_path, lrms):
    with closing(Hooks(tmp_path, lrms)) as hooks:
        script(hooks.real_bin / COMMANDS[lrms][0], "")
        assert hooks.install() == ""
        assert sorted(os.listdir(hooks.timed_bin)) == sorted(COMMANDS[lrms])


def test_made_up_exit_statuses_make_few_series_and_stay_failures(hooks):
    call = LINE.replace(b"jobcreationtiming", b"lrmscalltiming")
    for statuses in (range(1, 100), range(100, 256)):
        params = (b"command=sbatch;jobid=a;exit=%d" % status for status in statuses)
        write(hooks, b"".join(call.replace(b"jobid=11e341249869", each) for each in params))
        records = hooks.drain()
    assert len(records) == 255
    assert {record.params["exit"] for record in records} == {*map(str, range(1, 17)), "other"}
