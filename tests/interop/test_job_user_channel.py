"""The job users' channel and the mirror, as real users who share no group."""

import pwd
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.hooks import Hooks
from tests.systemdata.sampling import script

USERS = ("nobody", "daemon")


@pytest.fixture
def hooks():
    with tempfile.TemporaryDirectory(dir="/tmp") as home, closing(Hooks(Path(home))) as made:
        script(made.real_bin / "sbatch", "")
        subprocess.run(["chmod", "-R", "a+rX", home, made.real_bin], check=True)
        made.perf.chmod(0o750)
        yield made


def as_user(user, hooks, command):
    """Run as A-REX runs a submit script: with the user's primary group alone."""
    return subprocess.run(
        ["sh", "-c", command],
        user=user,
        group=pwd.getpwnam(user).pw_gid,
        extra_groups=[],
        env={"PATH": "/usr/bin:/bin", "_PERFLOG_CALLER": f"submit {user}"},
        cwd=hooks.home,
        capture_output=True,
        text=True,
        timeout=60,
    )


def test_each_user_records_and_none_can_read_or_erase_anothers_records(hooks):
    hooks.install()
    hooks.accept(*USERS)
    for user in USERS:
        hooks.collect()
        assert as_user(user, hooks, "mirror/perflog/bin/sbatch").returncode == 0
    refused = [
        "cat channel/pipe",
        "cat /proc/self/fd/3 3> channel/pipe",
        "rm -f channel/pipe",
        "ls channel/collected",
        "touch channel/spans/job",
        "touch channel/new",
        "touch mirror/perflog/call",
        "rm -f mirror/perflog/bin/sbatch",
        "rm -f mirror/share/arc/scan_common.sh",
        "ls perf",
    ]
    for attempt in refused:
        assert "Permission denied" in as_user("nobody", hooks, attempt).stderr, attempt
    as_user("nobody", hooks, ": > channel/pipe; channel/record collect; channel/record begin")
    as_user("nobody", hooks, "_PERFLOG_CALLER='scan ' mirror/perflog/bin/sbatch")
    assert [record.params["jobid"] for record in hooks.drain()] == list(USERS)


def test_nothing_is_setuid_and_only_the_pipe_is_open_to_writing(hooks):
    hooks.install(provider="yes")
    paths = [path for top in (hooks.mirror, hooks.channel) for path in (top, *top.rglob("*"))]
    special = [path for path in paths if not path.is_symlink() and path.stat().st_mode & 0o6022]
    assert special == [hooks.channel / "pipe"]


def test_a_mirror_that_job_users_cannot_reach_is_refused(hooks):
    trial = {"trial-uid": pwd.getpwnam("nobody").pw_uid}
    assert hooks.install(**trial) == ""
    hooks.mirror.chmod(0o700)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        hooks.install(**trial)
    assert "job users cannot run programs in" in failure.value.output
