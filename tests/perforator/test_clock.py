"""A host's clock that jumps, either way."""

import time

import pytest

from perflog.internal.config.load import load_config
from perforator.condition import condition
from tests.support.site import DAY, HOUR, age, line

YEAR = 365 * DAY


def reasons(site, later=0):
    return "; ".join(condition(load_config(site.arcconf), time.time() + later)["reasons"])


@pytest.mark.parametrize("jump", [20 * DAY, 3 * YEAR])
@pytest.mark.parametrize("url", [{}, {"perflog_url": None}], ids=["published", "no url"])
def test_a_jump_ahead_erases_nothing_and_retention_goes_on_afterwards(site, jump, url):
    site.configure(**url)
    site.write()
    for later in (0, jump, jump + 900, jump + DAY, 900):
        site.published(later)
        assert len(site.spooled()) == 1
    for day in range(1, 17):
        site.published(day * DAY)
    assert site.spooled() == []


def test_files_written_while_the_clock_was_behind_outlive_its_correction(site):
    age(site.write(), YEAR)
    for later in (-YEAR, 0, 900, 13 * DAY):
        site.published(later)
        assert len(site.spooled()) == 1
    site.published(15 * DAY)
    assert site.spooled() == []


def test_a_writer_with_the_file_open_loses_nothing_to_a_jump(site):
    with site.write().open("ab", buffering=0) as paused:
        site.published(20 * DAY)
        paused.write(site.lines(1))
    site.published()
    site.assert_exactly_once()


def test_files_dated_far_ahead_are_not_held_back(site):
    age(site.write(site.lines(2) + line(0)[:20]), -YEAR)
    age(site.write(b"damaged", "data.perflog.1.gz"), -YEAR)
    outcome = site.publish()
    assert (outcome.records, outcome.rejected) == (2, 1)
    assert "aside" in outcome.problems[0]


def test_a_run_dated_ahead_neither_hides_a_dead_schedule_nor_alarms_for_ever(site):
    site.configure(perflog_url=None, perflog_max_size="1")
    site.published()
    site.write()
    assert "dropped" in site.publish(YEAR).problems[0]
    assert "the clock has gone back" in reasons(site)
    site.configure(perflog_url=site.store.url, perflog_max_size=None)
    site.published()
    site.published(DAY + HOUR)
    assert reasons(site, DAY + HOUR) == ""
