"""A host's own files as a store: each line once, wherever the publisher has moved it."""

import gzip
import os

import pytest

from perflog.internal.config.load import load_config
from perforator import bundles
from perforator.ledger import Ledger
from perforator.spool import Spool
from perfstore.index import Selection
from perfstore.local import local_copy
from tests.support.commands import write_arcconf
from tests.support.serving import line

HOST = "ce1.example.org"


def lines(*values):
    return b"".join(line(value=value) for value in values)


def write_site(directory):
    (directory / "perf/spool").mkdir(parents=True)
    (directory / "tmp").mkdir()
    common = f"[common]\nhostname = {HOST}\n"
    return write_arcconf(directory / "arc.conf", common, perflogdir=directory / "perf")


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return load_config(write_site(tmp_path))


@pytest.fixture
def errors():
    return []


@pytest.fixture
def values(config, errors):
    """A function that looks at the files again, and returns the value of each stored record."""
    with local_copy(config, errors.append) as copy:

        def values():
            copy.refresh()
            return sorted(record.value for record in copy.store.records(Selection()))

        yield values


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


def test_a_damaged_file_is_named_once_and_the_others_are_read(config, values, errors):
    (config.directory / "data.perflog").write_bytes(lines(1))
    (config.directory / "data.perflog.1.gz").write_bytes(gzip.compress(lines(2))[:20])
    assert values() == values() == [1]
    assert [error.split(": ")[0] for error in errors] == [f"{config.directory}/data.perflog.1.gz"]


def test_the_copy_of_a_killed_run_is_removed_and_that_of_a_living_one_is_not(config, tmp_path):
    killed = tmp_path / "tmp/perfstore-local-killed"
    (killed / "data").mkdir(parents=True)
    with local_copy(config, print) as living, local_copy(config, print):
        assert (killed.exists(), living.store.data.exists()) == (False, True)
    assert os.listdir(tmp_path / "tmp") == []
