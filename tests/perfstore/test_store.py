"""The store's budgets: memory, spill, and the time that it takes to stop a query or to start."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from perflog.internal.errors import UsageError
from perfstore import database
from perfstore.cancelling import Cancellation, CancelledError
from perfstore.index import Selection, sql
from perfstore.maintenance import reindex, verify
from perfstore.store import MIN_MEMORY, Store
from tests.support.uploads import lines, put, values

ENDLESS = sql.Statement("SELECT sum(hash(n)) FROM range(10000000000000) _(n)", [])


@pytest.mark.parametrize("by", ["its client", "the store"])
def test_a_running_query_can_be_stopped(tmp_path, monkeypatch, by):
    cancellation, began = Cancellation(), threading.Event()

    def query():
        with cancellation.applied():
            return list(store.records(Selection()))

    with Store(tmp_path) as store, ThreadPoolExecutor(1) as pool:
        put(store, lines([1]))
        with monkeypatch.context() as patch:
            patch.setattr(sql, "records", lambda *_: began.set() or ENDLESS)
            running = pool.submit(query)
            assert began.wait(120)
            cancellation.cancel() if by == "its client" else store.interrupt()
            assert isinstance(running.exception(120), CancelledError)
        put(store, lines([2]), filename="later")
        if by == "its client":
            assert values(store) == [1, 2]
    assert list(verify(tmp_path, None)) == []


def test_too_little_memory_is_refused_before_anything_is_made(tmp_path):
    with pytest.raises(UsageError, match="at least 512 MiB"):
        Store(tmp_path / "data", memory=MIN_MEMORY - 1)
    assert not (tmp_path / "data").exists()


def test_spill_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_SPILL", 1 << 20)
    with (
        database.connect(None, tmp_path / "spill", 16 << 20) as connection,
        pytest.raises(duckdb.OutOfMemoryException, match="max_temp_directory_size"),
    ):
        connection.execute("CREATE TABLE big AS SELECT hash(n) FROM range(10000000) _(n)")


def test_the_spill_of_a_killed_store_is_removed(tmp_path):
    Store(tmp_path).close()
    left = [tmp_path / "index/spill/block", tmp_path / f"spill-{'0' * 32}/block"]
    for path in left:
        path.parent.mkdir()
        path.touch()
    with Store(tmp_path):
        assert not any(path.exists() for path in left)


def test_small_uploads_share_a_transaction_and_a_restart_compares_none(tmp_path, monkeypatch):
    calls = []
    with Store(tmp_path) as store:
        add = store.index.add
        monkeypatch.setattr(store.index, "add", lambda some: calls.append(len(some)) or add(some))
        for n in range(5):
            put(store, lines([n]) + b"[2026-03-01 00:00:09] x\n", filename=str(n))
        store.catch_up()
    assert calls == [5]
    with Store(tmp_path) as store:
        counts = store.archive.counts
        monkeypatch.setattr(
            store.archive, "counts", lambda *args: calls.extend(counts(*args)) or {}
        )
        assert values(store) == list(range(5))
    assert calls == [5]


def test_the_index_and_the_rollups_may_be_links_to_another_disk(tmp_path):
    with Store(data := tmp_path / "data") as store:
        put(store, lines([1]))
    for name in ("index", "rollups"):
        (data / name).symlink_to(shutil.move(data / name, tmp_path / name))
    assert reindex(data, None) == 1
    assert (tmp_path / "index/records.duckdb").exists() and (data / "rollups").is_symlink()
