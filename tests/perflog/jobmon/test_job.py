"""The Python API and the shell commands."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog import jobmon
from perflog.internal.jobfiles import toml
from perflog.jobmon import _job
from tests.perflog.jobmon.writers import files_in, job_environment
from tests.support.commands import run, wait_for


def test_values_are_written_as_sorted_typed_lines(tmp_path):
    with jobmon.open(4711, tmp_path) as job:
        job.config("solver", "tolerance", 1e-6)
        job.config("solver", "exact", False)
        job.config("mesh", "cell size", Fraction(2))
        job.config("mesh", "file", Path('a"b\n'))
        job.progress("timestep", 120)
        job.add("io.checkpoints")
        job.add("io.checkpoints", 2)
    assert (tmp_path / "4711.config").read_text().splitlines() == [
        'mesh."cell size" = 2.0',
        r'mesh.file = "a\"b\n"',
        "solver.exact = false",
        "solver.tolerance = 1e-06",
    ]
    assert (tmp_path / "4711.progress").read_text() == "io.checkpoints = 3\ntimestep = 120\n"
    assert (tmp_path / "4711.config").stat().st_mode & 0o777 == 0o600


def test_outside_a_job_nothing_is_made(tmp_path):
    with jobmon.open(directory=tmp_path / "jobs") as job:
        assert job.add("n") and job.capture_env()
    run("perflog", "job", "add", "n", "--directory", tmp_path / "jobs")
    assert not list(tmp_path.iterdir())


def test_an_id_cannot_leave_the_directory(tmp_path):
    with jobmon.open("../../x", tmp_path / "jobs") as job:
        job.add("n")
    assert [path.name for path in tmp_path.rglob("*.progress")] == ["%2E.%2F..%2Fx.progress"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda job: job.config("a", "b", [1]), "not list"),
        (lambda job: job.config("a", "b", 2**63), "64 bits"),
        (lambda job: job.config("a", "b", "x" * 4097), "4096 bytes"),
        (lambda job: job.config("a", "b", "\ud800"), "surrogates"),
        (lambda job: job.config("", "b", 1), "no empty part"),
        (lambda job: job.progress(None, 1), "string"),
        (lambda job: job.progress("a", "1"), "finite number"),
        (lambda job: job.progress("a", float("inf")), "finite number"),
        (lambda job: job.progress("a", Fraction(10**400)), "too large"),
        (lambda job: job.add("a", 0.5), "integer"),
        (lambda job: job.add("n.inside") and job.commit(), "both a value and a table"),
    ],
)
def test_a_bad_update_is_refused_with_its_cause_and_the_rest_is_kept(tmp_path, caplog, call, cause):
    with jobmon.open(7, tmp_path) as job:
        job.add("n")
        assert call(job) is False
    assert cause in job.error and cause in caplog.text
    assert files_in(tmp_path) == {"7.progress": b"n = 1\n", "7.lock": b""}


def test_updates_wait_out_a_failure_and_are_then_committed_unasked(tmp_path):
    os.mkfifo(tmp_path / "7.progress")
    with jobmon.open(7, tmp_path) as job:
        job.add("n")
        assert not job.commit() and "7.progress" in job.error
        job.add("n")
        (tmp_path / "7.progress").unlink()
        wait_for((tmp_path / "7.progress").exists)
        assert jobmon.read(tmp_path / "7.progress") == {"n": 2}


def test_threads_forked_workers_and_exit_each_count_once(tmp_path):
    program = """
import atexit, multiprocessing, threading
from perflog import jobmon
job = jobmon.open()
job.add("n")
atexit.register(job.add, "n", 20)
def work():
    for _ in range(1000):
        job.add("n")
kinds = [multiprocessing.get_context("fork").Process] * 3 + [threading.Thread] * 3
for worker in [kind(target=work) for kind in kinds]:
    worker.start()
"""
    subprocess.run([sys.executable, "-c", program], env=job_environment(tmp_path), check=True)
    assert jobmon.read(tmp_path / "7.progress") == {"n": 6021}


@pytest.mark.parametrize(
    "content",
    [
        b"a = " + b"[" * 60_000,
        b"a = " + b"{b=" * 20_000,
        b"a" + b".a" * 30_000 + b" = 1",
        b"a = {b = '''\nk = \"''', " + b"c." * 30_000 + b'c = 1} #"',
    ],
    ids=["arrays", "tables", "dotted key", "dotted key dressed as a string"],
)
def test_deep_nesting_is_a_value_error(content):
    with pytest.raises(ValueError, match=r"nested|recursion"):
        toml.parse(content)


def test_dots_in_a_string_are_not_nesting():
    values = {"a.b": "." * 4000, "c": 1.5e-7}
    assert toml.parse(toml.dump(values)) == values


@given(st.binary(max_size=40) | st.text("a.=[]{}\"'\n\\1-: ,", max_size=40).map(str.encode))
def test_the_parser_raises_only_value_error(content):
    with suppress(ValueError):
        assert len(toml.parse(content)) <= content.count(b"=")


def test_the_shell_tells_a_type_by_its_spelling_and_shows_the_files(tmp_path):
    def job(*words, **options):
        return run("perflog", "job", *words, env=job_environment(tmp_path), **options)

    assert "no files" in job("show", status=1).stderr
    for name, value in zip("abcd", ["-3", "1e-6", "007", "true"]):
        job("config", "s", name, value)
    job("config", "--type", "string", "s", "e", "2.10")
    job("progress", "step", "08")
    job("add", "step", "-1")
    assert "not of type int or float" in job("progress", "step", "soon", status=2).stderr
    assert "both a value and a table" in job("add", "step.x", status=1).stderr
    assert job("show").stdout == (
        '[config]\ns.a = -3\ns.b = 1e-06\ns.c = "007"\ns.d = true\ns.e = "2.10"\n\n'
        "[progress]\nstep = 7\n\n"
    )


def test_a_file_system_without_locks_costs_the_job_no_descriptors(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))  # Lustre, mounted with noflock.

    job = jobmon.open(7, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        job.add("n")
        assert not job.close()
        held = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
        assert str(tmp_path / "7.lock") not in held
    assert job.close() and jobmon.read(tmp_path / "7.progress") == {"n": 1}


@pytest.mark.parametrize("kind", [TimeoutError, ValueError, KeyboardInterrupt])
def test_an_exception_from_the_jobs_signal_handler_reaches_it_and_loses_nothing(
    tmp_path, monkeypatch, kind
):
    def handler(number, frame):
        raise kind

    job = jobmon.open(7, tmp_path)
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(kind):
            patch.setattr(_job, "_COMMIT_DELAY", 600)
            patch.setattr(os, "utime", lambda _: signal.raise_signal(signal.SIGUSR1))
            job.add("n")
            job.close()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert job.close() and jobmon.read(tmp_path / "7.progress") == {"n": 1}


@pytest.mark.parametrize("text", ["1234e567", str(2**63), str(2**64)])
def test_the_shell_keeps_as_text_what_no_number_can_hold(tmp_path, text):
    run("perflog", "job", "config", "s", "id", text, env=job_environment(tmp_path))
    assert jobmon.read(tmp_path / "7.config") == {"s.id": text}
