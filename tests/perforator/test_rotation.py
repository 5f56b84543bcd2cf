import grp
import os
import stat
import subprocess
import sys
import threading

import pytest

from perforator import rotation
from tests.support.site import DAY, HOUR, age, line

FIFTY_WRITERS = """
import os, sys, threading, time, perflog
log = perflog.get_logger("arex")

def write(first):
    for number in range(first, first + 200):
        log.value("numbered", number)
        time.sleep(0.003)

children = []
for index in range(25):
    if (pid := os.fork()) == 0:
        write(200 * index)
        os._exit(0)
    children.append(pid)
for index in range(25, 50):
    threading.Thread(target=write, args=[200 * index]).start()
sys.exit(any([os.waitpid(pid, 0)[1] for pid in children]))
"""


def test_fifty_forked_and_threaded_writers_are_rotated_meanwhile(site):
    env = {**os.environ, "ARC_CONFIG": str(site.arcconf)}
    writers = subprocess.Popen([sys.executable, "-c", FIFTY_WRITERS], env=env)
    while writers.poll() is None:
        site.published()
    site.published()
    assert writers.returncode == 0
    assert len(site.spooled()) > 1
    assert site.stored() == list(range(10_000))
    assert site.at_store()["rejected"] == 0


@pytest.mark.parametrize("idle", [0, DAY], ids=["busy file", "file idle for a day"])
def test_a_writer_paused_across_a_rotation_and_a_publish_loses_nothing(site, idle):
    live = site.write()
    age(live, idle)
    with live.open("ab", buffering=0) as paused:
        site.published()
        site.published()
        site.assert_exactly_once()
        paused.write(site.lines(1))
    assert site.published().records == 1
    site.assert_exactly_once()


def test_half_a_line_waits_for_its_other_half(site):
    site.write(1)
    whole = site.lines(1)
    site.write(whole[:-5])
    assert site.published().records == 1
    with site.spooled()[0].open("ab") as file:
        file.write(whole[-5:])
    site.published()
    site.assert_exactly_once()
    assert site.at_store()["rejected"] == 0


def test_a_torn_tail_goes_out_after_an_hour_and_counts_as_rejected(site):
    site.write(2)
    site.write(line(1000).replace(b"count\n", b"B"))
    assert site.published().rejected == 0
    assert site.published(HOUR - 60).segments == 0
    assert site.published(HOUR + 60).rejected == 1
    assert site.published(2 * HOUR).segments == 0
    site.assert_exactly_once()


def test_a_reused_name_and_identical_lines_all_arrive(site):
    for content in (line(7), line(7), line(7) * 3):
        site.write(content)
        site.published()
    assert site.stored() == [7] * 5


def test_a_reused_inode_with_new_content_arrives(site):
    site.write()
    site.published()
    live = site.spooled()[0].replace(site.directory / "arex.perflog")
    live.write_bytes(site.lines())
    site.published()
    site.assert_exactly_once()


def test_an_empty_file_and_strangers_stay_where_they_are(site):
    names = ["arex.perflog", "notes.txt", "arex.perflog.orig", ".arex.perflog", "x.perflog.raw"]
    # A person's copies. logrotate's own `.backup` follows the date and the hour.
    names += ["arex.perflog.backup", "arex.perflog.1.backup", "arex.perflog.2.gz.backup"]
    for name in names:
        site.write(b"" if name == "arex.perflog" else line(1), name)
    site.published()
    assert sorted(os.listdir(site.directory)) == sorted([*names, "spool"])


@pytest.mark.parametrize("stem", ["a b?#%2F", "é\n", "\udcff", "x" * 240, "bundle.small"])
def test_any_name_can_be_published(site, stem):
    site.write(1, f"{stem}.perflog")
    site.published(2 * HOUR)
    (site.spool / "ledger").unlink()
    site.published()
    site.assert_exactly_once()


@pytest.mark.parametrize("name", ["data.perflog", "data.perflog.1", "data.perflog.2.gz"])
@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_a_link_or_fifo_is_reported_and_not_published(site, tmp_path, name, plant):
    outside = tmp_path / "outside"
    outside.write_bytes(line(666))
    plant(outside, site.directory / name)
    site.write()
    outcome = site.publish()
    assert outcome.exit_status == 1
    assert [f"not published: {site.directory / name}: " in text for text in outcome.problems] == [
        True
    ]
    site.assert_exactly_once()
    assert outside.read_bytes() == line(666)


def test_a_directory_that_others_can_write_to_is_refused(site):
    live = site.write()
    site.directory.chmod(0o777)
    assert "chmod it to 0750" in site.perforator(status=1).stderr
    assert live.exists()


def test_a_link_in_place_of_the_spool_is_refused(site, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    site.spool.rmdir()
    site.spool.symlink_to(tmp_path / "elsewhere")
    site.write()
    assert "not a directory" in site.perforator(status=1).stderr
    assert not os.listdir(tmp_path / "elsewhere")


@pytest.fixture
def shared_file(site):
    site.configure(perflog_group=grp.getgrgid(os.getegid()).gr_name)
    site.published()
    return site.directory / "submission.perflog"


def test_a_group_file_is_never_missing_while_it_is_rotated(site, shared_file):
    done, faults = threading.Event(), []

    def job_user():
        while not done.wait(0.0002):
            try:
                descriptor = os.open(shared_file, os.O_WRONLY | os.O_APPEND)
            except OSError as error:
                faults.append(error)
                continue
            os.write(descriptor, site.lines(1))
            if stat.S_IMODE(os.fstat(descriptor).st_mode) != 0o660:
                faults.append("the wrong mode")
            os.close(descriptor)

    thread = threading.Thread(target=job_user)
    thread.start()
    try:
        while len(site.spooled()) < 15:
            site.published()
    finally:
        done.set()
        thread.join()
    site.published()
    assert faults == []
    site.assert_exactly_once()


def test_a_group_file_is_made_again_where_names_cannot_be_exchanged(site, shared_file, monkeypatch):
    monkeypatch.setattr(rotation, "_exchange", lambda *_: False)
    site.write(3, shared_file.name)
    site.published()
    site.assert_exactly_once()
    assert (stat.S_IMODE(shared_file.stat().st_mode), shared_file.stat().st_size) == (0o660, 0)
