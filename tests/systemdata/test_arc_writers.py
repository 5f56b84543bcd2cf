import grp
import os
import shutil
import signal
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from systemdata.arc_writers import arc_writers
from tests.support.commands import wait_for
from tests.support.hooks import Hooks
from tests.systemdata.sampling import configure, script

SERVICE = {"A-REX", "data staging"}
SCRIPTS = {"batch system scanner", "job submission"}
PROVIDER = {"information system"}
ALL = SERVICE | SCRIPTS | PROVIDER


class StandIn:
    """Stands in for a running A-REX: a process of that name, its files and its hooks."""

    def __init__(self, hooks):
        self.hooks, self.home, self.process = hooks, hooks.home, None
        script(hooks.real_bin / "sbatch", "")
        (self.home / "control").mkdir()

    def start(self, directory="perf", scripts="yes", provider="yes", release="this"):
        environ, settings = {}, f"[common/perflog]\nperflogdir={self.home / directory}\n"
        environ["ARC_LOCATION"] = self.hooks.arc
        if release == "this":
            self.hooks.install(scripts=scripts, provider=provider)
            environ["ARC_LOCATION"] = self.hooks.mirror
            settings += "[custom:perflog-origin]\n"
            settings += f"perflog_batch_scripts={scripts}\nperflog_infosys={provider}\n"
        command = [shutil.copy("/bin/sh", self.home / "arched"), "-c", "echo; read x"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        held = [] if self.hooks.held is None else [self.hooks.held]
        self.process = subprocess.Popen(command, env=environ, pass_fds=held, **pipes)
        self.process.stdout.readline()
        (self.home / "channel.pid").write_text(f"{self.process.pid}\n")
        (self.home / "channel.cfg").write_text(f"[arex]\n{settings if release else ''}")
        self.last_seen(heartbeat=0, staging=0)

    def last_seen(self, heartbeat, staging):
        """Make its last heartbeat and its last line so many seconds old."""
        (self.home / "control/gm-heartbeat").touch()
        os.utime(self.home / "control/gm-heartbeat", (time.time() - heartbeat,) * 2)
        stamp = time.strftime("%FT%TZ", time.gmtime(time.time() - staging))
        sampled = time.strftime(
            "%FT%T.000000Z, ce1, -, data, systemdata, -, m, -, 1 B", time.gmtime()
        )
        (self.hooks.perf / "data.perflog").write_text(f"{stamp}\tDTR_total\t0\t0 ns\n{sampled}\n")

    def silent(self, lrms="slurm", **options):
        arex = f"pidfile = {self.home}/channel.pid\ncontroldir = {self.home}/control"
        arc = f"[lrms]\nlrms = {lrms}\n[arex]\n{arex}"
        return silent(configure(self.home, arc, perflogdir=self.hooks.perf, **options))


@pytest.fixture
def arex(tmp_path, monkeypatch):
    monkeypatch.setattr("systemdata.probes.jobusers.channel_of", lambda _: tmp_path / "channel")
    with closing(Hooks(tmp_path)) as hooks:
        stand_in = StandIn(hooks)
        yield stand_in
        if stand_in.process:
            stand_in.process.kill()
            stand_in.process.communicate()


def silent(config):
    return {name: silence for name, silence in arc_writers(config).items() if silence}


def test_a_host_without_arex_has_no_writers(tmp_path):
    assert arc_writers(configure(tmp_path)) == {}


def test_a_stopped_arex_and_a_stale_pid_file(arex):
    assert "not running" in arex.silent()["A-REX"].cause
    (arex.home / "channel.pid").write_text("1\n")
    assert "not running" in arex.silent()["A-REX"].cause


def test_an_arex_started_without_the_hook(arex, tmp_path, monkeypatch):
    defaults = tmp_path / "arc-arex"
    monkeypatch.setattr("systemdata.arc_writers.START_FILES", [tmp_path / "missing", defaults])
    defaults.write_text("# . /usr/share/arc-perflog/etc/arc-arex.sh\n")
    arex.start(release=None)
    silences = arex.silent()
    assert silences.keys() == ALL
    assert all("enable" in one.remedy and one.needs_restart for one in silences.values())
    defaults.write_text(defaults.read_text().lstrip("# "))
    assert {one.remedy for one in arex.silent().values()} == {"restart A-REX when it suits you"}
    assert "switched off" in arex.silent(enable_perflog_reporting="no")["A-REX"].cause


def test_job_submission_needs_the_channel_and_no_group(arex):
    arex.start()
    assert arex.silent() == {}
    arex.hooks.install()  # As a second start does, which then finds A-REX running and gives up.
    ((name, silence),) = arex.silent().items()
    assert (name, "channel is closed" in silence.cause) == ("job submission", True)


def test_a_group_does_not_make_the_last_releases_hook_write(arex):
    arex.start(release="ab12fc9")
    silences = arex.silent(perflog_group="users")
    assert silences.keys() == SCRIPTS | PROVIDER
    assert all(silence.needs_restart for silence in silences.values())


@pytest.mark.parametrize(("part", "names"), [("scripts", SCRIPTS), ("provider", PROVIDER)])
def test_a_part_that_was_switched_off_needs_no_remedy(arex, part, names):
    arex.start(**{part: "no"})
    assert {name: one.remedy for name, one in arex.silent().items()} == dict.fromkeys(names)


def test_hooks_that_could_not_be_installed(arex):
    (arex.hooks.real_bin / "sbatch").unlink()
    arex.start()
    assert arex.silent().keys() == SCRIPTS
    assert "could not be installed" in arex.silent()["job submission"].cause
    assert {name: one.remedy for name, one in arex.silent("fork").items()} == dict.fromkeys(SCRIPTS)


def test_a_deleted_mirror_is_told_as_what_it_is(arex):
    arex.start()
    shutil.rmtree(arex.hooks.mirror)
    assert arex.silent()["A-REX"].cause.endswith("mirror is gone, so A-REX can submit no job")


def test_a_line_from_before_the_clock_was_set_back_is_no_sign_of_life(arex):
    arex.start()
    arex.last_seen(heartbeat=0, staging=-3600)
    assert arex.silent().keys() == {"data staging"}


def test_a_suspended_arex_is_not_writing(arex):
    arex.start()
    arex.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: psutil.Process(arex.process.pid).status() == psutil.STATUS_STOPPED)
    assert arex.silent().keys() == ALL


@pytest.mark.parametrize(
    ("heartbeat", "staging", "expected"),
    [(70, 70, ALL), (0, 70, {"data staging"}), (200, 0, set()), (900, 0, ALL - {"data staging"})],
)
def test_a_frozen_arex_is_not_writing_but_an_idle_one_is(arex, heartbeat, staging, expected):
    arex.start()
    arex.last_seen(heartbeat, staging)
    assert arex.silent().keys() == expected


def test_a_directory_that_is_another(arex):
    arex.start(directory="old")
    assert f"it writes to {arex.home}/old" in arex.silent()["A-REX"].cause


def test_a_directory_that_is_missing(arex):
    arex.start()
    shutil.rmtree(arex.hooks.perf)
    assert "No such file" in arex.silent()["batch system scanner"].cause


def arc5(tmp_path, switch):
    common = f'lrms="pbs"\nenable_perflog_reporting="{switch}"\nperflogdir="{tmp_path}/perfdata"'
    arc = f'[common]\n{common}\n[grid-manager]\ncontroldir="/c"'
    return silent(configure(tmp_path, arc, perflog_group="root")).keys() - PROVIDER


def test_a_supplementary_group_does_not_let_arc5s_scripts_write(tmp_path, monkeypatch):
    monkeypatch.setattr(grp, "getgrnam", lambda name: grp.struct_group((name, "", 4711, ["root"])))
    assert arc5(tmp_path, "expert-debug-on") == {"data staging", "job submission"}


@pytest.mark.parametrize(
    ("switch", "expected"),
    [("yes", SCRIPTS), ("expert-debug-on", {"data staging"}), ("no", SERVICE | SCRIPTS)],
)
def test_arc5_obeys_common(tmp_path, switch, expected):
    assert arc5(tmp_path, switch) == expected
