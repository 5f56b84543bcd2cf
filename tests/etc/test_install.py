"""The mirror of ARC's directory, and the shell hooks that it loads."""

import shutil
import subprocess

import pytest

from tests.support.commands import ROOT
from tests.systemdata.sampling import script


def test_the_mirror_shows_all_of_arc_and_changes_none_of_it(hooks):
    names = ["lib/arc/plugin", "share/doc/x", "share/arc/CEinfo.pl", "share/arc/scan_common.sh"]
    for name in names:
        script(hooks.arc / name, name)
    before = {name: (hooks.arc / name).read_text() for name in names}
    # The last is a restart by one of A-REX's own helpers.
    for changes in ({}, {"provider": "yes"}, {"scripts": "no"}, {"arc": hooks.mirror}):
        assert hooks.install(**changes) == ""
        assert {name: (hooks.arc / name).read_text() for name in names} == before
    ours = [name for name in names if not (hooks.mirror / name).samefile(hooks.arc / name)]
    assert ours == ["share/arc/scan_common.sh"]


def test_commands_that_are_not_timed_are_still_there(hooks):
    script(hooks.real_bin / "sacctmgr", "")
    hooks.install()
    assert (hooks.timed_bin / "sacctmgr").samefile(hooks.real_bin / "sacctmgr")


def test_a_command_is_missing_for_just_as_long_as_the_real_one(hooks):
    assert not (hooks.timed_bin / "sacct").exists()
    script(hooks.real_bin / "sacct", "echo installed later")
    assert subprocess.check_output([hooks.timed_bin / "sacct"]) == b"installed later\n"


@pytest.mark.parametrize("slowest", ["", "all"])
def test_the_provider_is_given_its_settings_and_arcs_own_location(hooks, slowest):
    shown = 'print "@ENV{qw(ARC_LOCATION PERFLOG_INFOSYS_DIR PERFLOG_INFOSYS_SLOWEST)} @ARGV"'
    (hooks.arc / "share/arc/CEinfo.pl").write_text(shown)
    package = shutil.copytree(ROOT / "etc", hooks.home / "package")
    (package / "perl/Perflog/Provider.pm").write_text("1;")  # The real one deletes its settings.
    hooks.install(package, provider="yes", slowest=slowest)
    output = subprocess.check_output([hooks.mirror / "share/arc/CEinfo.pl", "a b"], text=True)
    assert output == f"{hooks.arc} {hooks.perf} {slowest} a b"


def test_a_perl_that_lacks_a_module_is_named_and_the_provider_left_alone(hooks):
    provider = script(hooks.arc / "share/arc/CEinfo.pl", "")
    package = shutil.copytree(ROOT / "etc", hooks.home / "package")
    (package / "perl/Perflog/Logger.pm").write_text("use Time::Gone;")
    said = hooks.install(package, provider="yes")
    assert "Time/Gone.pm" in said
    assert "arc-perflog: the provider is not timed" in said
    assert (hooks.mirror / "share/arc/CEinfo.pl").samefile(provider)


def test_what_a_failed_start_with_the_same_process_id_left_is_no_obstacle(hooks, monkeypatch):
    leave = 'BEGIN { open F, ">", "$ENV{HOOKS}/$_.$$" for qw(call perflogdir) } 1;'
    (hooks.home / "Leave.pm").write_text(leave)
    monkeypatch.setenv("HOOKS", str(hooks.mirror / "perflog"))
    monkeypatch.setenv("PERL5OPT", f"-I{hooks.home} -MLeave")
    assert hooks.install(perflogdir=hooks.home) == ""


def run_scanner(hooks, shell, body, common=""):
    """Run `body` after the start that all of ARC's scanners have."""
    (hooks.arc / "share/arc/scan_common.sh").write_text(common)
    start = """
        pkgdatadir=$ARC_LOCATION/share/arc pkglibexecdir=$ARC_LOCATION/lib/arc
        init_perflog() { :; }
        . "$pkgdatadir/scan_common.sh" || exit
        init_perflog
    """
    path = script(hooks.home / "scanner", f"{start}\n{body}")
    environment = {"ARC_LOCATION": hooks.mirror, "PATH": "/usr/bin:/bin"}
    return subprocess.check_output(
        [shell, path], env=environment, stderr=subprocess.STDOUT, text=True
    )


WHERE = 'echo "$ARC_LOCATION $pkglibexecdir ${CONFIG_slurm_bin_path-}"'


def test_scripts_that_are_left_alone_see_only_arc(hooks):
    hooks.install(scripts="no")
    assert run_scanner(hooks, "sh", WHERE) == f"{hooks.arc} {hooks.arc}/lib/arc \n"
    (hooks.real_bin / "sbatch").unlink()
    assert "there is no sbatch in" in hooks.install()
    assert run_scanner(hooks, "sh", WHERE) == f"{hooks.arc} {hooks.arc}/lib/arc \n"


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_arcs_own_timers_survive_a_directory_that_is_oddly_named_or_gone(hooks, shell):
    odd = hooks.home / "perf data's *"
    odd.mkdir()
    hooks.install(perflogdir=odd)
    body = 'echo "[now] scan-slurm-job, JobHandling: 1" >> $perflogfile; echo carries on'
    assert run_scanner(hooks, shell, body) == "carries on\n"
    assert "JobHandling" in (odd / "backends.perflog").read_text()
    shutil.rmtree(odd)
    assert run_scanner(hooks, shell, body).endswith("carries on\n")


def test_the_hooks_outlive_the_package(hooks):
    package = shutil.copytree(ROOT / "etc", hooks.home / "it's a $package")
    hooks.install(package)
    shutil.rmtree(package)
    assert run_scanner(hooks, "sh", '"$CONFIG_slurm_bin_path/sbatch"') == ""
    assert [record.subsystem for record in hooks.drain()] == ["scan-slurm-job"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    ("definition", "is_timed"),
    [
        ("get_owner_uid () {", True),
        ("# get_owner_uid FILE\nget_owner_uid()\n{", True),
        ("first() { false && get_owner_uid x; }\nget_owner_uid () {", False),
        ("true &&\n  get_owner_uid () {", False),
    ],
)
def test_a_function_of_arcs_works_the_same_whether_or_not_it_can_be_timed(
    hooks, shell, definition, is_timed
):
    body = f"""
        uid=$(get_owner_uid /jobs/jobs/11e/341/249/869//local 'a b'); echo "$uid $?"
        echo 1 > {hooks.home}/lrms_job; echo "-1 Job failed" > {hooks.home}/lrms_done
    """
    common = f'{definition}\n  echo "$#:$2"; return 4\n}}\n'
    assert run_scanner(hooks, shell, body, common) == "2:a b 4\n"
    assert (hooks.home / "lrms_done").read_text() == "-1 Job failed\n"
    expected = {"lrms": "slurm", "jobid": "11e341249869", "finishstate": "failed"}
    assert [record.params for record in hooks.drain()] == [expected] * is_timed


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_arcs_listing_of_the_control_directory_stays_off(hooks, shell):
    body = '[ -z "$perflogdir" ] || perflog_common "$perflogdir" /control; echo carries on'
    assert run_scanner(hooks, shell, body, "perflog_common () { echo ls -l; }") == "carries on\n"
