import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog._errors import UsageError
from perfstore.live.push import MAX_INSTANCES, parse_push


def push(*instances, unit="count"):
    return json.dumps({"x": {"status": "ok", "unit": unit, "instances": instances}}).encode()


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"[" * 100_000,
        b'{"x": {"status": "down"}}',
        push({"params": {}, "value": float("nan")}),
        push({"params": {}, "value": 1e308}),
        push({"params": {}, "value": 10**400}),
        push({"params": {}, "value": True}),
        push({"params": {}, "value": "1"}),
        push({"params": {"a": 1}, "value": 1}),
        push({"params": {}, "value": 1}, unit="furlong"),
    ],
    ids=lambda body: body[-30:],
)
def test_a_malformed_push_is_refused(body):
    with pytest.raises(UsageError):
        parse_push(body)


def test_too_many_instances_are_an_error_of_that_metric_alone():
    reading = parse_push(push(*[{"params": {}, "value": 1}] * (MAX_INSTANCES + 1)))["x"]
    assert (reading.status, reading.instances) == ("error", ())


WORDS = st.sampled_from(["status", "ok", "error", "unit", "s", "instances", "params", "value"])
JSON = st.recursive(
    st.none() | st.floats() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=6,
)


@given(st.fixed_dictionaries({"status": WORDS, "unit": JSON, "instances": JSON, "error": JSON}))
def test_any_json_is_read_or_refused(fields):
    try:
        reading = parse_push(json.dumps({"x": fields}).encode())["x"]
    except UsageError:
        return
    assert reading.status == fields["status"]
