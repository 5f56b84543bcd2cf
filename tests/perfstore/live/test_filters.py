"""What a node is told of the watchers' filters."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.query.filter import matcher, parse_filter
from perflog.internal.records.record import Record
from perfstore.live.filters import for_host

TERMS = [
    *("host = ce1", "host = rival", "host != rival", "host ~ riv*", "params.host = x"),
    *("value > 1s", "value <= 2", "value < 1e-7", "value > 1KiB", "time >= 2026-03-01T00:00:01"),
    *("metric ~ SCAN-*", "n = 1", 'n = "1.0"', r"""note = 'a"\\b\d'""", '"not" != and1'),
]
FILTERS = st.recursive(
    st.sampled_from(TERMS),
    lambda inner: st.one_of(
        st.builds("not {}".format, inner),
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
    max_leaves=6,
)
RECORDS = [
    Record(datetime(2026, 3, 1, 0, 0, second, tzinfo=UTC), "ce1", None, "arex", None, None, *rest)
    for second in (0, 1)
    for rest in [
        ("SCAN-JOBS", {"n": "1", "host": "x"}, 1.5, "s"),
        ("other", {"n": "1.0", "note": 'a"\\b\\d'}, 3, "count"),
        ("other", {"not": "x"}, 2000, "B"),
    ]
]


@given(FILTERS)
def test_a_nodes_filter_selects_the_same_records_and_names_no_other_host(text):
    told = for_host(text, "ce1")
    assert "riv" not in (told or "")
    selected = (
        [] if told is None else filter(matcher(parse_filter(told) if told else None), RECORDS)
    )
    assert list(selected) == list(filter(matcher(parse_filter(text)), RECORDS))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("value>1s", "value>1s"),
        ("host = rival and jobid = 17", None),
        ("host = rival or host = ce1", ""),
        ("host = ce1 and " + " and ".join(["a=b"] * 400), ""),
    ],
)
def test_a_node_gets_only_its_part_of_a_filter(text, told):
    assert for_host(text, "ce1") == told
