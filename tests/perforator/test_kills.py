"""`kill -9` before each thing that a run changes or sends."""

import grp
import gzip
import itertools
import os
import signal
import sys
import threading

import pytest

import perflog
from perforator import bundles
from perforator.health import Health
from perforator.spool import Spool
from tests.support.site import HOUR, Site

_STEPS = {"os.rename", "os.remove", "os.mkdir", "os.utime", "os.chmod", "http.client.send"}


def killed_at(step, site, statuses=(0,)):
    """Publish in a child that is killed at its `step`th step. Return whether it had so many."""

    def count(event, args):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _STEPS) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    steps = itertools.count()
    if (child := os.fork()) == 0:
        status = 1
        try:
            sys.addaudithook(count)
            status = site.publish(2 * HOUR).exit_status
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (*statuses, -signal.SIGKILL)
    return status == -signal.SIGKILL


@pytest.mark.timeout(900)
def test_a_publisher_killed_at_any_step_loses_and_doubles_nothing(
    tmp_path, shared_store, monkeypatch
):
    monkeypatch.setattr(bundles, "_FEWEST_MEMBERS", 2)
    for step in itertools.count():
        site = Site(tmp_path / str(step), shared_store)
        site.configure(perflog_group=grp.getgrgid(os.getegid()).gr_name)
        site.write(2, "submission.perflog")
        site.write(1000, "arex.perflog")
        site.write(2, "arex.perflog.1")
        site.write(gzip.compress(site.lines(2)), "arex.perflog.2.gz")
        was_killed = killed_at(step, site)
        site.published(2 * HOUR)
        site.assert_exactly_once()
        kept = [record.value for path in site.spooled() for record in perflog.read(path)]
        assert sorted(kept) == site.written
        assert not list(site.spool.glob(".*"))
        if not was_killed:
            break
    assert step > 30
    assert any(path.name.startswith("bundle.") for path in site.spooled())


def test_a_publisher_killed_at_any_step_counts_what_it_dropped_once(tmp_path, shared_store):
    for step in itertools.count():
        site = Site(tmp_path / str(step), shared_store)
        site.configure(perflog_url=None, perflog_max_size="10K")
        for name in ("arex.perflog", "data.perflog"):
            site.write(os.urandom(20_000).hex().encode() + b"\n", name)
        was_killed = killed_at(step, site, statuses=(1,))
        site.publish(2 * HOUR)
        health = Health.load(Spool(site.directory))
        assert (health.dropped_files, health.dropped_records) == (2, 2)
        # Telling of a loss twice is possible, and keeping silent about it is not.
        files = [*site.directory.glob("*.perflog"), *site.spooled()]
        assert sum(record.value for path in files for record in perflog.read(path)) >= 2
        if not was_killed:
            break
    assert step > 10


@pytest.mark.timeout(900)
def test_a_store_killed_in_the_middle_of_a_run_loses_and_doubles_nothing(tmp_path, store):
    site = Site(tmp_path / "ce", store)
    for delay in (0, 0.01, 0.03):
        for index in range(30):
            site.write(200, f"system{index}.perflog")
        killer = threading.Timer(delay, store.kill)
        outcome = site.publish(report=lambda _, killer=killer: killer.ident or killer.start())
        killer.join()
        assert outcome.exit_status in (0, 75)
        store.start()
    site.published()
    site.assert_exactly_once()
