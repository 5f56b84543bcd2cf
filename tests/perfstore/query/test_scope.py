import pytest

from perflog.internal.query.filter import matcher, parse_filter
from perfstore.query.scope import of_whole_timings
from tests.perfstore.index.records import record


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
