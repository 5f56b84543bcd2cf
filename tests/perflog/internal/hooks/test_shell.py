"""The shell functions in bash. tests/interop runs the same tests in other shells."""

import os
import shlex
import subprocess
import sys
from datetime import datetime, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.config.load import load_config
from perflog.internal.hooks.shell import shell_functions
from perflog.internal.records.line import escape_field, format_rest
from tests.perflog.internal.records.test_line import AWKWARD
from tests.perflog.internal.writing.test_faults import PLANTED, plant
from tests.perflog.written import facts, lost, parse, records
from tests.support.commands import write_arcconf

EVAL = f'eval "$({shlex.quote(sys.executable)} -m perflog shell --subsystem scan)"'


@pytest.fixture
def shell():
    return ["bash"]


@pytest.fixture
def sh(shell, tmp_path):
    def run(script, *args, flags="-eu", status=0, stderr="", start=None, **env):
        (tmp_path / "script").write_text(
            f"{start or shell_functions(load_config(), 'scan')}\n{script}"
        )
        result = subprocess.run(
            [*shell, flags, tmp_path / "script", *args],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            text=True,
            env={**os.environ, **env},
        )
        assert stderr in result.stderr if stderr else result.stderr == ""
        assert result.returncode == status
        return result.stdout

    return run


def test_a_command_a_span_and_a_value(sh, perf):
    before = datetime.now(timezone.utc)
    script = """
        perflog_start all
        for turn in 1 2; do perflog_time app call lrms=slurm 'command=a -h' -- sleep 0.05; done
        perflog_log app size 5B k=v
        perflog_stop all app pass
    """
    assert sh(script, start=EVAL, TZ="Asia/Tokyo") == ""
    first, second, size, whole = records(perf)
    assert first.params == second.params == {"lrms": "slurm", "command": "a -h"}
    assert facts([size]) == [("size", {"k": "v"}, 5, "B")]
    assert (whole.subsystem, whole.metric, whole.params, whole.unit) == ("scan", "pass", {}, "s")
    assert min(first.value, second.value) >= 0.05
    assert first.value + second.value <= whole.value <= (whole.time - before).total_seconds()
    assert first.time < second.time < whole.time <= datetime.now(timezone.utc)


def test_a_span_of_over_a_second(sh, perf):
    sh("perflog_start s; perflog_stop s app m; sleep 1; perflog_stop s app m; perflog_stop s app m")
    assert [1 <= record.value < 100 for record in records(perf)][1:] == [True, True]


def test_values_are_read_as_the_log_command_reads_them(sh, perf):
    texts = [
        "m 16",
        "m -1.5",
        "m 250ms",
        "m '7 us'",
        "m 2kB",
        "m .5s",
        "dtrsize 3",
        "SUBMIT-INLRMS 2",
    ]
    sh("\n".join(f"perflog_log app {text}" for text in texts))
    assert [(record.value, record.unit) for record in records(perf)] == [
        *[(16, "count"), (-1.5, "count"), (0.25, "s"), (7e-6, "s")],
        *[(2048, "B"), (0.5, "s"), (3, "B"), (2, "s")],
    ]


shell_texts = st.text(
    st.sampled_from(AWKWARD.replace("\0", "") + "\\'\"$`*?[]!&\x01")
    | st.characters(min_codepoint=1, exclude_categories=["Cs"]),
    max_size=5,
) | st.text("ab =", max_size=4)
shell_params = st.dictionaries(
    shell_texts.filter(lambda key: "=" not in key), shell_texts, max_size=4
)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@settings(max_examples=20)
@given(st.lists(st.tuples(st.just("m") | shell_texts.filter(bool), shell_params), max_size=8))
def test_the_shell_escapes_as_python_does(sh, perf, locale, calls):
    file = perf / "app.perflog"
    script, expected = "perflog_start s; perflog_stop s app m\n", [("m", {})]
    for metric, params in calls:
        words = shlex.join([metric, *(f"{key}={text}" for key, text in params.items())])
        script += f"perflog_stop s app {words}\n"
        expected.append((metric, params))
    sh(script, LC_ALL=locale)
    lines = file.read_bytes().splitlines()
    file.unlink()
    names = (os.uname().nodename, None, "app", "scan", None)
    assert [line[27:].rpartition(b", ")[0].decode() for line in lines] == [
        format_rest((*names, metric), params, 0, "s").rpartition(", ")[0]
        for metric, params in expected
    ]


def test_every_ascii_character_is_escaped_on_the_short_way_too(sh, perf):
    texts = [f"a{chr(code)}b" for code in range(1, 128)]
    sh('perflog_start s; for text; do perflog_stop s app m "k=$text"; done', *texts)
    lines = (perf / "app.perflog").read_text().splitlines()
    assert [line.split(", ")[7] for line in lines] == [f"k={escape_field(text)}" for text in texts]


def test_settings_and_arguments_stay_text(sh, tmp_path, monkeypatch):
    text = "$(echo run >&2)'\"`echo run >&2` *"
    conf = write_arcconf(tmp_path / "a", f"[common]\nhostname = {text}", perflogdir=tmp_path / text)
    monkeypatch.setenv("ARC_CONFIG", str(conf))
    script = 'perflog_start s; for n in 1 2; do perflog_stop s app "$1" "$1=$1"; done'
    sh(f'{script}; perflog_log app "$1" 1kB "$1=$1"', text)
    found = [(record.host, record.metric, record.params) for record in records(tmp_path / text)]
    assert found == [(text, text, {text: text})] * 3


def test_a_long_value_is_written_whole_or_cut_as_python_would(sh, perf):
    script = 'perflog_start s; perflog_stop s app m; perflog_stop s app m "k=$1" "l=$2"'
    sh(script, "x" * 5000, "%" * 100_000)
    params = records(perf)[1].params
    assert (params["k"], params["truncated"]) == ("x" * 5000, "yes")


@pytest.mark.parametrize("on", [True, False])
def test_the_exit_status_is_kept(sh, perf, monkeypatch, on):
    if not on:
        monkeypatch.delenv("PERFLOG_DIR")
    script = """
        fail() { return "$1"; }
        fail 3; perflog_start s; echo $?
        fail 4; perflog_stop s app m; echo $?
        fail 5; perflog_stop s app m; echo $?
        fail 6; perflog_log app m 1; echo $?
        perflog_time app t -- fail 7; echo $?
        fail 8; perflog_time app t -- echo -- 'a  b'; echo $?
    """
    assert sh(script, flags="-u").splitlines() == ["3", "4", "5", "6", "7", "-- a  b", "0"]
    assert perf.exists() == on
    assert [record.params for record in records(perf)[3:]] == [{"exitstatus": "7"}, {}] * on


def test_under_errexit_only_the_timed_command_can_end_the_script(sh, perf):
    script = """
        perflog_start s
        if false; then :; else perflog_stop s app m; fi
        false || perflog_log app m 1
        fail() { return 3; }
        perflog_time app t -- fail || echo $?
        perflog_time app t -- sh -c 'exit 4'
        echo too far
    """
    assert sh(script, status=4) == "3\n"
    assert [record.params.get("exitstatus") for record in records(perf)] == [None, None, "3", "4"]


def test_a_timed_function_keeps_errexit_and_its_variables_and_may_nest(sh, perf):
    script = """
        inner() { seen=$1; }
        outer() { perflog_time app inner -- inner yes; }
        perflog_time app outer k=v -- outer
        echo "$seen"
        fails() { false; echo too far; }
        perflog_time app m -- fails
    """
    assert sh(script, status=1) == "yes\n"
    assert [(r.metric, r.params) for r in records(perf)] == [("inner", {}), ("outer", {"k": "v"})]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("perflog_stop", "no perflog_start"),
        ("perflog_stop never app m", "no perflog_start"),
        ("perflog_stop s ../app m", "SYSTEM"),
        ("perflog_stop s app", "METRIC"),
        ("perflog_stop s app m slurm", "KEY=VALUE"),
        ("perflog_log app m", "VALUE"),
        ("perflog_log app m lots", "not a number"),
        ("perflog_time app m true || :", "after --"),
    ],
)
def test_a_mistake_is_named_and_the_script_goes_on(sh, perf, call, cause):
    script = f"perflog_start s; perflog_stop s app m; {call}; echo on"
    assert sh(script, stderr=cause) == "on\n"
    assert len(records(perf)) == 1


def test_a_bad_configuration_still_gives_functions(sh, tmp_path):
    conf = write_arcconf(tmp_path / "arc.conf", enable_perflog_reporting="maybe")
    script = "perflog_time app m -- echo ran"
    assert sh(script, start=EVAL, stderr="must be yes or no", ARC_CONFIG=str(conf)) == "ran\n"


def test_a_running_script_follows_the_switch(sh, tmp_path, monkeypatch):
    conf = write_arcconf(
        tmp_path / "a", perflogdir=tmp_path / "perf", enable_perflog_reporting="no"
    )
    monkeypatch.setenv("ARC_CONFIG", str(conf))
    script = """
        later() { _perflog_looked=$((_perflog_looked - 5)) _perflog_second=''; }
        perflog_log app m 1
        echo 'enable_perflog_reporting = yes' >>"$ARC_CONFIG"; later
        perflog_log app m 2
        mkdir "$ARC_CONFIG.d"
        printf '[custom:perflog]\\nenable_perflog_reporting = no\\n' >"$ARC_CONFIG.d/off.conf"
        later
        perflog_log app m 3
    """
    sh(script)
    assert [record.value for record in records(tmp_path / "perf")] == [2]


@pytest.mark.parametrize("kind", PLANTED)
def test_what_is_planted_is_not_written_and_the_loss_is_counted(sh, perf, tmp_path, kind):
    perf.mkdir(0o750)
    (tmp_path / "victim").write_text("precious")
    plant(kind, perf / "app.perflog", tmp_path / "victim")
    sh("perflog_start s; perflog_stop s app m; perflog_stop s app m; perflog_stop s other m")
    assert (tmp_path / "victim").read_text() == "precious"
    assert not (tmp_path / "created").exists()
    assert lost(records(perf / "other.perflog")) == {"shell": 2}


def test_a_link_put_in_place_of_a_file_in_use_is_not_followed(sh, perf, tmp_path):
    (tmp_path / "victim").write_text("precious")
    script = 'perflog_start s; perflog_stop s app m; ln -sf "$1" "$2"; perflog_stop s app m'
    sh(script, tmp_path / "victim", perf / "app.perflog")
    assert (tmp_path / "victim").read_text() == "precious"


def test_a_limit_on_file_size_does_not_kill_the_script(sh, perf):
    script = 'perflog_log app m 1 "k=$1"; perflog_log app m 2 "k=$1"; echo alive'
    assert sh(script, "x" * 700, start=f"ulimit -f 1; {EVAL}") == "alive\n"
    assert {record.value for record in parse((perf / "app.perflog").read_bytes())[0]} <= {1}


def test_concurrent_scripts_merge_no_lines_and_make_a_private_file(sh, perf):
    script = """
        umask 0
        for writer in 1 2 3 4 5 6; do
            for n in $(seq 15); do perflog_log app m "$writer$n" "k=$1"; done &
        done
        wait
    """
    sh(script, "x" * 850)
    assert len({record.value for record in records(perf)}) == len(records(perf)) == 90
    assert (perf / "app.perflog").stat().st_mode & 0o777 == 0o640


def test_bash_starts_no_process_for_a_record(perf):
    script = f"""{EVAL}
        perflog_log app m 1
        faults() {{ read -ra fields </proc/$$/stat; echo "${{fields[10]}}"; }}
        faults
        _perflog_looked=1
        for n in 1 2 3; do
            perflog_start s; perflog_stop s app m k=v; perflog_stop s app m 'k= é,\n'
            perflog_time app m -- :; perflog_log app m 5ms
        done
        faults
        (:)
        faults
    """
    # The page faults of a shell's children add up as it waits for each.
    before, after, forked = subprocess.check_output(["bash", "-euc", script]).split()
    assert before == after != forked
    assert len(records(perf)) == 13
