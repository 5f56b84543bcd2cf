from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.query.filter import matcher, parse_filter
from perfstore.query.scope import Scope, of_whole_timings
from perfstore.rollups.rollups import Rollups
from perfstore.store import Store
from tests.perfstore.index.records import record, upload


def test_a_period_that_has_kept_only_its_hours_is_charted_in_hours(tmp_path):
    time = datetime(2025, 3, 2, 9, 30, tzinfo=UTC)

    def step_and_points(store):
        day = Scope(store, time - timedelta(hours=12), time + timedelta(hours=12))
        return day.step(100), sum(len(each.time) for each in day.curves(step=day.step(100)))

    with Store(tmp_path) as store:
        upload(store, [record(0, 2)._replace(time=time)])
        store.catch_up()
        assert step_and_points(store) == (timedelta(minutes=15), 1)
    with closing(Rollups(tmp_path / "rollups", store.archive.identity)) as rollups:
        for step in rollups.expiring(2**62, datetime.now(UTC), None):
            step()
    with Store(tmp_path) as store:
        assert step_and_points(store) == (timedelta(hours=1), 1)


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("value > 1h", True),
        ("not (value < 1h or metric = other)", True),
        ("not not version = none", True),
        ("value < 1h and metric = other", False),
        ("params.value = 7", False),
    ],
)
def test_only_tests_of_a_partial_field_are_taken_as_met(text, is_kept):
    assert matcher(of_whole_timings(parse_filter(text)))(record(0, 2)) is is_kept
