import gzip
import itertools
import os
import resource
import signal
from dataclasses import replace

import pytest

import perflog
from systemdata.probe import Probe, ProbeError, Value
from systemdata.recording import take_sample
from tests.systemdata.sampling import configure


def count_to_three(context):
    for number in range(context.state.get("done", 0) + 1, 4):
        for system in ("arex", "data"):
            yield Value("number", number, "count", {}, system)
    context.state["done"] = 3


COUNTER = Probe("counter", (), count_to_three, records_once=True, journaled=True)
EACH_ONCE = [(system, number) for system in ("arex", "data") for number in (1, 2, 3)]


def numbers(config):
    files = config.directory.rglob("[ad]*.perflog*")
    records = (r for file in files for r in perflog.read(file, on_rejected=lambda line: None))
    return sorted((record.system, record.value) for record in records)


def sample_in_child(config, prepare):
    """Whether the child came to the end of its sample."""
    if (child := os.fork()) == 0:
        try:
            prepare()
            take_sample(config, [COUNTER])
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def die_at(step):
    """Kill this process before its `step`th call that changes a file."""
    steps = itertools.count(1)

    def fatal(function):
        def call(*args, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **options)

        return call

    for name in ("write", "fsync", "replace"):
        setattr(os, name, fatal(getattr(os, name)))


def rotate(directory):
    (directory / "spool").mkdir()
    for path in directory.glob("*.perflog"):
        (directory / "spool" / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


@pytest.mark.parametrize("meanwhile", [lambda directory: None, rotate], ids=["live", "rotated"])
def test_a_kill_at_any_step_loses_and_repeats_nothing(tmp_path, meanwhile):
    for step in itertools.count(1):
        config = configure(tmp_path, perflogdir=tmp_path / str(step))
        ended = sample_in_child(config, lambda step=step: die_at(step))
        meanwhile(config.directory)
        take_sample(config, [COUNTER])
        assert numbers(config) == EACH_ONCE, step
        assert not list(config.directory.glob(".*.tmp"))
        if ended:
            break
    assert step > 8


def test_a_write_that_a_full_disk_cut_short_is_completed(tmp_path):
    config = configure(tmp_path)
    config.directory.mkdir(0o750)
    (config.directory / "data.perflog").write_text("\n" * 9_900)
    limit = (10_000, 10_000)
    sample_in_child(config, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert (config.directory / "data.perflog").stat().st_size == 10_000
    take_sample(config, [COUNTER])
    assert numbers(config) == EACH_ONCE


def test_records_are_synced_even_if_their_file_is_rotated_just_after_the_write(
    tmp_path, monkeypatch
):
    config, synced = configure(tmp_path), set()
    live, rotated = config.directory / "arex.perflog", tmp_path / "rotated"
    write = os.write

    def write_and_rotate(descriptor, content):
        written = write(descriptor, content)
        if b" arex, " in content:
            live.rename(rotated)
        return written

    monkeypatch.setattr(os, "write", write_and_rotate)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    take_sample(config, [COUNTER])
    assert rotated.stat().st_ino in synced
    assert not live.exists()


@pytest.mark.parametrize("name", ["data.perflog", ".counter.json", ".counter.lock"])
def test_a_file_that_is_refused_fails_only_its_probe_and_loses_nothing(tmp_path, name):
    config = configure(tmp_path)
    config.directory.mkdir(0o750)
    (config.directory / name).symlink_to(tmp_path / "elsewhere")
    following = Probe("following", (), lambda context: [], records_once=True)
    take_sample(config, [COUNTER, following])
    refused, other = (r.params for r in perflog.read(config.directory / "sysinfo.perflog"))
    assert (refused["status"], other["status"]) == ("failed", "ok")
    assert f"{name}: a symbolic link" in refused["reason"]
    assert not (tmp_path / "elsewhere").exists()
    (config.directory / name).unlink()
    take_sample(config, [COUNTER])
    assert numbers(config) == EACH_ONCE


def test_the_values_of_a_run_that_fails_wait_for_the_next(tmp_path):
    def failing(context):
        yield from count_to_three(context)
        raise ProbeError("half way")

    config = configure(tmp_path)
    assert take_sample(config, [replace(COUNTER, measure=failing)])[0].status == "failed"
    take_sample(config, [COUNTER])
    assert numbers(config) == EACH_ONCE


def test_a_damaged_journal_is_named_and_nothing_is_repeated_unasked(tmp_path):
    config = configure(tmp_path)
    take_sample(config, [COUNTER])
    (config.directory / ".counter.json").write_text("[]")
    (result,) = take_sample(config, [COUNTER])
    assert result.status == "failed"
    assert ".counter.json is damaged; remove it" in result.reason
    assert numbers(config) == EACH_ONCE


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_the_journal_to_the_directorys_owner(tmp_path):
    config = configure(tmp_path)
    config.directory.mkdir(0o750)
    os.chown(config.directory, 4711, -1)
    take_sample(config, [COUNTER])
    assert [path.stat().st_uid for path in config.directory.glob(".counter.*")] == [4711, 4711]
