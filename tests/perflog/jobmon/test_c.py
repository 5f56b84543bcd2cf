"""The C library, and its agreement with Python and the shell."""

import fcntl
import os
import struct
import subprocess
import sys
import tempfile
from collections import ChainMap
from functools import partial
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from perflog import jobmon
from perflog.jobmon import _environment
from tests.perflog.jobmon.writers import (
    driver_input,
    files_in,
    in_c,
    in_python,
    in_shell,
    job_environment,
)
from tests.support.commands import wait_for

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

OK, EINVAL, ELIMIT, ECONFLICT, EFORMAT, EBUSY, ESYSTEM = "0123456"
COMMIT = ("commit", "", 0)

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20)
keys = st.sampled_from(["a", "b", "a.b", "a.b.c", "a b", "é.ü", 'q"\\', "", "a."]) | texts
integers = st.integers(-(2**63), 2**63 - 1)
values = st.booleans() | integers | st.floats() | texts
calls = st.lists(
    st.tuples(st.just("config"), keys, values)
    | st.tuples(st.just("progress"), keys, st.integers(-(2**40), 2**40) | st.floats())
    | st.tuples(st.just("add"), keys, st.integers(-1000, 1000))
    | st.just(COMMIT),
    max_size=10,
)


def read_in_c(driver, path):
    *items, status = in_c(driver, [("read", str(path), 0)], {})[1].split(" ")
    decoders = [
        lambda raw: struct.unpack("q", raw)[0],
        lambda raw: struct.unpack("d", raw)[0],
        any,
        bytes.decode,
    ]
    fields = (item.split(":") for item in items)
    found = {bytes.fromhex(k).decode(): decoders[int(t)](bytes.fromhex(v)) for t, k, v, _ in fields}
    return status, found


@given(calls)
@example([("config", "x", 2.0**-44), ("config", "y", -0.0), ("config", "z", 1e22)])
@example([("progress", "t", 0.5), ("add", "t", 2), ("add", "t.u", 1), ("config", "n", "\x7f\r")])
def test_c_python_and_shell_write_the_same_bytes(driver, calls):
    with tempfile.TemporaryDirectory() as scratch:
        c, python, shell = (Path(scratch, name) for name in ("c", "python", "shell"))
        in_c(driver, calls, job_environment(c))
        in_python(calls, job_environment(python))
        in_shell(calls, job_environment(shell))
        assert files_in(c) == files_in(python) == files_in(shell)


@settings(max_examples=60)
@given(st.dictionaries(st.from_regex(r'[a-z é"\\=#]{1,6}', fullmatch=True), values, min_size=1))
def test_tomllib_c_and_python_read_back_the_values_with_their_types(driver, settings):
    def typed(found, prefix=""):
        return {prefix + key: (type(value), repr(value)) for key, value in found.items()}

    with tempfile.TemporaryDirectory() as scratch:
        in_c(driver, [("config", *item) for item in settings.items()], job_environment(scratch))
        path = Path(scratch, "7.config")
        assert typed(tomllib.loads(path.read_text("utf-8"))["s"]) == typed(settings)
        assert typed(jobmon.read(path)) == typed(settings, "s.")
        assert typed(read_in_c(driver, path)[1]) == typed(settings, "s.")


@given(st.lists(st.sampled_from([*b'a."\\ =\n\0-e1u\xc3', b" = ", b"\\u00", b"true"]), max_size=14))
@example([b"a" * 300, b" = 1\n"])
@example([b'a = "', b"x" * 5000, b'"\n'])
@example([b"a." * 200, b"a = 1\n"])
@example([b'a = "\\'])
def test_any_bytes_are_read_or_refused_whole(driver, pieces):
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(bytes([p]) if isinstance(p, int) else p for p in pieces))
        file.flush()
        status, found = read_in_c(driver, file.name)
        assert status == OK or (status, found) == (EFORMAT, {})


def test_eight_processes_of_c_and_python_add_up_while_a_reader_sees_whole_files(driver, tmp_path):
    environment = {**os.environ, **job_environment(tmp_path)}
    script = tmp_path / "calls"
    script.write_text(driver_input(([("add", "n", 1)] * 10 + [("config", "z", 1), COMMIT]) * 100))
    python = (
        "from perflog import jobmon\n"
        "with jobmon.open() as job:\n"
        "    for i in range(1000):\n"
        "        assert job.add('n') and (i % 10 or job.commit())"
    )
    processes = []
    for command in [[driver], [sys.executable, "-c", python]] * 4:
        with script.open() as calls:
            processes.append(
                subprocess.Popen(command, stdin=calls, stdout=subprocess.DEVNULL, env=environment)
            )
    wait_for((tmp_path / "7.progress").exists)
    seen = [0]
    while any(process.poll() is None for process in processes):
        seen.append(tomllib.loads((tmp_path / "7.progress").read_text())["n"])
    assert [process.returncode for process in processes] == [0] * 8
    assert seen == sorted(seen)
    assert (tmp_path / "7.progress").read_text() == "n = 8000\n"


def test_an_update_is_committed_while_the_program_is_busy(driver, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([driver], env=job_environment(tmp_path), **pipes) as process:
        for step in (1, 2):
            process.stdin.write(driver_input([("progress", "step", step)]).encode())
            process.stdin.flush()
            expected = f"step = {step}\n".encode()
            wait_for((tmp_path / "7.progress").exists)
            wait_for(lambda text=expected: (tmp_path / "7.progress").read_bytes() == text)
        process.communicate()
    assert (tmp_path / "7.progress").stat().st_mode & 0o777 == 0o600


def test_threads_a_forked_child_and_exit_each_count_once(driver, tmp_path):
    calls = [("add", "n", 1), ("fork", "n", 20), ("threads", "n", 0), ("exit", "", 0)]
    in_c(driver, calls, job_environment(tmp_path))
    assert jobmon.read(tmp_path / "7.progress") == {"n": 4021}


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (("config", "a..b", 1), EINVAL),
        (("config", "k" * 300, 1), EINVAL),
        (("config", "a", b"\xff"), EINVAL),
        (("config", "a", b"\xed\xa0\x80"), EINVAL),
        (("config", "a", "x" * 4097), ELIMIT),
        (("config", "a", "x" * 4096), OK),
        (("progress", "a", float("nan")), EINVAL),
    ],
)
def test_a_bad_argument_has_its_own_status(driver, tmp_path, call, status):
    assert in_c(driver, [call], job_environment(tmp_path)) == [OK, status, OK]


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([("add", "a", 1), ("add", "a.b", 1)], ECONFLICT),
        ([("add", "a", 2**63 - 1), COMMIT, ("add", "a", 1)], ELIMIT),
        ([("config", f"k{n}", "x" * 4000) for n in range(20)], ELIMIT),
        ([*(("add", f"k{n}", 1) for n in range(1024)), COMMIT, ("add", "z", 1)], ELIMIT),
    ],
)
def test_what_a_file_has_no_place_for_is_refused_as_python_does(driver, tmp_path, calls, status):
    assert in_c(driver, calls, job_environment(tmp_path / "c"))[-1] == status
    in_python(calls, job_environment(tmp_path / "python"))
    assert files_in(tmp_path / "c") == files_in(tmp_path / "python")


@pytest.mark.parametrize("jobid", ["../up", "..", "12[3].pbs", "ƒ2X/ %~"])
def test_ids_and_the_environment_are_treated_as_python_does(driver, tmp_path, jobid):
    variables = {f"{prefix}X": "kept" for prefix in _environment.ALLOWED_PREFIXES}
    variables.update({f"SLURM_{word.lower()}": "no" for word in _environment.SECRET_WORDS})
    variables.update({"SLURM_EXPORT_ENV": "ALL,API_TOKEN=no", "PBS_JOBCOOKIE": "no"})
    variables.update({"HOME": "no", "OMP_A-B": "no", "OMP_LATIN": "\udce9"})
    in_c(driver, [("env", "", 0)], job_environment(tmp_path / "c", jobid, **variables))
    in_python([("env", "", 0)], job_environment(tmp_path / "python", jobid, **variables))
    assert files_in(tmp_path / "c") == files_in(tmp_path / "python")
    (path,) = (tmp_path / "c").glob("*.env")
    assert list(jobmon.read(path).values()) == ["kept"] * len(_environment.ALLOWED_PREFIXES)


JOB_AD = 'AutoClusterId = 9\nArgs = "ProcId = 8"\nProcId = 0\nClusterId = 12\n'
#: In the order in which they count.
IDS = [
    ("mine", {"PERFLOG_JOBID": "mine"}),
    ("4713", {"SLURM_JOB_ID": "4713", "SLURM_ARRAY_JOB_ID": "4711", "SLURM_ARRAY_TASK_ID": "2"}),
    ("12[3].pbs", {"PBS_JOBID": "12[3].pbs", "PBS_ARRAY_INDEX": "3"}),
    ("900[2]", {"LSB_JOBID": "900", "LSB_JOBINDEX": "2"}),
    ("f2ZmdE", {"FLUX_JOB_ID": "f2ZmdE"}),
    ("77.10", {"JOB_ID": "77", "SGE_TASK_ID": "10"}),
    ("ll1.5.0", {"LOADL_STEP_ID": "ll1.5.0"}),
    ("12.0", {"_CONDOR_JOB_AD": "ad"}),
]
ID_CASES = [
    *((jobid, dict(ChainMap(*dict(IDS[n:]).values()))) for n, (jobid, _) in enumerate(IDS)),
    ("900", {"LSB_JOBID": "900", "LSB_JOBINDEX": "0", "SLURM_JOB_ID": ""}),
    ("900", {"LSB_JOBID": "900"}),
    ("77", {"JOB_ID": "77", "SGE_TASK_ID": "undefined"}),
    (None, {"JOB_ID": "not Grid Engine's"}),
    (None, {"LSB_JOBINDEX": "2", "SGE_TASK_ID": "2"}),
    (None, {"LSB_JOBID": "9" * 300, "LSB_JOBINDEX": "2"}),
    *((None, {"_CONDOR_JOB_AD": name}) for name in ("missing", "fifo", "half", ".")),
]


@pytest.mark.parametrize(("jobid", "variables"), ID_CASES)
def test_each_task_has_its_own_id_in_every_language(
    driver, tmp_path, monkeypatch, jobid, variables
):
    monkeypatch.chdir(tmp_path)
    Path("ad").write_text(JOB_AD)
    Path("half").write_text("ClusterId = 12\n")
    os.mkfifo("fifo")
    for name, write in (("c", partial(in_c, driver)), ("python", in_python), ("shell", in_shell)):
        write([("add", "n", 1)], {**variables, "PERFLOG_JOBMON_DIR": name})
        assert [path.stem for path in Path(name).glob("*.progress")] == [jobid] * bool(jobid), name


def test_outside_a_job_nothing_is_made(driver, tmp_path):
    environment = {"PERFLOG_JOBMON_DIR": str(tmp_path / "jobs")}
    assert set(in_c(driver, [("add", "a", 1), ("env", "", 0), COMMIT], environment)) == {OK}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("plant", "status"),
    [
        (lambda path, other: path.symlink_to(other), ESYSTEM),
        (lambda path, other: os.link(other, path), ESYSTEM),
        (lambda path, other: os.mkfifo(path), ESYSTEM),
        (lambda path, other: path.write_text("n = [\n"), EFORMAT),
    ],
)
def test_a_planted_or_broken_file_is_left_alone(driver, tmp_path, plant, status):
    other = tmp_path / "other"
    other.write_text("n = 5\n")
    plant(tmp_path / "7.progress", other)
    before = (tmp_path / "7.progress").lstat()
    assert in_c(driver, [("add", "n", 1)], job_environment(tmp_path))[-1] == status
    assert os.path.samestat(before, (tmp_path / "7.progress").lstat())
    assert other.read_text() == "n = 5\n"


def test_a_held_lock_ends_in_a_status_and_not_in_a_hang(driver, tmp_path):
    with (tmp_path / "7.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert in_c(driver, [("add", "n", 1)], job_environment(tmp_path))[-1] == EBUSY
