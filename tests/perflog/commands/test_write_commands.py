"""`perflog log`, `time` and `status`."""

import os
import pty
import signal
import subprocess

import pytest

from tests.perflog.written import facts, records
from tests.support.commands import argv, run, write_arcconf


@pytest.mark.parametrize(
    ("metric", "text", "value", "unit"),
    [
        ("m", "250ms", 0.25, "s"),
        ("m", "4 kB", 4096, "B"),
        ("m", "-3", -3, "count"),
        ("lrmscalltiming", "0.078", 0.078, "s"),
        ("dtrsize", "1e3", 1000, "B"),
    ],
)
def test_log_converts_the_value(perf, metric, text, value, unit):
    result = run("perflog", "log", "app", metric, text, "a=b=c, d", "e=", "--subsystem", "sub")
    assert result.stdout + result.stderr == ""
    assert facts(records(perf)) == [(metric, {"a": "b=c, d", "e": ""}, value, unit)]
    assert records(perf)[0].subsystem == "sub"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "../x", "m", "1"], "cannot name a system"),
        (["log", "app", "", "1"], "METRIC is empty"),
        (["log", "app", "m", "nan"], "not a number"),
        (["log", "app", "m", "3furlongs"], "no known unit"),
        (["log", "app", "m", "1,5s"], "has a comma"),
        (["log", "app", "m", "1", "slurm"], "not KEY=VALUE"),
        (["log", "--subsytem=a", "app", "m", "1"], "no option --subsytem"),
        (["time", "app", "m", "true"], "after --"),
        (["time", "app", "m", "--"], "after --"),
        (["time", "app", "m", "k", "--", "true"], "not KEY=VALUE"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(perf, arguments, cause):
    [line] = run("perflog", *arguments, status=2).stderr.splitlines()
    assert cause in line
    assert not perf.exists()


def test_switched_off_nothing_is_created_and_a_terminal_is_told(tmp_path):
    options = {"enable_perflog_reporting": "no", "perflogdir": tmp_path / "perf"}
    conf = write_arcconf(tmp_path / "arc.conf", **options)
    assert run("perflog", "time", "--config", conf, "a", "m", "--", "echo", "hi").stdout == "hi\n"
    assert "switched off" in run("perflog", "status", "--config", conf).stdout
    terminal, screen = pty.openpty()
    subprocess.run(argv("perflog", "log", "--config", conf, "a", "m", 1), stderr=screen, check=True)
    assert b"switched off" in os.read(terminal, 1000)
    os.close(terminal), os.close(screen)
    assert list(tmp_path.iterdir()) == [conf]


@pytest.mark.parametrize("arguments", [["log", "a", "m", 1], ["status"], ["stat", "inc", "a", "n"]])
def test_a_switch_that_is_neither_yes_nor_no_is_an_error(tmp_path, arguments):
    conf = write_arcconf(tmp_path / "arc.conf", enable_perflog_reporting="maybe")
    assert "must be yes or no" in run("perflog", *arguments, "--config", conf, status=2).stderr


def test_time_passes_on_streams_options_and_status(perf):
    script = 'sleep 0.05; cat; echo "$@" >&2; exit 3'
    command = ["sh", "-c", script, "sh", "--help", "--"]
    result = run("perflog", "time", "app", "m", "k=v", "--", *command, input="in", status=3)
    assert (result.stdout, result.stderr) == ("in", "--help --\n")
    [record] = records(perf)
    assert (record.params, record.unit) == ({"k": "v", "exitstatus": "3"}, "s")
    assert record.value >= 0.05


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), (os.devnull, 126)])
def test_time_of_what_cannot_run_ends_as_a_shell_would(perf, command, status):
    assert command in run("perflog", "time", "app", "m", "--", command, status=status).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
@pytest.mark.parametrize("trapped", [False, True])
def test_time_passes_on_a_signal_and_dies_of_it_if_the_command_does(perf, number, trapped):
    trap = f"trap 'exit 7' {int(number)};" if trapped else ""
    script = f"{trap} echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        argv("perflog", "time", "app", "m", "--", "sh", "-c", script),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as timed:
        timed.stdout.readline()
        timed.send_signal(number)
    assert timed.returncode == (7 if trapped else -number)
    assert records(perf)[0].params == {"exitstatus": str(7 if trapped else 128 + number)}


def test_time_leaves_the_command_no_signal_blocked_or_ignored(perf):
    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    direct = subprocess.check_output(command, text=True)
    timed = run("perflog", "time", "app", "m", "--", *command).stdout
    for ours, theirs in zip(timed.split()[1::2], direct.split()[1::2]):
        assert int(ours, 16) % 2**31 == int(theirs, 16) % 2**31  # The next two are glibc's own.


def test_time_keeps_the_status_when_the_record_cannot_be_written(perf):
    perf.touch()
    assert "cannot write" in run("perflog", "time", "app", "m", "--", "true").stderr
    assert "cannot write" in run("perflog", "log", "app", "m", 1, status=1).stderr


def test_status_names_the_configuration_the_switch_and_the_files(tmp_path):
    perf = tmp_path / "perf"
    conf = write_arcconf(tmp_path / "arc.conf", perflogdir=perf)
    assert "the first record creates it" in run("perflog", "status", "--config", conf).stdout
    assert not perf.exists()
    run("perflog", "log", "--config", conf, "app", "m", 1)
    lines = run("perflog", "status", "--config", conf).stdout.splitlines()
    rows = dict(line.split(None, 1) for line in lines)
    assert (rows["Configuration"], rows["Reporting"]) == (str(conf), "on")
    assert rows["Directory"].startswith(f"{perf} (mode 0750")
    assert rows["File"].startswith("app.perflog")
    perf.chmod(0o777)
    assert "chmod" in run("perflog", "status", "--config", conf, status=1).stderr


@pytest.mark.parametrize("switch", ["maybe", None])
def test_time_runs_its_command_whatever_is_wrong_with_the_configuration(perf, tmp_path, switch):
    conf = tmp_path / "arc.conf"
    if switch:
        write_arcconf(conf, enable_perflog_reporting=switch)
    command = ["sh", "-c", "echo ran; exit 3"]
    result = run("perflog", "time", "--config", conf, "app", "m", "--", *command, status=3)
    [warning] = result.stderr.splitlines()
    assert result.stdout == "ran\n" and str(conf) in warning
    assert not perf.exists()


def test_time_runs_a_script_with_no_interpreter_line_as_a_shell_would(perf, tmp_path):
    script = tmp_path / "script"
    script.write_text('echo "$1"\n')
    script.chmod(0o755)
    assert run("perflog", "time", "app", "m", "--", script, "a b").stdout == "a b\n"


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_time_leaves_the_command_its_locale(locale):
    environment = {"ARC_CONFIG": os.devnull, **locale}
    command = argv("perflog", "time", "app", "m", "--", "env")
    printed = subprocess.check_output(command, env=environment, text=True)
    assert dict(line.split("=") for line in printed.splitlines()) == environment


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("show - <&-", 0),
        ("show >&-", 0),
        ("shell >&-", 0),
        ("time --config /nowhere app m -- sh -c 'exit 3' 2>/dev/full", 3),
    ],
)
def test_a_closed_or_full_stream_stops_no_command(perf, words, status):
    run("perflog", "log", "app", "m", 1)
    ended = subprocess.run(
        ["sh", "-c", f'"$@" {words}', "sh", *argv("perflog")], capture_output=True
    )
    assert (ended.returncode, ended.stderr) == (status, b"")
