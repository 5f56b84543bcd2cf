import os
import signal
import subprocess

import pytest

import perflog
from perflog.internal.records.metrics import find_metric
from tests.support.commands import argv, run, wait_for
from tests.systemdata.sampling import configure, make_controldir, script
from tests.systemdata.test_batch import hanging_squeue, has_ended


@pytest.fixture(autouse=True)
def arc_location(tmp_path, monkeypatch):
    monkeypatch.setenv("ARC_LOCATION", str(tmp_path))


def statuses(records):
    return {r.params["probe"]: r.params["status"] for r in records if r.metric == "probetiming"}


def test_a_compute_element_is_sampled_in_silence_and_learns_its_version(tmp_path):
    root = make_controldir(tmp_path / "control", [("processing", "INLRMS")])
    (root / "dtr.state").touch()
    script(tmp_path / "sbin/arched", "echo arched version 6.17.0")
    config = configure(tmp_path, f"[lrms]\nlrms = fork\n[arex]\ncontroldir = {root}")
    result = run("systemdata", "--config", config.path)
    assert (result.stdout, result.stderr) == ("", "")

    records = list(perflog.read(config.directory / "sysinfo.perflog"))
    assert {record.version for record in records} == {"ARC 6.17.0"}
    assert {"arcjobs", "batchjobs", "arcdtrs", "diskfree"} <= {record.metric for record in records}
    assert [record.value for record in records if record.metric == "controldirfiles"] == [4]
    for record in records:
        row = find_metric(record.metric)
        assert (record.system, record.unit) == (row.system, row.unit)
        assert set(record.params) <= set(row.parameters)

    run("perflog", "log", "arex", "later", "1s", env={"ARC_CONFIG": config.path})
    assert next(perflog.read(config.directory / "arex.perflog")).version == "ARC 6.17.0"


def test_a_laptop_is_sampled_for_what_it_has(tmp_path):
    for _ in range(2):
        run("systemdata", env={"PERFLOG_DIR": "perf"}, cwd=tmp_path)
    records = list(perflog.read(tmp_path / "perf/sysinfo.perflog"))
    assert sum(record.metric == "memtotal" for record in records) == 2
    assert not {"arcjobs", "batchjobs", "controldirfiles"} & {record.metric for record in records}
    found = statuses(records)
    assert (found["cpu"], found["arcjobs"], found["arcversion"]) == ("ok", "nodata", "nodata")


@pytest.mark.parametrize("switch", ["no", None])
def test_switched_off_nothing_is_made_or_run(tmp_path, switch):
    script(tmp_path / "sbin/arched", f"touch {tmp_path}/ran")
    config = configure(tmp_path, enable_perflog_reporting=switch)
    assert run("systemdata", "--config", config.path).stderr == ""
    assert not config.directory.exists()
    assert not (tmp_path / "ran").exists()


def test_print_ignores_the_switch_makes_nothing_and_names_failures(tmp_path):
    script(tmp_path / "squeue", r"printf 'no \033[2J controller' >&2; exit 1")
    arc = f"[lrms]\nlrms = slurm\nslurm_bin_path = {tmp_path}"
    config = configure(tmp_path, arc, enable_perflog_reporting="no")
    result = run("systemdata", "--print", "--config", config.path)
    (tmp_path / "printed").write_text(result.stdout)
    found = statuses(perflog.read(tmp_path / "printed"))
    assert (found["load"], found["batchjobs"]) == ("ok", "failed")
    assert r"batchjobs: failed: squeue ended with status 1: no \x1b[2J controller" in result.stderr
    assert not config.directory.exists()


def test_a_bare_environment_and_odd_paths_give_the_same_sample(tmp_path):
    def make_bare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.umask(0o077)
        for stream in (0, 1):
            os.close(stream)

    root = make_controldir(tmp_path / "é,;=[1]", [("processing", "INLRMS")])
    (tmp_path / "link").symlink_to(root)
    script(root / "squeue", "exit 1")
    arc = f"[lrms]\nlrms = slurm\nslurm_bin_path = {root}\n"
    arc += f"[arex]\ncontroldir = {tmp_path}/link\nsessiondir = {root}"
    config = configure(tmp_path, arc, perflogdir=tmp_path / "perf [é] data")
    command = argv("systemdata", "--config", config.path)
    subprocess.run(command, env={}, preexec_fn=make_bare, check=True)
    records = list(perflog.read(config.directory / "sysinfo.perflog"))
    assert {p for p, status in statuses(records).items() if status == "failed"} == {"batchjobs"}
    jobs = {r.params["state"]: r.value for r in records if r.metric == "arcjobs"}
    assert jobs["INLRMS"] == 1
    assert str(root) in [r.params["path"] for r in records if r.metric == "fslatency"]


def test_a_bad_switch_is_a_configuration_error(tmp_path):
    (tmp_path / "arc.conf").write_text("[custom:perflog]\nenable_perflog_reporting = maybe\n")
    assert "yes or no" in run("systemdata", "--config", tmp_path / "arc.conf", status=2).stderr


def test_a_directory_that_others_can_write_to_is_one_line_of_error(tmp_path):
    config = configure(tmp_path)
    config.directory.mkdir()
    config.directory.chmod(0o777)
    (line,) = run("systemdata", "--config", config.path, status=1).stderr.splitlines()
    assert "chmod" in line
    assert not list(config.directory.iterdir())


def test_a_command_that_is_stopped_takes_squeue_with_it(tmp_path):
    with subprocess.Popen(argv("systemdata", "--config", hanging_squeue(tmp_path).path)) as command:
        wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        command.terminate()
    wait_for(lambda: has_ended(tmp_path / "pid"))
