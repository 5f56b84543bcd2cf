"""The command as a whole, against a real store."""

import os
import pty
import re
import stat
import subprocess
import sys

import pytest

from perflog.internal.config.load import load_config
from perflog.internal.errors import TryLaterError
from perforator.spool import Spool
from perforator.upload import connect
from tests.support.commands import SAMPLES, argv, run
from tests.support.site import Site, line

WRITER = """
import sys, perflog
log = perflog.get_logger("arex", buffered=int(sys.argv[1]) % 2 == 1)
for number in range(int(sys.argv[2])):
    log.value("counted", number, writer=sys.argv[1])
"""


def test_a_run_publishes_everything_and_prints_nothing(site):
    site.spool.rmdir()
    site.write(3)
    site.write(2, "data.perflog")
    result = site.perforator()
    assert (result.stdout, result.stderr) == ("", "")
    site.assert_exactly_once()
    assert not list(site.directory.glob("*.perflog"))
    assert stat.S_IMODE(site.spool.stat().st_mode) == 0o700
    assert [
        re.search(r"-[0-9a-f]{32}\.perflog$", path.name) is not None for path in site.spooled()
    ] == [True, True]


def test_a_second_run_adds_nothing_and_calls_nobody(site, front):
    site.write()
    site.perforator()
    site.perforator()
    site.assert_exactly_once()
    assert len(front.requests) == 1


def test_with_the_store_stopped_it_exits_75_and_the_next_run_delivers(tmp_path, store):
    site = Site(tmp_path / "ce", store)
    store.stop()
    site.write()
    (message,) = site.perforator(status=75).stderr.splitlines()
    assert f"cannot reach {store.url}: Connection refused" in message
    site.write()
    store.start()
    site.perforator()
    site.assert_exactly_once()


@pytest.mark.timeout(900)
def test_eight_processes_log_100000_records_each_while_it_runs_again_and_again(tmp_path, store):
    site, count = Site(tmp_path / "ce", store), 100_000
    env = {**os.environ, "ARC_CONFIG": str(site.arcconf)}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, str(index), str(count)], env=env)
        for index in range(8)
    ]
    while any(writer.poll() is None for writer in writers):
        site.published()
    assert [writer.returncode for writer in writers] == [0] * 8
    site.perforator()
    assert len(site.spooled()) > 1

    numbers = {str(index): [] for index in range(8)}
    for record in store.query("records"):
        numbers[record["params"]["writer"]].append(record["value"])
    assert all(sorted(found) == list(range(count)) for found in numbers.values())
    assert site.at_store()["rejected"] == 0


def test_arcs_own_files_arrive_whole_in_the_configured_zone(site):
    site.configure(perflog_timezone="Europe/Oslo")
    lines = 0
    for name in ("arex.perflog", "data.perflog", "submission.perflog"):
        site.write(content := (SAMPLES / "arc6-slurm" / name).read_bytes(), name)
        lines += content.count(b"\n")
    site.write(b"[2026-07-01 12:00:00] scan-slurm-job, ControldirTraversal: 0.134\n", "b.perflog")
    outcome = site.published()
    assert outcome.rejected == 0
    assert outcome.records >= lines
    where = f'host = "{site.name}" and metric = controldirscantiming'
    (record,) = site.store.query("records", where=where)
    assert record["time"] == "2026-07-01T10:00:00.000000Z"


def test_the_files_time_and_the_hosts_name_travel_with_it(site, front):
    os.utime(site.write(), (1_700_000_000.25, 1_700_000_000.25))
    site.published()
    assert float(front.requests[0].headers["Perflog-Modified"]) == 1_700_000_000.25
    assert front.requests[0].headers["Perflog-Host"] == site.name


@pytest.mark.parametrize("switch", ["no", None])
@pytest.mark.parametrize("command", [[], ["--dry-run"], ["check"], ["status"]])
def test_switched_off_it_touches_nothing(site, front, switch, command):
    site.configure(enable_perflog_reporting=switch)
    site.write()
    before = site.tree()
    site.perforator(*command, env={"PERFLOG_DIR": site.directory})
    assert site.tree() == before
    assert not front.requests


@pytest.mark.parametrize(
    "options", [{"enable_perflog_reporting": "maybe"}, {"perflog_url": "http://127.0.0.1"}]
)
def test_a_bad_value_is_exit_status_2(site, options):
    site.configure(**options)
    (message,) = site.perforator(status=2).stderr.splitlines()
    assert next(iter(options)) in message
    assert not any(site.spool.iterdir())


def test_a_dry_run_lists_what_would_go_and_changes_nothing(site, front):
    site.write()
    site.published()
    (done,) = site.spooled()
    live, leftover = site.write(1), site.write(1, "data.perflog.1")
    before = site.tree()
    listed = site.perforator("--dry-run").stdout
    assert f"{live}\n" in listed and f"{leftover}\n" in listed and done.name not in listed
    assert f"Would publish {2 * len(line(4))} B to {front.url}" in listed
    assert site.tree() == before
    assert len(front.requests) == 1


def test_without_a_url_it_only_rotates_and_a_url_set_later_gets_everything(site):
    site.configure(perflog_url=None)
    site.write()
    assert site.perforator().stderr == ""
    assert len(site.spooled()) == 1
    site.configure(perflog_url=site.store.url)
    site.published()
    site.assert_exactly_once()


def test_on_a_terminal_it_says_what_it_did(site):
    def on_terminal():
        ours, theirs = pty.openpty()
        subprocess.run(argv("perforator", "--config", site.arcconf), stderr=theirs, check=True)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            return screen.read(4096).decode()

    site.write()
    assert "Published 3 records" in on_terminal()
    assert "Nothing new" in on_terminal()
    site.configure(enable_perflog_reporting="no")
    assert "Switched off" in on_terminal()


def test_config_may_come_before_a_subcommand(site):
    assert str(site.directory) in run("perforator", "--config", site.arcconf, "status").stdout


def test_a_quick_run_rotates_only_the_named_files_over_an_open_session(site):
    site.write()
    other = site.write(line(0), "data.perflog")
    with connect(load_config(site.arcconf)) as session:
        assert site.published(rotate={"arex.perflog"}, session=session).records == 3
        site.write()
        assert site.published(rotate={"arex.perflog"}, session=session).records == 3
    site.assert_exactly_once()
    assert other.exists()


def test_a_held_lock_means_try_later(site):
    live = site.write()
    with Spool(site.directory).lock(0), pytest.raises(TryLaterError, match="another perforator"):
        site.publish()
    assert live.exists()


def test_several_publishers_at_once_deliver_exactly_once(site):
    for index in range(10):
        site.write(100, f"system{index}.perflog")
    command = argv("perforator", "--config", site.arcconf)
    publishers = [subprocess.Popen(command) for _ in range(3)]
    while any(publisher.poll() is None for publisher in publishers) and len(site.written) < 50_000:
        site.write(1)
    assert {publisher.wait() for publisher in publishers} <= {0, 75}
    site.published()
    site.assert_exactly_once()


def test_it_works_through_a_link_with_odd_characters_and_no_environment(site, tmp_path):
    link = tmp_path / "Tromsø's 100% [logs]"
    link.symlink_to(site.directory)
    site.configure(perflogdir=link)
    site.write(3, "å b\n.perflog")
    site.write(3, os.fsdecode(b"\xf8.perflog.1"))
    for command in (["--dry-run"], [], ["check"], ["status"]):
        words = argv("perforator", *command, "--config", site.arcconf)
        subprocess.run(words, env={"LC_ALL": "C"}, cwd="/", check=True, capture_output=True)
    site.assert_exactly_once()
