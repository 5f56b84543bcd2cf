"""Living with the real logrotate, between our runs and during them."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from perforator import rotation
from tests.interop.rigs.logrotate import ARC_RULE, Logrotate
from tests.support.commands import wait_for
from tests.support.site import HOUR, age, line

RULES = {
    "ARC's": ARC_RULE,
    "dateext": (*ARC_RULE, "dateext"),
    "delaycompress": (*ARC_RULE, "delaycompress"),
    "copytruncate": (*ARC_RULE, "copytruncate"),
    "xz": (*ARC_RULE, "compresscmd /usr/bin/xz", "compressext .xz"),
}
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


@every_rule
def test_logrotate_between_runs(site, rule):
    logrotate = Logrotate(site.directory, *rule)
    for _ in range(4):
        site.write()
        site.write(2, "data.perflog")
        logrotate.run()
        site.write()
        site.published()
        site.assert_exactly_once()
    assert {path.suffix for path in site.directory.iterdir()} <= {"", ".perflog"}


@every_rule
def test_old_logs_stay_old_when_logrotate_moves_and_compresses_them(site, rule):
    site.spool.rmdir()
    logrotate = Logrotate(site.directory, *rule)
    age(site.write(line(0), "notes.perflog"), 2 * HOUR)
    for _ in range(2):
        site.write()
        site.published()
        logrotate.run(check=False)  # With dateext, it refuses a second rotation on one day.
    site.published()
    site.assert_exactly_once()
    assert 0 in site.kept()


def test_a_run_takes_over_two_weeks_of_leftovers(site):
    logrotate = Logrotate(site.directory, *ARC_RULE)
    for _ in range(14):
        site.write()
        logrotate.run()
    assert site.perforator().stderr == ""
    site.assert_exactly_once()
    assert site.kept() == site.written


@every_rule
def test_logrotate_during_runs(site, rule):
    rule = [*rule, "rotate 100", "dateformat -%Y%m%d-%s"]
    logrotate, done, outcomes = Logrotate(site.directory, *rule), threading.Event(), []

    def publish_again_and_again():
        while not done.wait(0.002):
            outcomes.append(site.publish())

    publisher = threading.Thread(target=publish_again_and_again)
    publisher.start()
    try:
        for _ in range(40):
            for index in range(4):
                site.write(200, f"system{index}.perflog")
            # It complains when a file goes from under its hands.
            logrotate.run(check=False)
    finally:
        done.set()
        publisher.join()
    site.published()
    assert {outcome.exit_status for outcome in outcomes} == {0}
    site.assert_exactly_once()


class HeldCompression:
    """A logrotate whose compressor has written part of its output, and waits to be let go."""

    def __init__(self, site, tmp_path):
        self._gate = tmp_path / "go"
        script = tmp_path / "slow-gzip"
        script.write_text(
            f"#!/bin/sh\ngzip > {tmp_path}/packed\nhead -c 30 {tmp_path}/packed\n"
            f"until [ -e {self._gate} ]; do sleep 0.02; done\ntail -c +31 {tmp_path}/packed\n"
        )
        script.chmod(0o755)
        rule = (*ARC_RULE, f"compresscmd {script}", "compressext .gz")
        self.process = Logrotate(site.directory, *rule).start()
        packed = site.directory / "arex.perflog.1.gz"
        wait_for(lambda: packed.exists() and packed.stat().st_size, "the compressor")

    def finish(self):
        self._gate.touch()
        return self.process.wait(60)


def test_a_publish_while_logrotate_is_compressing(site, tmp_path):
    site.write(100)
    logrotate = HeldCompression(site, tmp_path)
    try:
        site.write(1)
        assert site.published().records == 1
    finally:
        assert logrotate.finish() == 0
    site.published()
    site.assert_exactly_once()


def test_a_file_claimed_just_as_logrotate_opened_it_is_one_file(site, tmp_path):
    site.write(100)
    logrotate = HeldCompression(site, tmp_path)
    try:
        (site.spool / "intake").mkdir(0o700, parents=True)
        (site.directory / "arex.perflog.1").rename(site.spool / "intake/arex.perflog.1")
        assert site.published().segments == 0
    finally:
        logrotate.finish()
    site.published()
    site.assert_exactly_once()


def test_a_logrotate_killed_while_compressing_loses_nothing(site, tmp_path):
    site.write(100)
    logrotate = HeldCompression(site, tmp_path)
    process = psutil.Process(logrotate.process.pid)
    for victim in [process, *process.children()]:
        victim.kill()
    logrotate.process.wait()
    (problem,) = site.publish(2 * HOUR).problems
    assert "arex.perflog.1.gz aside" in problem
    site.assert_exactly_once()


def test_a_file_that_logrotate_set_aside_as_backup_arrives(site):
    site.write()
    in_the_way = site.write(b"", "arex.perflog.1.gz.planted")
    in_the_way.write_bytes(subprocess.run(["gzip"], input=site.lines(), capture_output=True).stdout)
    hook = f"postrotate\nmv {in_the_way} {in_the_way.with_suffix('')}\nendscript"
    Logrotate(site.directory, *ARC_RULE, hook).run(check=False)
    assert len(list(site.directory.glob("*.backup"))) == 1
    site.published()
    site.assert_exactly_once()


def test_a_file_rotated_while_copytruncate_copies_it_is_not_sent_twice(site):
    live = site.write(50_000)
    logrotate = Logrotate(site.directory, "missingok", "rotate 14", "copytruncate")
    copy = site.directory / "arex.perflog.1"
    while True:
        process = logrotate.start()
        while not copy.exists():
            assert process.poll() is None or copy.exists()
        process.send_signal(signal.SIGSTOP)
        if process.returncode is None:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if live.stat().st_size:
            break
        process.send_signal(signal.SIGCONT)  # It was too quick for us.
        process.wait()
        copy.replace(live)
    try:
        site.published()
        assert not live.exists()
    finally:
        process.send_signal(signal.SIGCONT)
        process.wait()
    site.published()
    site.assert_exactly_once()


def test_we_never_hold_up_logrotate(site, monkeypatch):
    site.write()
    logrotate, rotate = Logrotate(site.directory, *ARC_RULE), rotation.rotate
    monkeypatch.setattr(rotation, "rotate", lambda *args: (logrotate.run(), rotate(*args)))
    site.published()
    site.published()
    site.assert_exactly_once()


@every_rule
def test_a_running_logger_follows_each_rotation(site, rule):
    program = (
        "import sys, perflog\nlog = perflog.get_logger('arex')\n"
        "for line in sys.stdin: log.value('numbered', int(line)); print(flush=True)"
    )
    logrotate = Logrotate(site.directory, *rule)
    with subprocess.Popen(
        [sys.executable, "-c", program],
        env={**os.environ, "ARC_CONFIG": str(site.arcconf)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as logger:
        for number in range(12):
            logger.stdin.write(b"%d\n" % number)
            logger.stdout.readline()
            (logrotate.run if number % 3 == 0 else site.published)()
    site.published()
    assert site.stored() == list(range(12))
    assert site.at_store()["rejected"] == 0
