"""The index falling behind the archive, and catching up."""

import shutil
import threading

import pytest

from perflog._errors import TryLaterError
from perfstore import indexer
from perfstore.index import IndexUnavailableError
from perfstore.store import Store
from tests.support.commands import wait_for
from tests.support.uploads import lines, put, values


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
    monkeypatch.setattr(indexer, "_WINDOW", 2)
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
    unsubscribe = opened.subscribe(
        lambda: heard.append((len(opened.archive.after(0)), len(list(opened.index.segments()))))
    )
    put(opened, lines([1]))
    put(opened, lines([1]))
    unsubscribe()
    put(opened, lines([2]), filename="other")
    assert heard == [(1, 0)]


def test_a_repeat_is_queryable_even_if_whoever_stored_it_died_before_indexing(opened, monkeypatch):
    assert values(opened) == []
    with monkeypatch.context() as patch:
        patch.setattr(indexer.Indexer, "add", lambda *_: None)
        put(opened, lines([1]))
    assert put(opened, lines([1])).duplicate
    assert values(opened) == [1]


def test_a_failing_listener_fails_no_upload(opened):
    opened.subscribe(lambda: 1 / 0)
    assert put(opened, lines([1])).records == 1
    assert values(opened) == [1]


def test_queries_and_small_uploads_do_not_wait_for_large_uploads(opened, monkeypatch):
    add, held, release = opened.index.add, threading.Semaphore(0), threading.Event()

    def slow_add(sequence, digest, batch):
        if batch.records > 1:
            held.release()
            assert release.wait(120)
        add(sequence, digest, batch)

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
    assert put(opened, lines([0]), filename="earlier").duplicate
    put(opened, lines([3]), filename="small")
    assert values(opened) == [0, 3]
    release.set()
    for thread in threads:
        thread.join()
    assert values(opened) == [0, 1, 1, 2, 2, 3]
