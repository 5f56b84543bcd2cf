"""`perflog_group`, and directories that are not root's, with real unprivileged users."""

import grp
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import click
import pytest

from tests.perflog.written import records
from tests.support.commands import ROOT, run, wait_for, write_arcconf

GROUP = "users"
MEMBERS = ("nobody", "daemon")
OUTSIDER = "bin"

SUBMIT = """
eval "$(python3 -m perflog shell --subsystem submit)"
perflog_time submission m "user=$(id -un)" -- true
"""
LOGGER = "import perflog; perflog.get_logger('backends').value('m', 1)"


class Host:
    """A directory that every user can reach, with the package in it. Ours may be root's alone."""

    def __init__(self, home):
        home.chmod(0o755)
        for package in (ROOT / "perflog", Path(click.__file__).parent):
            shutil.copytree(package, home / "lib" / package.name)
        self.home, self.perf, self.conf = home, home / "log" / "perf", home / "arc.conf"
        self.configure(perflog_group=GROUP)
        subprocess.run(["chmod", "-R", "a+rX", home], check=True)

    def configure(self, **options):
        write_arcconf(self.conf, perflogdir=self.perf, **options).chmod(0o644)

    def as_root(self, program, *args, **options):
        return run(program, *args, env={"ARC_CONFIG": self.conf}, umask=0o077, **options)

    def start(self, user, script, shell="bash"):
        environment = {"PYTHONPATH": self.home / "lib", "ARC_CONFIG": self.conf}
        return subprocess.Popen(
            [shell, "-euc", script],
            user=user,
            group=pwd.getpwnam(user).pw_gid,
            extra_groups=[GROUP] if user in MEMBERS else [],
            env={"PATH": "/usr/bin:/bin", **environment},
            cwd=self.home,
            umask=0o077,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def as_user(self, user, script, shell="bash", status=0):
        with self.start(user, script, shell) as process:
            said = process.stdout.read()
        assert process.returncode == status, said
        return said


@pytest.fixture
def host():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        yield Host(Path(home))


def mode(path):
    return path.stat().st_mode & 0o7777


def test_members_log_from_shell_and_python_and_others_cannot(host):
    host.as_root("perforator")
    assert (mode(host.perf), host.perf.stat().st_gid) == (0o750, grp.getgrnam(GROUP).gr_gid)
    for user, shell in zip(MEMBERS, ("bash", "dash")):
        assert host.as_user(user, f'{SUBMIT}python3 -c "{LOGGER}"', shell) == ""
    assert "Permission denied" in host.as_user(OUTSIDER, f'{SUBMIT}python3 -c "{LOGGER}"')
    submitted = records(host.perf / "submission.perflog")
    assert [record.params["user"] for record in submitted] == list(MEMBERS)
    assert len(records(host.perf / "backends.perflog")) == 2


def test_a_member_can_touch_nothing_but_the_two_files(host):
    host.as_root("perflog", "log", "arex", "m", 1)
    before = sorted(host.perf.iterdir())
    for attempt in ("ln -s x new.perflog", "rm -f backends.perflog", "cat arex.perflog"):
        assert "Permission denied" in host.as_user("nobody", f"cd log/perf; {attempt}", status=1)
    for system in ("arex", "new"):
        said = host.as_user("nobody", f"python3 -m perflog log {system} m 1", status=1)
        assert "Permission denied" in said
    assert sorted(host.perf.iterdir()) == before


def test_members_lose_nothing_while_perforator_rotates(host):
    host.as_root("perforator")
    script = f"""{SUBMIT}
        count=1
        until [ -e stop ]; do perflog_log submission m 1; count=$((count + 1)); sleep 0.002; done
        echo $count
    """
    writers = [host.start(user, script) for user in MEMBERS]
    live = host.perf / "submission.perflog"
    try:
        for _ in range(4):
            wait_for(lambda: live.stat().st_size)
            host.as_root("perforator")
    finally:
        (host.home / "stop").touch()
    count = sum(int(writer.communicate()[0]) for writer in writers)
    assert len(list((host.perf / "spool").glob("submission*"))) == 4
    assert [record.metric for record in records(live, host.perf / "spool")] == ["m"] * count
    assert mode(live) == 0o660


def test_taking_the_option_away_closes_the_files_to_the_group(host):
    host.as_root("perflog", "log", "arex", "m", 1)
    host.configure()
    host.as_root("perflog", "log", "arex", "m", 1)
    host.as_user("nobody", SUBMIT)
    assert records(host.perf / "submission.perflog") == []


def test_a_group_that_does_not_exist_is_a_configuration_error(host):
    host.configure(perflog_group="no-such-group")
    assert "no such group" in host.as_root("perflog", "log", "arex", "m", 1, status=2).stderr


def test_root_does_not_shut_the_directorys_owner_out_nor_trust_its_links(host):
    host.configure()
    host.perf.mkdir(0o750, parents=True)
    shutil.chown(host.perf, "daemon")
    assert "_perflog_way=command" in host.as_root("perflog", "shell").stdout
    host.as_user("root", SUBMIT)
    host.as_user("daemon", SUBMIT)
    assert [record.params["user"] for record in records(host.perf)] == ["root", "daemon"]

    host.perf.rename(host.home / "elsewhere")
    host.perf.symlink_to(host.home / "elsewhere")
    host.as_root("perflog", "log", "arex", "m", 1)
    os.lchown(host.perf, pwd.getpwnam("daemon").pw_uid, -1)
    assert "another user's link" in host.as_root("perflog", "log", "arex", "m", 1, status=1).stderr


def test_a_boot_leaves_the_directory_to_an_arex_that_is_not_root(tmp_path):
    directory = tmp_path / "var/log/arc/perfdata"
    directory.mkdir(parents=True)
    shutil.chown(directory, "daemon", GROUP)
    rule = ROOT / "etc/tmpfiles.d/arc-perflog.conf"
    subprocess.run(["systemd-tmpfiles", "--create", f"--root={tmp_path}", rule], check=True)
    assert (directory.owner(), directory.group(), mode(directory)) == ("daemon", GROUP, 0o750)
