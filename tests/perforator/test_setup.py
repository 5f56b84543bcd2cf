import os
import shlex
import subprocess
import sys

import pytest

from perforator import schedules
from tests.support.commands import ROOT, run, write_arcconf

INSTALLED = (
    ["/opt/arc-perflog/bin/systemdata"],
    ["/opt/arc-perflog/bin/perforator"],
    ["/opt/arc-perflog/bin/perfstore", "refresh"],
    "root",
)


def test_the_cron_lines_work_from_anywhere_with_no_environment(site, tmp_path):
    arcconf = site.arcconf.rename(tmp_path / "it's 100%.conf")
    site.write()
    printed = run("perforator", "setup", "cron", "--config", arcconf.name, cwd=tmp_path).stdout
    sample, publish, refresh = (
        line.split(" ", 6) for line in printed.splitlines() if line[0] != "#"
    )
    assert sample[0].endswith("/5") and publish[0].endswith("/15")
    for *_, command in (sample, publish, refresh):
        assert "%" not in command.replace(r"\%", "")
        subprocess.run(command.replace(r"\%", "%"), shell=True, check=True, cwd="/", env={})
    site.assert_exactly_once()
    # On a Python that is too old for the store, the third line quietly does nothing.
    assert any(site.directory.glob("cache/*/archive/*.pack")) == (sys.version_info >= (3, 11))
    assert site.store.query("records", where=f'host = "{site.name}" and metric = loadavg')


def test_hosts_publish_at_different_minutes(tmp_path):
    def minute(host):
        arcconf = write_arcconf(tmp_path / "arc.conf", f"[common]\nhostname = {host}")
        return run("perforator", "setup", "cron", "--config", arcconf).stdout.splitlines()[-2][:2]

    assert minute("ce1.example.org") != minute("ce2.example.org")


def test_the_helper_line_has_an_absolute_path():
    line = run("perforator", "setup", "helper").stdout.splitlines()[-1]
    name, _, user, program, *arguments = shlex.split(line)
    assert (name, user, arguments[-3:]) == ("helper", ".", ["agent", "--config", "%F"])
    assert os.path.isabs(program) and os.access(program, os.X_OK)


def test_systemd_gets_six_units():
    printed = run("perforator", "setup", "systemd").stdout
    assert printed.count("# /etc/systemd/system/") == 6
    assert (printed.count("\nExecStart=/"), printed.count("\nRandomizedDelaySec=")) == (3, 2)


def test_odd_paths_stay_one_word():
    units = schedules.systemd_units(["/a b/s"], ["/p", '/5%"$x'], ["/5%/r", "refresh"], "arc")
    assert "Executable=/5%%/r\n" in units["perflog-refresh.service"]
    assert 'ExecStart="/a b/s"\nUser=arc\n' in units["systemdata.service"]
    assert 'ExecStart=/p "/5%%\\"$$x"\n' in units["perforator.service"]
    assert 'helper = . "/a b/p" agent' in schedules.helper(["/a b/p"])
    with pytest.raises(ValueError, match="plainer path"):
        schedules.helper(["/5%/p"])


def test_the_shipped_files_are_what_setup_prints():
    assert (ROOT / "etc/cron.d/arc-perflog").read_text() == schedules.cron(*INSTALLED, 7)
    for name, unit in schedules.systemd_units(*INSTALLED).items():
        assert (ROOT / "etc/systemd" / name).read_text() == unit
