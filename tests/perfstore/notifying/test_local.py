"""A host with no store: `perfstore refresh` tells, and `perfstore notify` checks."""

import re
import shutil
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from perflog.internal.errors import PerflogError
from perfstore.__main__ import main
from perfstore.commands import _local
from perfstore.incidents import casework
from perfstore.local import LocalCopy
from tests.perfstore.notifying.telling import heartbeat

HOST = "ce.example.org"


@pytest.fixture
def ce(tmp_path, mailbox, monkeypatch):
    monkeypatch.setattr(_local, "_NICENESS", 0)
    monkeypatch.delenv("PERFLOG_DIR", raising=False)
    directory, arcconf = tmp_path / "perfdata", tmp_path / "arc.conf"
    directory.mkdir(0o750)
    arcconf.write_text(
        f"[common]\nhostname = {HOST}\n[custom:perflog]\nenable_perflog_reporting = yes\n"
        f"perflogdir = {directory}\nperflog_mail = admin@example.org\n"
    )

    def run(*words):
        return CliRunner().invoke(main, [*words, "--config", str(arcconf)])

    def refresh():
        result = run("refresh")
        assert (result.exit_code, result.output) == (0, ""), result.exception

    def write(*sample):
        with (directory / "sysinfo.perflog").open("a") as file:
            file.write(heartbeat(HOST, *sample))

    return SimpleNamespace(**locals())


def standings(mailbox):
    return [subject.partition(":")[0] for subject in mailbox.subjects]


def test_deleting_the_cache_neither_repeats_nor_loses_a_mail(ce, mailbox):
    ce.write(9000, 55, 50, 45)
    mailbox.refusal = "451 Try later"
    ce.refresh()
    mailbox.refusal = None
    assert "the last message was not delivered" in ce.run("notify").output
    # The next run is a quarter of an hour later, when the receiver has rested.
    ledger = ce.directory / "notified.json"
    ledger.write_text(ledger.read_text().replace('"retry": ', '"retry": -'))
    for _ in range(2):
        shutil.rmtree(ce.directory / "cache")
        ce.refresh()
        assert standings(mailbox) == ["CRITICAL"]
    assert f"--for 2h --local --config {ce.arcconf}" in mailbox[0].get_content()
    assert ce.run("notify").exit_code == 0
    ce.write(5, *range(40, 0, -5))
    shutil.rmtree(ce.directory / "cache")
    ce.refresh()
    assert standings(mailbox) == ["CRITICAL", "ENDED"] and "recovered" in mailbox[1].get_content()


def test_a_frozen_sampler_is_told(ce, mailbox):
    ce.write(5, *range(240, 120, -5))
    ce.refresh()
    assert not mailbox  # The host may have been switched off.
    ledger = ce.directory / "notified.json"
    ledger.write_text(ledger.read_text().replace('"not_before": ', '"not_before": -'))
    ce.refresh()
    assert standings(mailbox) == ["CRITICAL"] and "host-silent" in mailbox[0].get_content()


@pytest.mark.parametrize(
    "error, cause", [(PerflogError("the cache is bad"), "cache is bad"), (SystemExit(9), "killed")]
)
def test_a_refresh_that_keeps_failing_is_told_once(ce, mailbox, monkeypatch, error, cause):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(LocalCopy, "refresh", fail)
        for told in (0, 0, 0, 0, 1, 1):
            assert ce.run("refresh").exit_code and len(mailbox) == told
    assert cause in mailbox[0].get_content()
    ce.refresh()
    ce.refresh()
    assert standings(mailbox) == ["WARNING", "ENDED"]


def test_records_that_cannot_be_judged_are_told_of(ce, mailbox, monkeypatch):
    monkeypatch.setattr(casework, "detect", lambda *_: 1 / 0)
    ce.write(5, 15, 10, 5)
    ce.refresh()
    assert not mailbox
    ledger = ce.directory / "notified.json"
    ledger.write_text(re.sub(r'"(since|resumed)": ', r"\g<0>-", ledger.read_text()))
    ce.refresh()
    ce.refresh()
    assert standings(mailbox) == ["WARNING"] and "could not be judged" in mailbox[0].get_content()


def test_a_bad_file_of_receivers_stops_no_mail_and_loses_no_message(ce, mailbox, hook, tmp_path):
    path = tmp_path / "receivers"
    ce.arcconf.write_text(f"{ce.arcconf.read_text()}perflog_notify = {path}\n")
    path.write_text(f"nonsense\n{hook.url()}\n")
    path.chmod(0o600)
    ce.write(9000, 55, 50, 45)
    ce.refresh()
    assert "FAILED   line 1 of" in ce.run("notify").output
    path.chmod(0o644)
    ce.write(5, *range(40, 0, -5))
    result = ce.run("refresh")
    assert result.exit_code == 2 and "chmod" in result.output
    assert (len(mailbox), len(hook)) == (2, 1)
    path.chmod(0o600)
    ce.refresh()
    assert hook.titles == mailbox.subjects
