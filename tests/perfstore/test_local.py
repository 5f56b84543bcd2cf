"""A host's own files as a store: each line once, wherever the publisher has moved it."""

import gzip
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.compression import zstd
from perflog.internal.config.load import load_config
from perforator import bundles
from perforator.ledger import Ledger
from perforator.spool import Spool
from perfstore import local
from perfstore.archive import Archive
from perfstore.commands import refresh
from perfstore.index import Selection
from perfstore.ingest import Writer
from perfstore.local import DeletedError, local_copy
from perfstore.store import Store
from tests.support import uploads
from tests.support.commands import SAMPLES, write_arcconf
from tests.support.serving import line

HOST = "ce1.example.org"


def lines(*values):
    return b"".join(line(value=value) for value in values)


def write_site(directory):
    (directory / "perf/spool").mkdir(parents=True)
    (directory / "perf").chmod(0o750)
    (directory / "tmp").mkdir(0o700)
    common = f"[common]\nhostname = {HOST}\n"
    return write_arcconf(directory / "arc.conf", common, perflogdir=directory / "perf")


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return load_config(write_site(tmp_path))


@pytest.fixture
def errors():
    return []


def held(copy):
    """The value of each stored record, once it is clear that the roll-ups have as many."""
    values = sorted(record.value for record in copy.store.records(Selection()))
    assert trend(copy) == len(values)
    return values


def trend(copy):
    return sum(row["count"] for row in copy.store.rollup(Selection(), []))


def run(config, on_error=pytest.fail, ask=held):
    """What one command does."""
    with local_copy(config, on_error) as copy:
        copy.refresh()
        return ask(copy)


@pytest.fixture
def values(config, errors):
    return partial(run, config, errors.append)


def test_a_line_is_taken_once_as_its_file_grows_moves_and_is_compressed(config, values, errors):
    live, spooled = config.directory / "data.perflog", config.directory / "spool/data-a.perflog"
    live.write_bytes(lines(1, 2) + line(value=3)[:30])
    assert values() == [1, 2]
    live.write_bytes(lines(1, 2, 3))
    live.rename(spooled)
    live.write_bytes(lines(4))
    assert values() == [1, 2, 3, 4]
    spooled.with_suffix(".perflog.gz").write_bytes(gzip.compress(lines(1, 2, 3, 5)))
    spooled.unlink()
    assert values() == values() == [1, 2, 3, 4, 5]
    assert errors == []


def test_two_files_that_start_alike_are_both_taken(config, values):
    (config.directory / "data.perflog").write_bytes(lines(1, 2))
    (config.directory / "data.perflog.1").write_bytes(lines(1, 3))
    assert values() == [1, 1, 2, 3]


def test_bundling_doubles_no_line(config, values):
    spool = Spool(config.directory)
    for value in range(20):
        (config.directory / f"spool/data-{value}.perflog").write_bytes(lines(value))
    assert values() == list(range(20))
    (config.directory / "spool/data-20.perflog").write_bytes(lines(20))
    ledger = Ledger(spool)
    for file in spool.files():
        ledger.note(file.name, file.size())
    bundles.bundle_small_files(spool, ledger, spool.files())
    assert [bundles.is_bundle(file) for file in spool.files()] == [True]
    assert values() == list(range(21))


def test_a_damaged_file_is_named_each_time_and_the_others_are_read(config, values, errors):
    (config.directory / "data.perflog").write_bytes(lines(1))
    (config.directory / "data.perflog.1.gz").write_bytes(gzip.compress(lines(2))[:20])
    assert values() == values() == [1]
    assert [error.split(": ")[0] for error in errors] == [
        f"{config.directory}/data.perflog.1.gz"
    ] * 2


STEPS = ["write", "write", "rotate", "copytruncate", "compress", "run", "run", "prune"]


@settings(max_examples=8, deadline=None)
@given(st.lists(st.sampled_from(STEPS), min_size=8, max_size=16))
def test_each_line_is_taken_once_whatever_happens_to_its_file(tmp_path_factory, steps):
    config = load_config(write_site(tmp_path_factory.mktemp("site")))
    live, spool, written = config.directory / "data.perflog", config.directory / "spool", []
    with local_copy(config, pytest.fail) as copy:
        for number, step in enumerate([*steps, "run"]):
            with live.open("ab") as file:
                if step == "write":
                    written.append(number)
                    file.write(uploads.lines([number]))
            if step == "rotate":
                live.rename(spool / f"data-{number}.perflog")
            elif step == "copytruncate":
                shutil.copy(live, f"{live}.{number}")
                os.truncate(live, 0)
            elif step == "compress":
                for path in spool.glob("*.perflog"):
                    path.with_suffix(".perflog.zst").write_bytes(zstd.compress(path.read_bytes()))
                    path.unlink()
            elif step != "write":
                copy.refresh()
                assert held(copy) == written
                for path in spool.iterdir() if step == "prune" else ():
                    path.unlink()


def test_a_copy_that_copytruncate_made_before_the_last_lines_doubles_none(config, values):
    live = config.directory / "data.perflog"
    live.write_bytes(lines(1, 2, 3))
    assert values() == [1, 2, 3]
    (config.directory / "data.perflog.1").write_bytes(lines(1, 2))
    live.write_bytes(lines(4, 5, 6, 7))
    assert values() == [1, 2, 3, 4, 5, 6, 7]


def test_a_later_run_reads_only_what_is_new(config, values, monkeypatch):
    (config.directory / "spool/data-a.perflog.zst").write_bytes(zstd.compress(lines(1)))
    (config.directory / "arex.perflog").write_bytes(lines(2))
    assert values() == [1, 2]
    (config.directory / "data.perflog").write_bytes(lines(3))
    read, take = [], local.import_file
    monkeypatch.setattr(local, "import_file", lambda *args: read.append(args[2]) or take(*args))
    assert (values(), values(), read) == ([1, 2, 3], [1, 2, 3], ["data.perflog"])


@pytest.mark.parametrize("moment", [(Archive, "commit"), (Writer, "add"), (Writer, "_flush")])
def test_a_run_that_is_cut_short_loses_and_doubles_nothing(config, values, monkeypatch, moment):
    def stop(*arguments):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return work(*arguments)

    work, calls = getattr(*moment), count(moment[1] == "_flush")
    for value in range(3):
        (config.directory / f"spool/data-{value}.perflog").write_bytes(lines(value))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*moment, stop)
        values()
    assert values() == [0, 1, 2]


@pytest.mark.parametrize("lost", ["", "archive", "archive/*.pack", "index", "files.json"])
def test_it_is_safe_to_delete_in_whole_or_in_part(config, values, lost):
    (config.directory / "spool/data-a.perflog.zst").write_bytes(zstd.compress(lines(1)))
    data = run(config, ask=lambda copy: copy.store.data)
    (data / "incidents").mkdir(exist_ok=True)
    [path] = data.glob(lost) if lost else [data.parent]
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert values() == [1]
    [data] = (config.directory / "cache").iterdir()
    assert (data / "incidents").exists() == bool(lost)


def test_a_store_that_is_deleted_while_open_spoils_no_new_one(config, values):
    (config.directory / "data.perflog").write_bytes(lines(1))
    with local_copy(config, pytest.fail) as copy:
        shutil.rmtree(config.directory / "cache")
        assert values() == [1]
        with pytest.raises(DeletedError):
            copy.refresh()
    assert values() == [1]


def test_runs_work_at_once_and_beside_an_answer_that_is_half_read(config, values):
    (config.directory / "data.perflog").write_bytes(lines(1, 2))
    with local_copy(config, pytest.fail) as copy, ThreadPoolExecutor(3) as pool:
        copy.refresh()
        with closing(copy.store.records(Selection())) as paged:
            assert next(paged).value == 1
            (config.directory / "arex.perflog").write_bytes(lines(3))
            assert list(pool.map(lambda _: values(), range(3))) == [[1, 2, 3]] * 3
        assert held(copy) == [1, 2, 3]


@pytest.mark.parametrize("limit", [{"keep_days": 0.5}, {"max_size": 1}])
def test_records_are_bounded_and_their_trend_outlives_them(config, monkeypatch, limit):
    config, clock = replace(config, **limit), uploads.Clock()
    monkeypatch.setattr(local, "Store", partial(Store, clock=clock))
    for day in range(3):
        (config.directory / "data.perflog").write_bytes(uploads.lines([day * 86400]))
        found = run(config, ask=lambda copy: (uploads.values(copy.store), trend(copy)))
        clock.advance(days=1)
    assert found == ([2 * 86400], 3)


def test_a_nearly_full_disk_is_left_to_arc(config, values, errors, monkeypatch):
    (config.directory / "data.perflog").write_bytes(lines(1))
    with monkeypatch.context() as patch:
        patch.setattr(local, "_MIN_FREE_BYTES", 2**80)
        assert values() == []
    assert "too full" in errors.pop()
    assert values() == [1]


def test_a_corrected_zone_takes_effect_and_the_old_store_goes_in_time(config):
    def time_in(zone):
        asked = replace(config, timezone=zone)
        [record] = run(asked, ask=lambda copy: list(copy.store.records(Selection())))
        return record.time

    content = b"[2026-03-01 12:00:00] submit-slurm-job, JobSubmission: 1.5\n"
    (config.directory / "submission.perflog").write_bytes(content)
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert time_in("UTC") == noon
    [old] = (config.directory / "cache").iterdir()
    os.utime(old, (0, time.time() - 15 * 86400))
    assert (time_in("+01:00"), old.exists()) == (noon - timedelta(hours=1), False)


@pytest.mark.parametrize("where", ["perf/cache", "home/arc-perflog", "tmp/arc-perflog-{}"])
def test_it_lies_in_the_first_place_that_can_be_kept_private(config, tmp_path, where):
    (config.directory / "data.perflog").write_bytes(lines(1))
    if where != "perf/cache":
        (config.directory / "cache").symlink_to(tmp_path)
        (tmp_path / "home").mkdir()
        (tmp_path / "home").chmod(0o700 if where.startswith("home") else 0o777)
    data, decisions = run(config, ask=lambda copy: (copy.store.data, copy.store.decisions))
    assert (data.parent, decisions) == (tmp_path / where.format(os.geteuid()), config.directory)
    assert stat.S_IMODE(data.parent.stat().st_mode) == 0o700
    assert run(config) == [1]


def test_format_1_opens_with_the_trend_that_only_it_holds(config):
    """The sample is never made again: it stands for the stores that sites already have."""
    data = run(config, ask=lambda copy: copy.store.data)
    shutil.rmtree(data)
    shutil.copytree(SAMPLES / "local-1", data)
    assert run(config, ask=lambda copy: (uploads.values(copy.store), trend(copy))) == ([172800], 3)


@pytest.mark.parametrize("switch", ["yes", "no"])
def test_the_scheduled_run_is_silent_and_follows_the_switch(config, tmp_path, monkeypatch, switch):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    (config.directory / "data.perflog").write_bytes(lines(1))
    conf = tmp_path / "arc.conf"
    conf.write_text(conf.read_text().replace("reporting = yes", f"reporting = {switch}"))
    result = CliRunner().invoke(refresh.command, ["--config", str(conf)])
    assert (result.exit_code, result.output) == (0, "")
    with local_copy(config, pytest.fail) as copy:
        assert held(copy) == [1] * (switch == "yes")
