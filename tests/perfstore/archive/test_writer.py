"""The index falling behind the archive, and catching up."""

import errno
import shutil
import threading
from contextlib import suppress

import pytest

from perflog.internal.errors import TryLaterError, UsageError
from perfstore.archive.packs import Pack
from perfstore.index import IndexUnavailableError, embedded
from perfstore.ingest import Writer, reconciling, writer
from perfstore.store import Store
from tests.support.commands import wait_for
from tests.support.uploads import lines, put, values


def answer(store):
    """The first answer that a store gives."""

    def asked():
        with suppress(TryLaterError):
            return [values(store)]

    return wait_for(asked)[0]


def refuse(store, patch, is_refused):
    add = store.index.add

    def choosy_add(segments):
        if any(is_refused(segment.batch) for segment in segments):
            raise IndexUnavailableError("short of memory")
        add(segments)

    patch.setattr(store.index, "add", choosy_add)


def test_while_the_index_fails_uploads_succeed_and_no_answer_is_partial(opened, monkeypatch):
    def fail(*_):
        raise IndexUnavailableError("no route to the index")

    opened.start()
    put(opened, lines([1]))
    with monkeypatch.context() as patch:
        patch.setattr(opened.index, "add", fail)
        for n in (2, 3):
            assert put(opened, lines([n]), filename=str(n)).records == 1
        with pytest.raises(TryLaterError, match="no route to the index"):
            values(opened)
        assert opened.hosts()[0]["records"] == 3
    assert values(opened) == [1, 2, 3]


def test_the_index_catches_up_unasked(data, monkeypatch):
    monkeypatch.setattr(reconciling, "WINDOW", 2)
    with Store(data) as store:
        for n in range(5):
            put(store, lines([n]), filename=str(n))
    shutil.rmtree(data / "index")
    with Store(data) as store:
        store.start()
        wait_for(lambda: len(list(store.index.segments())) == 5)
        assert values(store) == list(range(5))


def test_a_listener_hears_of_a_commit_before_it_is_indexed(opened):
    heard = []
    opened.uploads.on_commit = lambda: heard.append(
        (len(opened.archive.after(0)), len(list(opened.index.segments())))
    )
    put(opened, lines([1]))
    put(opened, lines([1]))
    assert heard == [(1, 0)]


def test_a_repeat_is_queryable_even_if_whoever_stored_it_died_before_indexing(opened, monkeypatch):
    assert values(opened) == []
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "add", lambda *_: None)
        put(opened, lines([1]))
    assert put(opened, lines([1])).duplicate
    assert values(opened) == [1]


def test_a_failing_listener_fails_no_upload(opened):
    opened.uploads.on_commit = lambda: 1 / 0
    assert put(opened, lines([1])).records == 1
    assert values(opened) == [1]


def test_queries_and_small_uploads_do_not_wait_for_large_uploads(opened, monkeypatch):
    add, held, release = opened.index.add, threading.Semaphore(0), threading.Event()

    def slow_add(segments):
        if not segments[0].batch.is_small:
            held.release()
            assert release.wait(120)
        add(segments)

    opened.start()
    put(opened, lines([0]), filename="earlier")
    assert values(opened) == [0]
    monkeypatch.setattr(opened.index, "add", slow_add)
    large = lines([1, 2]) + (b"#" * 1000 + b"\n") * 2000
    threads = [
        threading.Thread(target=put, args=(opened, large), kwargs={"filename": name})
        for name in "ab"
    ]
    for thread in threads:
        thread.start()
    assert held.acquire(timeout=120)
    wait_for(lambda: len(opened.writer._unreceipted) == 2)
    assert values(opened) == [0]
    assert put(opened, lines([0]), filename="earlier").duplicate
    put(opened, lines([3]), filename="small")
    release.set()
    for thread in threads:
        thread.join()
    assert values(opened) == [0, 1, 1, 2, 2, 3]


def test_a_segment_that_the_index_refuses_holds_up_no_query(opened, monkeypatch, caplog):
    monkeypatch.setattr(writer, "RETRY_SECONDS", 0)
    put(opened, lines([3]), filename="small")
    with monkeypatch.context() as patch:
        refuse(opened, patch, lambda batch: batch.records > 1)
        put(opened, lines([1, 2]), filename="last")
        assert values(opened) == [3]
    assert "left out of the index: short of memory" in caplog.text
    opened.start()
    wait_for(lambda: answer(opened) == [1, 2, 3])


def test_an_index_that_refuses_every_write_never_gives_a_partial_answer(opened, monkeypatch):
    refuse(opened, monkeypatch, lambda batch: True)
    for content in (lines([1]), lines([2]), b"no record\n"):
        put(opened, content, None)
        with pytest.raises(TryLaterError, match="short of memory"):
            values(opened)


def test_an_index_deleted_under_a_running_store_is_built_again(opened, data):
    opened.start()
    put(opened, lines([1]))
    assert values(opened) == [1]
    shutil.rmtree(data / "index")
    put(opened, lines([2]), filename="later")
    assert answer(opened) == [1, 2]


def test_a_rebuild_that_could_not_begin_is_tried_again(opened, data, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    opened.start()
    put(opened, lines([1]))
    with monkeypatch.context() as patch:
        patch.setattr(embedded, "connect", full_disk)
        shutil.rmtree(data / "index")
        for _ in range(2):
            with pytest.raises(TryLaterError):
                values(opened)
    assert answer(opened) == [1]


@pytest.mark.parametrize("lost", ["sector", "zone"])
def test_a_segment_that_can_no_longer_be_read_costs_only_itself(data, monkeypatch, caplog, lost):
    read, find_zone = Pack.read, reconciling.find_zone

    def bad_sector(pack, file, entry, place):
        if entry.position == 0:
            raise OSError(errno.EIO, "Input/output error")
        return read(pack, file, entry, place)

    def fewer_zones(name):
        if name != "UTC":
            raise UsageError(f"{name} is not a time zone")
        return find_zone(name)

    with Store(data) as store:
        put(store, lines([1]) + b"first\n", timezone="+01:00")
        put(store, lines([2]) + b"second\n", filename="other")
    shutil.rmtree(data / "index")
    if lost == "sector":
        monkeypatch.setattr(Pack, "read", bad_sector)
    else:
        monkeypatch.setattr(reconciling, "find_zone", fewer_zones)
    with Store(data) as store:
        assert values(store) == [2]
        assert [row["text"] for row in store.rejected()] == ["second"]
    assert "left out of the index" in caplog.text
    assert "Traceback" not in caplog.text
