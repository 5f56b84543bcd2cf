"""A clock that jumps, at the store or at a host, erases nothing and blocks nothing."""

import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from perflog.internal.records.record import format_time
from perfstore.archive import Archive, retention
from tests.support.uploads import START, lines, packs, put, segments

DAY = timedelta(days=1)
KEEP = 10 * DAY


class Grid:
    """A store and its hosts. Each clock may be some days off the true time."""

    def __init__(self, store, clock):
        self.store, self._clock = store, clock

    def upload(self, day, store_off=0, host_off=0, host="ce1.example.org"):
        self._clock.now = START + (day + store_off) * DAY
        record = lines([round((day + host_off) * 86400)])
        put(self.store, record, filename=str(day), host=host)

    def expire(self, day, store_off=0):
        """Run retention, and return the days of the uploads that are left."""
        self._clock.now = START + (day + store_off) * DAY
        self.store.archive.expire(self._clock() - KEEP)
        return [float(segment.filename) for segment in segments(self.store.archive)]


@pytest.fixture
def grid(opened, clock):
    return Grid(opened, clock)


@pytest.mark.parametrize("off", [20, 3650, -20, -3650])
def test_a_wrong_clock_at_the_store_erases_nothing_and_retention_goes_on(grid, off):
    grid.upload(0)
    assert grid.expire(0.1, off) == [0]
    grid.upload(0.2, off)
    assert grid.expire(0.3, off) == [0, 0.2]
    grid.upload(1)
    assert grid.expire(1) == [0, 0.2, 1]
    for day in (5, 12):
        grid.upload(day)
    assert grid.expire(12) == [5, 12]


@pytest.mark.parametrize("off", [3650, -3650])
def test_a_wrong_clock_at_a_host_erases_nothing_and_retention_goes_on(grid, off):
    grid.upload(0, host_off=off)
    grid.upload(1, host_off=off)
    assert grid.expire(1) == [0, 1]
    for day in (2, 5, 13):
        grid.upload(day)
    assert grid.expire(13) == [5, 13]


def test_the_first_uploads_to_a_store_that_was_behind_are_kept(grid):
    grid.upload(0, store_off=-20)
    grid.upload(0.1)
    assert grid.expire(0.1) == [0, 0.1]


def test_a_backlog_is_kept_from_its_upload_also_when_the_clock_then_jumps(grid):
    grid.upload(0, host_off=-30)
    grid.upload(0.1, store_off=20)
    assert grid.expire(0.1, 20) == [0, 0.1]


def test_the_store_and_the_sampler_on_its_own_machine_are_outvoted(grid, caplog):
    grid.upload(0)
    grid.upload(0.1, store_off=20)
    grid.upload(0.2, store_off=20, host_off=20, host="store.example.org")
    assert grid.expire(0.2, 20) == [0, 0.1, 0.2]
    assert grid.store.archive.trusted_time() < START + DAY
    assert "retention waits: the store's clock says 2026-03-21" in caplog.text


def test_after_a_real_outage_the_next_upload_lets_retention_go_on(grid):
    grid.upload(0)
    assert grid.expire(20) == [0]
    grid.upload(20)
    assert grid.expire(20) == [20]
    assert grid.store.archive.trusted_time() == START + 20 * DAY


def test_a_store_with_no_uploads_goes_by_how_long_it_has_run(grid, monkeypatch):
    grid.upload(0)
    assert grid.expire(0) == [0]
    later = time.monotonic() + 11 * 86400
    monkeypatch.setattr(retention, "time", SimpleNamespace(monotonic=lambda: later))
    assert grid.expire(11) == []


def test_each_day_has_its_pack_and_its_numbers_after_a_clock_that_was_ahead(grid, data):
    grid.upload(0, store_off=3650)
    grid.upload(1)
    grid.upload(2)
    _, first, second = grid.store.archive.after(0)
    assert (len(packs(data)), second - first) == (3, 86_400_000)


def test_an_upload_in_the_future_does_not_hide_that_its_host_is_silent(grid, data, clock):
    grid.upload(0, store_off=3650)
    clock.now = START + 2 * DAY
    with closing(Archive(data, clock=clock)) as archive:
        assert archive.hosts()[0]["last_upload"] == format_time(START)
