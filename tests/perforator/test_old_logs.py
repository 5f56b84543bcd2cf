"""Files that were there before reporting was on, on a host that was switched on by hand."""

import gzip
import os

import pytest
from click.testing import CliRunner

from perflog.internal.config.load import load_config
from perforator.__main__ import main
from perforator.backlog import backlog
from perforator.old_logs import NOTE
from perforator.strays import strays
from tests.support.commands import SAMPLES
from tests.support.site import DAY, age, line


@pytest.fixture
def old(site):
    """The old logs, by path, with their content. They hold the numbers from 101."""
    site.spool.rmdir()
    logs = {
        site.write(line(101), "notes.perflog"): 400 * DAY,
        site.write(line(102), "arex.perflog.1"): DAY,
        site.write(gzip.compress(line(103)), "arex.perflog.2.gz"): 30 * DAY,
    }
    for path, seconds in logs.items():
        age(path, seconds)
    return {path: path.read_bytes() for path in logs}


def perforator(site, *options):
    result = CliRunner().invoke(main, [*options, "--config", str(site.arcconf)])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("has_store", [True, False])
def test_they_are_neither_sent_nor_deleted(site, old, has_store):
    if not has_store:
        site.configure(perflog_url=None, perflog_max_size="1K")
    site.write()
    for later in (0, 0, 60 * DAY):
        site.published(later)
    assert {path: path.read_bytes() for path in old} == old
    assert site.stored() == (site.written if has_store else [])


def test_they_are_no_backlog_and_are_named_once_with_the_way_to_ask(site, old):
    config = load_config(site.arcconf)
    assert backlog(config, 0, []) == []
    ((_, reason, is_meant_to_stay),) = strays(config)
    assert is_meant_to_stay and "2 other files" in reason and "--take-old-logs" in reason


def test_they_stay_old_through_logrotate_and_its_new_leftovers_go(site, old):
    site.published()
    plain, packed = site.directory / "arex.perflog.1", site.directory / "arex.perflog.3.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    os.utime(packed, (0, int(plain.stat().st_mtime)))
    plain.unlink()
    (site.directory / "notes.perflog").rename(site.directory / "notes.perflog.1")
    age(site.write(name="arex.perflog.1"), 5 * DAY)  # Whatever the clock said.
    site.published()
    site.assert_exactly_once()


def test_one_that_is_written_again_goes(site, old):
    site.published()
    site.write(1, "notes.perflog")
    site.published()
    assert site.stored() == [1, 101]


def test_the_administrator_can_ask_for_them(site, old):
    site.published()
    rehearsed = perforator(site, "--take-old-logs", "--dry-run")
    assert all(str(path) in rehearsed for path in old) and "not published" not in rehearsed
    assert site.published().records == 0
    perforator(site, "--take-old-logs")
    assert site.stored() == [101, 102, 103]


def test_what_is_newer_than_the_switch_goes_however_late_the_first_run(site, monkeypatch):
    site.spool.rmdir()
    written = site.arcconf.stat().st_ctime + 60
    os.utime(site.write(), (written, written))
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: written + DAY)
        assert len(backlog(load_config(site.arcconf), written + DAY, [])) == 1


@pytest.mark.parametrize(
    ("note", "cause"), [("{", "damaged"), ('{"format": 2, "modified": []}', "of a later release")]
)
def test_a_note_that_cannot_be_read_stops_the_run_before_any_old_log_goes(site, old, note, cause):
    site.published()
    (site.directory / NOTE).write_text(note)
    (problem,) = site.publish().problems
    assert f"{NOTE}: {cause}" in problem and site.stored() == []


def test_a_note_of_format_1_still_keeps_its_log_back(site):
    (site.directory / NOTE).write_bytes((SAMPLES / "old-logs-1.json").read_bytes())
    kept = site.write(line(101), "arex.perflog.1")
    os.utime(kept, (0, 1772323200))
    site.write()
    site.published()
    assert (kept.read_bytes(), site.stored()) == (line(101), site.written)


def test_old_files_that_no_run_could_take_are_no_fault(site):
    site.spool.rmdir()
    (site.directory / "perl_nytprof").mkdir()
    for name in ("perl_nytprof/infosys_1.perflog.raw", "arex.perflog.1.zip"):
        age(site.write(1, name), DAY)
    site.published()
    new = site.write(1, "data.perflog.1.zip")
    assert [stray.path for stray in strays(load_config(site.arcconf))] == [new]
