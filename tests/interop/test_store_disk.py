"""The store on a file system that really fills, and its data in the hands of real tools."""

import errno
import os
import signal
import subprocess

import pytest

from perflog.internal.errors import PerflogError
from perfstore.maintenance import verify
from perfstore.store import Store
from tests.support.commands import wait_for
from tests.support.store import StoreProcess
from tests.support.uploads import lines, packs, put, served


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leaving):
    with (disk / "filler").open("ab", buffering=0) as filler:
        with pytest.raises(OSError) as raised:
            while True:
                filler.write(bytes(2**16))
        assert raised.value.errno == errno.ENOSPC
        filler.truncate(filler.tell() - leaving)


def test_however_little_room_is_left_a_receipt_means_stored_and_nothing_else_does(
    small_disk, tmp_path, authority
):
    host, size, receipted, refused = authority.host("ce1.example.org"), 300, [], []

    def send(n):
        content = b"".join(
            lines([number], params=f"noise={os.urandom(16).hex()}")
            for number in range(n * size, (n + 1) * size)
        )
        return store.put(host, f"{n}.perflog", content, offset=0)

    def answered():
        return store.request("GET", "/v1/summary", store.reader).status_code == 200

    def expected():
        return [number for n in sorted(receipted) for number in range(n * size, (n + 1) * size)]

    # With next to no reserve, some uploads meet the full disk itself.
    options = "--reserve", "1"
    with StoreProcess(tmp_path / "store", authority, *options, data=small_disk / "data") as store:
        for n in range(30):
            fill(small_disk, leaving=n * 4096 * 4)
            response = send(n)
            assert response.status_code in (201, 507), response.text
            (receipted if response.ok else refused).append(n)
            (small_disk / "filler").unlink()
            wait_for(answered, "the index to catch up")
            assert served(store) == expected()
        assert receipted and refused
        for n in refused:
            assert send(n).status_code == 201
        assert served(store) == list(range(30 * size))
    assert list(verify(store.data, None)) == []


def test_a_disk_that_another_program_fills_stops_neither_reading_nor_retention(
    small_disk, tmp_path, authority
):
    host, options = authority.host("ce1.example.org"), ("--reserve", "4M")
    with StoreProcess(tmp_path / "store", authority, *options, data=small_disk / "data") as store:
        assert store.put(host, "a", lines(range(300))).status_code == 201
        store.process.send_signal(signal.SIGSTOP)  # The upload is still waiting to be indexed.
        fill(small_disk, leaving=0)
        store.process.send_signal(signal.SIGCONT)
        assert served(store) == list(range(300))
        assert store.put(host, "b", lines([300])).status_code == 507
        store.stop()
        store.options += ["--keep-days", "0.000001"]
        store.start()
        assert packs(store.data) == []


def test_zstd_prints_the_archive(tmp_path):
    with Store(tmp_path) as store:
        put(store, lines([1]))
        put(store, lines([2]), filename="b.perflog")
    assert subprocess.check_output(["zstd", "-dcq", *packs(tmp_path)]) == lines([1, 2])


def test_root_leaves_no_files_in_the_data_of_another_user(tmp_path):
    Store(tmp_path).close()
    subprocess.run(["chown", "-R", "nobody", tmp_path], check=True)
    with pytest.raises(PerflogError, match="run this as its owner"):
        Store(tmp_path)
    assert {path.owner() for path in tmp_path.rglob("*")} == {"nobody"}
