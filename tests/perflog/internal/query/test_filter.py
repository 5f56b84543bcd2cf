import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.query.filter import FilterError, comparisons, matcher, parse_filter
from perflog.internal.query.glob import glob_matcher
from perflog.internal.records.record import Record, parse_time

PARAMS = {"lrms": "slurm", "jobid": "0042", "host": "wn7", "period": "1m", "a b": 'say "hi"'}
TIME = parse_time("2026-12-25T08:53:47.123456Z")
RECORD = Record(TIME, "ce1", None, "arex", None, None, "SCAN-JOBS", PARAMS, 0.3, "s")


@pytest.mark.parametrize(
    "text",
    [
        'metric ~ "SCAN-*" and value > 250ms and not lrms = fork',
        "value=300 MS AND value==0.3 and value <= 3e-1s",
        "host = ce1 and params.host = wn7",
        "jobid = 42 and jobid < 100 and jobid > '0041'",
        "period = 1m and lrms != 5",
        r'"a b" = "say \"hi\""',
        "not missing = x and not missing != x and not version ~ *",
        "host = ce1 or host = x and lrms = fork",
        "time > 2026-12-25 and time < '2026-12-25 10:00+01:00'",
        "not " * 16 + "host = ce1",
    ],
)
def test_matches(text):
    assert matcher(parse_filter(text))(RECORD) is True


@pytest.mark.parametrize(
    "text",
    [
        "value < 1kB",
        "value != 1B",
        "missing != x",
        "version != x",
        "jobid = '42'",
        "lrms < 5",
        "metric = scan-jobs",
        "metric ~ SCAN",
        "metric ~ [S]CAN*",
        "(host = ce1 or host = x) and lrms = fork",
    ],
)
def test_does_not_match(text):
    assert matcher(parse_filter(text))(RECORD) is False


def test_since_is_included_and_until_is_not():
    assert matcher(None)(RECORD)
    assert matcher(None, since=TIME)(RECORD)
    assert not matcher(None, until=TIME)(RECORD)


def test_comparisons_come_from_left_to_right():
    tree = parse_filter("a = 1 or not (b = 2 and c = 3)")
    assert [comparison.name for comparison in comparisons(tree)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("", 1, "expected a name, found the end"),
        ("value >", 8, "expected a value"),
        ("host ce1", 6, "expected one of = !="),
        ("command = squeue -a", 18, "in quotes"),
        ("(a = 1", 7, "')'"),
        ('a = "x', 5, "never closed"),
        ("a = 1 && b = 2", 7, "write and, or, not"),
        ("value > 5parsec", 9, "no known unit"),
        ("value > 1e999", 9, "too large"),
        ("value ~ 5", 7, "~ is for text"),
        ("time > soon", 8, "not a time"),
        ("a = \udcff", 5, "not valid UTF-8"),
        ("(" * 17 + "a = 1" + ")" * 17, 17, "more than 16 levels"),
        ("a = " + "é" * 2047, 2051, "longer than 4096 bytes"),
    ],
)
def test_an_error_gives_its_position(text, position, cause):
    with pytest.raises(FilterError, match=f"position {position}: ") as caught:
        parse_filter(text)
    assert cause in str(caught.value)


def test_the_longest_chain_needs_no_deep_recursion():
    assert not matcher(parse_filter(" or ".join(["a=1"] * 585)))(RECORD)


@given(st.text("0123456789-:TWZ+. ", max_size=24))
def test_any_time_is_a_time_or_a_filter_error(text):
    try:
        assert parse_filter(f"time > '{text}'").operand.tzname() == "UTC"
    except FilterError as error:
        assert error.position == 8


@settings(max_examples=500)
@given(st.text("a*?.[]!", max_size=7), st.text("a?[]!\n", max_size=5))
def test_only_star_and_question_mark_are_special_in_a_glob(pattern, text):
    plain = "".join({"*": ".*", "?": "."}.get(char) or re.escape(char) for char in pattern)
    assert glob_matcher(pattern)(text) == bool(re.fullmatch(plain, text, re.DOTALL))


@pytest.mark.parametrize("pattern", ["*a" * 2000 + "*b*", "*" + "a?" * 2000 + "b*"], ids=["*", "?"])
def test_a_glob_that_would_backtrack_for_ever_ends(pattern):
    assert not glob_matcher(pattern)("a" * 25_000)
    assert glob_matcher(pattern)("a" * 25_000 + "b")
