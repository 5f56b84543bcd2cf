"""`perforator` on a real host's terms: a disk that fills, other users, systemd and zstd."""

import errno
import os
import re
import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.site import DAY, HOUR

NOBODY = 65534


@pytest.fixture
def small_disk(site):
    options = "size=2m,mode=750"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", site.directory], check=True)
    yield
    subprocess.run(["umount", "--lazy", site.directory], check=True)


def fill(directory):
    with (directory / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as raised:
        while True:
            filler.write(bytes(4096))
    assert raised.value.errno == errno.ENOSPC


def test_on_a_full_disk_it_still_publishes_and_then_makes_room(site, small_disk):
    site.write(5000)
    fill(site.directory)
    site.published()
    site.assert_exactly_once()
    (problem,) = site.publish(2 * HOUR).problems
    assert "No space left" in problem
    assert not list(site.spool.glob(".*"))
    site.published(15 * DAY)
    assert site.spooled() == []
    site.write()
    site.published()
    site.assert_exactly_once()


def test_a_read_only_directory_is_one_line_and_loses_nothing(site, small_disk):
    site.write()
    subprocess.run(["mount", "-o", "remount,ro", site.directory], check=True)
    (message,) = site.perforator(status=1).stderr.splitlines()
    assert "Read-only file system" in message
    assert "Read-only file system" in site.perforator("check", status=1).stdout
    subprocess.run(["mount", "-o", "remount,rw", site.directory], check=True)
    site.published()
    site.assert_exactly_once()


def test_root_does_not_work_in_a_directory_that_another_user_can_rearrange(site):
    site.spool.rmdir()
    live = site.write()
    os.chown(site.directory, NOBODY, NOBODY)
    assert "run perforator as its owner" in site.perforator(status=1).stderr
    assert os.listdir(site.directory) == [live.name]
    jobs = [line for line in site.perforator("setup", "cron").stdout.splitlines() if "* *" in line]
    assert [job.split()[5] for job in jobs] == ["nobody"] * 3


def test_an_unreadable_key_is_named(site):
    os.chown(site.credential.key, NOBODY, NOBODY)
    site.write()
    # Root without the capabilities that let it read other users' files.
    limited = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    command = [*limited, sys.executable, "-m", "perforator", "--config", site.arcconf]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"cannot read the key {site.credential.key}: Permission denied" in result.stderr


def test_the_zstd_program_reads_a_bundle(site):
    content = b"".join(
        site.write(1, f"system{index:02}.perflog").read_bytes() for index in range(20)
    )
    site.published(2 * HOUR)
    (bundle,) = site.spooled()
    unpacked = subprocess.run(["zstd", "-dc", bundle], capture_output=True, check=True).stdout
    assert sorted(unpacked.splitlines()) == sorted(content.splitlines())


def test_systemd_accepts_the_units(site, tmp_path):
    site.arcconf = site.arcconf.rename(tmp_path / 'an "odd" 100%.conf')
    printed = site.perforator("setup", "systemd").stdout
    _, *parts = re.split(r"^# /etc/systemd/system/(\S+)\n", printed, flags=re.M)
    for name, unit in zip(parts[::2], parts[1::2]):
        (tmp_path / name).write_text(unit)
    units = [tmp_path / name for name in parts[::2]]
    result = subprocess.run(["systemd-analyze", "--man=no", "verify", *units], capture_output=True)
    assert (len(units), result.returncode, result.stderr) == (6, 0, b"")


def test_tmpfiles_makes_a_directory_that_only_its_owner_can_write_to(tmp_path):
    rule = ROOT / "etc/tmpfiles.d/arc-perflog.conf"
    subprocess.run(["systemd-tmpfiles", "--create", f"--root={tmp_path}", rule], check=True)
    assert (tmp_path / "var/log/arc/perfdata").stat().st_mode & 0o7777 == 0o750
