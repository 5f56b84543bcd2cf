"""Importing local files."""

import bz2
import gzip
import lzma
import os
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfstore.archive import Unreadable
from perfstore.index import Selection
from perfstore.ingest import files
from perfstore.ingest.files import import_file
from perfstore.store import Store
from tests.support.uploads import lines, put, values


def load(store, content, host="ce1.example.org", age=0, name="input"):
    path = store.data / name
    path.write_bytes(content)
    os.utime(path, (store.archive.clock().timestamp() - age,) * 2)
    with path.open("rb") as file:
        return import_file(store.uploads, file, name, host, "UTC")


def test_a_file_grown_shrunk_or_compressed_adds_only_its_new_lines(opened, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 500)
    versions = [lines(range(n)) for n in (12, 12, 30, 7)] + [gzip.compress(lines(range(31)))]
    assert [load(opened, content).records for content in versions] == [12, 0, 18, 0, 1]
    assert values(opened) == list(range(31))


def test_it_takes_every_format_that_logrotate_may_leave(opened):
    packed = [lzma.compress(lines([1, 2])), bz2.compress(lines([3]))]
    assert [load(opened, content, age=86400).records for content in packed] == [2, 1]
    assert values(opened) == [1, 2, 3]


def test_files_that_only_begin_alike_are_each_imported_once(opened):
    for _ in range(2):
        for numbers in ([1, 2, 3], [1, 4], [1, 2, 5]):
            load(opened, lines(numbers))
    assert values(opened) == [1, 1, 1, 2, 2, 3, 4, 5]


def test_a_spool_file_that_its_host_has_published_adds_only_what_it_has_gained(opened):
    put(opened, lines([1, 2]), filename="data-1.perflog")
    assert load(opened, gzip.compress(lines([1, 2, 3])), name="data-1.perflog.gz").records == 1
    assert values(opened) == [1, 2, 3]


def test_a_line_being_written_waits_for_the_next_import(opened):
    assert load(opened, lines([1, 22045244])[:-12]).left_last_line
    imported = load(opened, lines([1, 22045244]))
    assert (imported.records, imported.rejected, values(opened)) == (1, 0, [1, 22045244])


def test_a_torn_line_in_a_still_file_is_rejected(opened):
    imported = load(opened, lines([1, 22045244])[:-12], age=7200)
    assert (imported.rejected, imported.left_last_line, values(opened)) == (1, False, [1])


def test_what_retention_removed_does_not_come_back(opened, clock):
    load(opened, lines([1, 2]))
    opened.archive.expire(clock() + timedelta(days=1))
    load(opened, lines([1, 2, 3]))
    assert values(opened) == [3]


def test_records_are_stored_under_the_host_given(opened):
    load(opened, lines([1], host="other.example.org"))
    assert [record.host for record in opened.records(Selection())] == ["ce1.example.org"]


def test_a_damaged_file_stores_nothing(opened):
    with pytest.raises(Unreadable):
        load(opened, gzip.compress(lines(range(100)))[:-9])
    assert values(opened) == []


@settings(max_examples=20)
@given(st.lists(st.integers(0, 600), max_size=6))
def test_importing_at_any_moments_of_a_file_gives_each_line_once(tmp_path_factory, sizes):
    content = lines(range(6)) + b"2026-03-01T00:00:06Z\tSCAN-JOBS\t*\t6000000000 ns\n"
    with Store(tmp_path_factory.mktemp("data")) as store:
        for size in [*sizes, len(content)]:
            assert load(store, content[:size]).rejected == 0
        assert values(store) == list(range(7))
