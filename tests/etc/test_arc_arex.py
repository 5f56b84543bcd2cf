"""How arc-arex.sh reads arc.conf. With both hooks off, it changes nothing outside the test."""

import subprocess

import pytest

from tests.support.commands import ROOT

ON = "[custom:perflog]\nenable_perflog_reporting = yes\n"


def start(home, arcconf, scripts="No"):
    """Returns what the hook added to A-REX's copy of arc.conf, and what it printed."""
    (home / "arc.conf").write_text(arcconf, encoding="utf-8")
    (home / "arex.cfg").touch()
    settings = {"ARC_CONFIG": home / "arc.conf", "ARC_RUNTIME_CONFIG": home / "arex.cfg"}
    switches = {"PERFLOG_BATCH_SCRIPTS": scripts, "PERFLOG_INFOSYS": "no"}
    result = subprocess.run(
        ["bash", "-c", '. "$0"; exec echo started', ROOT / "etc/arc-arex.sh"],
        env={"PATH": "/usr/bin:/bin", **settings, **switches},
        cwd=home,
        capture_output=True,
        text=True,
    )
    assert result.stdout == "started\n"
    return (home / "arex.cfg").read_text(), result.stderr


@pytest.mark.parametrize(
    "form", [str, lambda text: f"\ufeff{text}", lambda text: text.replace("\n", " \r\n")]
)
def test_a_file_as_editors_save_it_switches_the_writers_on(tmp_path, form):
    directory = tmp_path / "perf data"
    added, said = start(tmp_path, form(f"{ON}perflogdir = {directory}\n"))
    assert added.endswith(f"[common/perflog]\nperflogdir={directory}\n")
    assert (directory.stat().st_mode & 0o777, said) == (0o750, "")


def test_a_relative_directory_is_refused_and_arex_still_starts(tmp_path):
    added, said = start(tmp_path, f"{ON}perflogdir = perf\n")
    assert "perflogdir = perf is not an absolute path" in said
    assert "[common/perflog]" not in added


@pytest.mark.parametrize("mode", [0o1777, 0o770])
def test_arcs_writers_are_kept_out_of_a_directory_that_others_can_write_to(tmp_path, mode):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(mode)
    (tmp_path / "link").symlink_to("open")
    added, said = start(tmp_path, f"{ON}perflogdir = {tmp_path}/link\n")
    assert f"others can write to {tmp_path}/link" in said
    assert "[common/perflog]" not in added


@pytest.mark.parametrize("typed", ["off", "false", "0"])
def test_another_word_for_no_leaves_the_scripts_alone_too(tmp_path, typed):
    added, said = start(tmp_path, ON.replace("yes", "no"), scripts=typed)
    assert "perflog_batch_scripts=no\n" in added
    assert f"PERFLOG_BATCH_SCRIPTS={typed} is neither yes nor no" in said


def test_with_the_switch_off_helpers_are_still_told_where_it_is(tmp_path):
    added, _ = start(tmp_path, ON.replace("yes", "no"))
    assert f"[custom:perflog-origin]\npath={tmp_path}/arc.conf\n" in added
    assert "[common/perflog]" not in added
