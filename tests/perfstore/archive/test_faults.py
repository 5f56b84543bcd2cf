"""A running store that meets a full disk, a crash or a spoilt index."""

import os
import resource
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
import requests

from perfstore.maintenance import verify
from tests.support.commands import run, wait_for
from tests.support.store import StoreProcess
from tests.support.uploads import lines, packs, served


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "sync_faults.so"
    source = Path(__file__).with_name("sync_faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture
def host(authority):
    return authority.host("ce1.example.org")


@pytest.fixture
def faulty(tmp_path, authority, preload):
    """A store whose next sync does what is written to its `fault`."""
    process = StoreProcess(tmp_path / "store", authority)
    process.fault = tmp_path / "fault"
    process.start(env={**os.environ, "LD_PRELOAD": str(preload), "SYNC_FAULT": str(process.fault)})
    yield process
    process.stop()


def assert_sound(process, numbers):
    assert served(process) == list(numbers)
    assert process.stop() == 0
    assert list(verify(process.data, None)) == []


def test_a_full_disk_at_the_sync_gives_no_receipt_and_stores_nothing(faulty, host):
    for n in (1, 2):  # Into a new pack, and into one with an entry.
        before = [pack.read_bytes() for pack in packs(faulty.data)]
        faulty.fault.write_text("full")
        response = faulty.put(host, str(n), lines([n]), offset=0)
        assert (response.status_code, list(response.json())) == (507, ["error"])
        assert b"".join(pack.read_bytes() for pack in packs(faulty.data)) == b"".join(before)
        assert served(faulty) == list(range(1, n))
        faulty.fault.unlink()
        assert faulty.put(host, str(n), lines([n]), offset=0).status_code == 201
    assert_sound(faulty, [1, 2])


@pytest.mark.parametrize("room", [30, 5000], ids=["in the pack", "in the catalogue"])
def test_a_size_limit_at_the_write_gives_no_receipt_and_stores_nothing(store, host, room):
    store.put(host, "a", lines([1]), offset=0)
    size, pid = packs(store.data)[0].stat().st_size, store.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size + room, limits[1]))
    response = store.put(host, "b", lines([2]), offset=0)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert response.status_code >= 500
    assert packs(store.data)[0].stat().st_size == size
    assert store.put(host, "b", lines([2]), offset=0).status_code == 201
    assert_sound(store, [1, 2])


@pytest.mark.parametrize(
    ("fault", "kept"), [("killed in the write", False), ("killed after the sync", True)]
)
def test_a_crash_leaves_all_of_an_upload_or_none(faulty, host, fault, kept):
    faulty.put(host, "a", lines([1]), offset=0)
    faulty.fault.write_text(fault)
    with pytest.raises(requests.ConnectionError):
        faulty.put(host, "b", lines([2, 3]), offset=0)
    assert faulty.process.wait() == -signal.SIGKILL
    faulty.start()
    assert served(faulty) == ([1, 2, 3] if kept else [1])
    assert faulty.put(host, "b", lines([2, 3]), offset=0).json()["duplicate"] is kept
    assert_sound(faulty, [1, 2, 3])


def overwrite(path, start):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * (path.stat().st_size - start))


def overwrite_records(path):
    """Spoil only the block that holds the values, which no one reads before a query."""
    import duckdb

    with duckdb.connect(str(path)) as index:
        where = "pragma_storage_info('records') WHERE block_id >= 0"
        ((block,),) = index.sql(f"SELECT max(block_id) FROM {where}").fetchall()
        ((size,),) = index.sql("SELECT block_size FROM pragma_database_size()").fetchall()
    with path.open("r+b") as file:
        file.seek(3 * 4096 + block * size + 100)
        file.write(b"\xa5" * 100)


SPOILERS = {
    "deleted": lambda path: shutil.rmtree(path.parent),
    "overwritten": lambda path: overwrite(path, 0),
    "overwritten past its header": lambda path: overwrite(path, 3 * 4096),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "one block overwritten": overwrite_records,
}


def test_a_spoilt_index_is_built_again_and_gives_the_same_answers(store, host):
    def answers():
        rows = store.request("GET", "/v1/summary?step=1h", store.reader)
        assert rows.status_code in (200, 503), rows.text
        return rows.status_code == 200 and (rows.text, store.query("hosts"))

    store.put(host, "a", lines(range(20000)) + b"nonsense\n", offset=0)
    expected = answers()
    for name, spoil in SPOILERS.items():
        store.stop()
        spoil(store.data / "index/records.duckdb")
        assert list(verify(store.data, None)), name
        store.start()
        assert wait_for(answers, name) == expected
    store.stop()
    run("perfstore", "reindex", "--data", store.data)
    store.start()
    assert answers() == expected


def test_a_copy_of_a_running_store_restores_it(store, host, tmp_path, authority):
    size, sent, done = len(lines([0])), [], threading.Event()

    def publish():
        while not done.is_set() and len(sent) < 10:
            n = len(sent)
            assert store.put(host, "a", lines([n]), offset=n * size).status_code == 201
            sent.append(n)

    publisher = threading.Thread(target=publish)
    publisher.start()
    wait_for(lambda: len(sent) >= 3)
    subprocess.run(["cp", "-a", store.data / "archive", tmp_path / "backup"], check=True)
    done.set()
    publisher.join()
    total = len(sent) + 1
    store.put(host, "a", lines([total - 1]), offset=(total - 1) * size)
    store.kill()

    shutil.rmtree(store.data)
    store.data.mkdir()
    subprocess.run(["cp", "-a", tmp_path / "backup", store.data / "archive"], check=True)
    run("perfstore", "reindex", "--data", store.data)
    store.start()
    restored = served(store)
    assert restored == list(range(len(restored))) and 3 <= len(restored) < total
    conflict = store.put(host, "a", lines([total]), offset=total * size)
    assert (conflict.status_code, conflict.json()["end"]) == (409, len(restored) * size)
    store.put(host, "a", lines(range(len(restored), total + 1)), offset=len(restored) * size)
    assert_sound(store, range(total + 1))
