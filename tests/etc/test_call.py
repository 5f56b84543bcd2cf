"""The program that stands in for each batch command."""

import os
import resource
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.commands import wait_for
from tests.systemdata.sampling import script

SCANNER = {"_PERFLOG_CALLER": "scan "}
CALLER = {"_PERFLOG_CALLER": "submit 11e341249869", "PERL_BADLANG": ""}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def call(hooks, *args, name="sbatch", env=CALLER, **options):
    command = [hooks.timed_bin / name, *args]
    result = subprocess.run(command, env=env, capture_output=True, **options)
    return result.returncode, result.stdout, result.stderr


def test_a_slow_failing_call_is_recorded_without_what_it_says_of_the_user(hooks):
    script(hooks.real_bin / "sbatch", "/bin/sleep 0.2; exit 3")
    for caller in (SCANNER, CALLER):
        call(hooks, "-J", "secret", "--mem=4G", "/home/alice/job", "-o%i;x=1,", "-5", env=caller)
    scanners, record = hooks.drain()
    assert scanners.params["command"] == "sbatch -J --mem"
    assert (record.subsystem, record.metric) == ("submit-slurm-job", "lrmscalltiming")
    expected = {"lrms": "slurm", "command": "sbatch", "jobid": "11e341249869", "exit": "3"}
    assert record.params == expected
    assert 0.2 <= record.value < 60


def test_arguments_input_output_and_status_pass_through(hooks):
    script(hooks.real_bin / "sbatch", 'printf "%s|" "$0" "$@"; /bin/cat; echo warned >&2; exit 198')
    args = [b"", b"a b", b"*", b"$(x)", b"\xff\n", b"--help", *[b"-e"] * 40]
    expected = b"|".join([bytes(hooks.real_bin / "sbatch"), *args, b"\0in\xfe"])
    assert call(hooks, *args, input=b"\0in\xfe", env=SCANNER) == (198, expected, b"warned\n")
    assert hooks.drain()[0].params["command"] == "sbatch --help" + " -e" * 15


def test_the_environment_is_the_callers_whatever_would_upset_perl(hooks):
    (hooks.real_bin / "squeue").symlink_to("/usr/bin/env")
    hooks.install()
    own = {"LC_ALL": "xx_XX.UTF-8", "PERL5OPT": "-MGone", "PERL5LIB": "/gone", "IFS": "x"}
    ours = {**CALLER, "CONDOR_BIN_PATH": hooks.timed_bin, "_": hooks.timed_bin / "squeue"}
    status, output, errors = call(hooks, name="squeue", env={**own, **ours})
    expected = {**own, "CONDOR_BIN_PATH": str(hooks.real_bin), "_": f"{hooks.real_bin}/squeue"}
    assert dict(line.split("=", 1) for line in output.decode().splitlines()) == expected
    assert (status, errors) == (0, b"")


def test_descriptors_and_ignored_signals_are_the_callers(hooks):
    look = "/bin/ls /proc/self/fd; /bin/grep -E 'Sig(Ign|Blk)' /proc/self/status"
    script(hooks.real_bin / "sbatch", look)
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    expected = subprocess.check_output([hooks.real_bin / "sbatch"], **ignore)
    assert call(hooks, **ignore) == (0, expected, b"")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_command_and_the_caller_sees_it(hooks, number):
    script(hooks.real_bin / "sbatch", "echo $$; read line")
    with subprocess.Popen([hooks.timed_bin / "sbatch"], env=CALLER, **PIPES) as process:
        command = psutil.Process(int(process.stdout.readline()))
        wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.send_signal(number)
        assert process.wait() == -number
        # Output ends only when the command has ended too, and its input is still open.
        assert process.stdout.read() + process.stderr.read() == b"", command
    exits = [record.params["exit"] for record in hooks.drain()]
    assert exits == ([] if number == signal.SIGKILL else [str(128 + number)])


def test_a_command_that_catches_a_signal_decides_the_status(hooks):
    body = (
        "import signal, sys\nsignal.signal(15, lambda *_: sys.exit(7))\nprint(flush=True)\ninput()"
    )
    script(hooks.real_bin / "sbatch", body, sys.executable)
    with subprocess.Popen([hooks.timed_bin / "sbatch"], env=CALLER, **PIPES) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 7


@pytest.mark.parametrize("name", ["SEGV", "FPE", "PIPE", "KILL"])
def test_a_command_that_crashes_looks_the_same(hooks, name):
    script(hooks.real_bin / "sbatch", f"ulimit -c 0; kill -{name} $$")
    assert call(hooks) == (-signal.Signals[f"SIG{name}"], b"", b"")


def test_a_missing_command_fails_as_in_a_shell(hooks):
    (hooks.real_bin / "sbatch").unlink()
    message = f"{hooks.real_bin}/sbatch: No such file or directory\n"
    assert call(hooks) == (127, b"", message.encode())


def test_a_call_neither_waits_nor_complains_when_it_cannot_be_recorded(hooks):
    scanner = {**CALLER, "_PERFLOG_CALLER": "scan "}
    no_room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    assert call(hooks, env=scanner, **no_room) == (0, b"", b"")
    path, elsewhere = hooks.perf / "backends.perflog", hooks.home / "elsewhere"
    for plant in (os.mkfifo, lambda link: link.symlink_to(elsewhere)):
        path.unlink()
        plant(path)
        assert call(hooks, env=scanner) == (0, b"", b"")
    assert not elsewhere.exists()
    hooks.close()
    assert call(hooks) == call(hooks, env={}) == (0, b"", b"")
