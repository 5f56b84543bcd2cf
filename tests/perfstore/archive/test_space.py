"""A disk that fills up. Its size is made up here; tests/interop fills a real one."""

import io
import os
import shutil
from collections import namedtuple

import pytest

from perflog.internal.compression import zstd
from perflog.internal.errors import UsageError
from perfstore.archive import Origin
from perfstore.archive.space import BALLAST, ShortOfSpace, Space
from perfstore.maintenance import verify
from perfstore.store import Store
from tests.support.serving import StoreThread, line

MB, GB, DAY = 2**20, 2**30, 86_400
Usage = namedtuple("Usage", "total used free")


class FakeDisk:
    size, free, now = 100 * GB, 50 * GB, 0


@pytest.fixture
def disk(monkeypatch):
    fake = FakeDisk()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Usage(fake.size, 0, fake.free))
    return fake


@pytest.fixture
def space(tmp_path, disk):
    return Space(tmp_path, clock=lambda: disk.now)


def stored(space, disk, host, size):
    try:
        space.check(host, size)
    except ShortOfSpace:
        return False
    space.charge(host, size)
    disk.free -= size
    return True


def test_a_runaway_host_is_held_back_and_the_others_go_on_for_a_week(space, disk):
    for hour in range(7 * 24):
        disk.now = hour * 3600
        while stored(space, disk, "runaway", 32 * MB):
            pass
        assert all(stored(space, disk, f"ce{n}", 3 * MB) for n in range(5))
        assert space.held_back() == ["runaway"]
    disk.free += 100 * GB
    assert stored(space, disk, "runaway", 32 * MB) and space.held_back() == []


@pytest.mark.parametrize("size", [20 * GB, 100 * GB, 10_000 * GB])
def test_a_disk_that_others_have_filled_to_nine_tenths_takes_a_busy_hosts_week(space, disk, size):
    disk.size, disk.free = size, size // 10
    for disk.now in range(0, 7 * DAY, DAY):
        assert stored(space, disk, "ce1", 70 * MB)


@pytest.mark.parametrize(("size", "reserve"), [(200 * MB, 10 * MB), (10_000 * GB, 2 * GB)])
def test_no_upload_reaches_into_the_reserve(space, disk, size, reserve):
    disk.size, disk.free = size, reserve + 3000
    assert [stored(space, disk, host, 1000) for host in ("a", "b")] == [True, False]


def test_the_ballast_goes_when_the_disk_is_full_and_comes_back(tmp_path, space, disk):
    disk.size, disk.free = 20 * MB, 10 * MB
    Store(tmp_path).close()
    space.tend_ballast()
    assert (tmp_path / BALLAST).stat().st_size == MB
    for release in (space.tend_ballast, lambda: Store(tmp_path).close()):
        disk.free = 0
        release()
        assert not (tmp_path / BALLAST).exists()
        disk.free = 10 * MB
        space.tend_ballast()
        assert (tmp_path / BALLAST).exists()


def test_a_store_short_of_space_refuses_uploads_says_so_and_answers(tmp_path, authority, disk):
    heavy, light = authority.host("heavy.example.org"), authority.host("light.example.org")
    disk.free = 2 * MB
    with StoreThread(tmp_path / "store", authority) as store:
        assert store.put(heavy, "a", line() * 4000).status_code == 201
        for body in (line() * 4001, zstd.compress(line() * 4001)):
            refused = store.put(heavy, "b", body)
            assert (refused.status_code, refused.headers["Retry-After"]) == (507, "300")
            assert "heavy.example.org has lately uploaded" in refused.json()["error"]
        assert store.put(light, "a", line() * 4001).status_code == 201
        assert [row["records"] for row in store.query("hosts")] == [4000, 4001]
        scrape = store.request("GET", "/metrics/store", store.reader).text
        assert 'perflog_uploads_held_back{host="heavy.example.org"} 1' in scrape
        assert f"perflog_disk_free_bytes {2 * MB}" in scrape
        own = store.request("GET", "/metrics/store", light).text
        assert "heavy" not in own and "perflog_disk" not in own


@pytest.mark.parametrize("part", [".", "archive", "rollups"])
def test_a_read_only_store_is_bad_usage_and_no_damage(tmp_path, monkeypatch, part):
    Store(tmp_path).close()
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path / part)
    with pytest.raises(UsageError, match="is read-only"):
        Store(tmp_path)


def test_a_read_only_snapshot_is_verified_and_left_as_it_was(tmp_path, monkeypatch):
    with Store(tmp_path) as store:
        origin = Origin("ce.example.org", ("ce.example.org",), "", "", "a.perflog", "UTC", None)
        store.accept(origin, io.BytesIO(b"2026-12-25T08:53:40Z\tSCAN-JOBS\t*\t14201 ns\n"), 0)
        store.catch_up()
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).startswith(str(tmp_path)))
    (pack,), (rollups,) = tmp_path.glob("archive/*.pack"), tmp_path.glob("rollups/*.sqlite")
    whole = pack.read_bytes()

    def faults(content):
        pack.write_bytes(content)
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        found = " ".join(fault.description for fault in verify(tmp_path, None))
        assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
        return found

    # The store may have been in the middle of an upload.
    assert faults(whole) == faults(whole + whole[:20]) == faults(whole + whole[:-3]) == ""
    assert "is cut short" in faults(whole[:-3])
    assert "from ce.example.org is damaged" in faults(whole[:-8] + b"8 bytes!")
    assert "are damaged" in faults(b"x" + whole[1:])
    rollups.write_bytes(b"x" * 4096)
    assert "roll-ups" in faults(whole)
