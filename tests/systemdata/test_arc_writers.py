import shutil
import subprocess

import pytest

from systemdata.arc_writers import arc_writers
from tests.systemdata.sampling import configure, script

SERVICE = {"A-REX", "data staging"}
SCRIPTS = {"batch system scanner", "job submission"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))
    return lambda version: script(tmp_path / "sbin/arched", f"echo arched version {version}")


@pytest.fixture
def start_arex(tmp_path, install):
    """Stands in for a running A-REX: a process of that name, its pid file and its settings."""
    started = []

    def start(service=None, scripts=None):
        environ = {"CONFIG_enable_perflog_reporting": "expert-debug-on"} if scripts else {}
        command = [shutil.copy("/bin/sh", tmp_path / "arched"), "-c", "echo; read x"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environ["CONFIG_perflogdir"] = str(scripts)
        started.append(subprocess.Popen(command, env=environ, **pipes))
        started[0].stdout.readline()
        (tmp_path / "arex.pid").write_text(f"{started[0].pid}\n")
        block = f"[common/perflog]\nperflogdir={service}\n" if service else ""
        (tmp_path / "arex.cfg").write_text(f"[arex]\n{block}")

    install("6.17.0")
    (tmp_path / "perfdata").mkdir()
    yield start
    for process in started:
        process.communicate()


def arc6(tmp_path, lrms="slurm", **options):
    arc = f"[lrms]\nlrms = {lrms}\n[arex]\npidfile = {tmp_path}/arex.pid"
    return configure(tmp_path, arc, **options)


def silent(config):
    silences = {name: silence for name, silence in arc_writers(config) if silence}
    assert silences.pop("information system").remedy is None
    return silences


def test_a_host_without_arex_has_no_writers(tmp_path):
    assert arc_writers(configure(tmp_path)) == []


def test_a_stopped_arex_and_a_stale_pid_file(tmp_path, install):
    assert "not running" in silent(arc6(tmp_path))["A-REX"].cause
    (tmp_path / "arex.pid").write_text("1\n")
    assert "not running" in silent(arc6(tmp_path))["A-REX"].cause


def test_an_arex_started_without_the_hook(tmp_path, start_arex):
    start_arex()
    silences = silent(arc6(tmp_path))
    assert silences.keys() == SERVICE | SCRIPTS
    assert all("arc-arex.sh" in silence.remedy for silence in silences.values())
    assert "switched off" in silent(arc6(tmp_path, enable_perflog_reporting="no"))["A-REX"].cause


def test_submit_scripts_also_need_a_group(tmp_path, start_arex):
    start_arex(tmp_path / "perfdata", tmp_path / "perfdata")
    assert silent(arc6(tmp_path, perflog_group="users")) == {}
    ((name, silence),) = silent(arc6(tmp_path)).items()
    assert (name, "perflog_group" in silence.remedy) == ("job submission", True)


def test_some_back_ends_leave_no_way(tmp_path, start_arex, install):
    start_arex(tmp_path / "perfdata", tmp_path / "perfdata")
    remedies = {name: silence.remedy for name, silence in silent(arc6(tmp_path, "fork")).items()}
    assert remedies == dict.fromkeys(SCRIPTS)
    assert silent(arc6(tmp_path, "condor", perflog_group="users")) == {}
    install("7.0.0")
    assert silent(arc6(tmp_path, "condor", perflog_group="users")).keys() == {
        "batch system scanner"
    }


def test_a_directory_that_is_another_or_is_missing(tmp_path, start_arex):
    start_arex(tmp_path / "old", tmp_path / "perfdata")
    (tmp_path / "perfdata").rmdir()
    silences = silent(arc6(tmp_path))
    assert f"it writes to {tmp_path}/old" in silences["A-REX"].cause
    assert "No such file" in silences["batch system scanner"].cause


@pytest.mark.parametrize(
    ("version", "switch", "expected"),
    [
        ("5.2.1", "yes", set()),
        ("5.2.2", "yes", SCRIPTS),
        ("5.4.4", "expert-debug-on", {"data staging"}),
        ("5.4.4", "no", SERVICE | SCRIPTS),
    ],
)
def test_arc5_obeys_common(tmp_path, install, version, switch, expected):
    install(version)
    common = f'lrms="pbs"\nenable_perflog_reporting="{switch}"\nperflogdir="{tmp_path}/perfdata"'
    arc = f'[common]\n{common}\n[grid-manager]\ncontroldir="/c"'
    assert silent(configure(tmp_path, arc, perflog_group="users")).keys() == expected
