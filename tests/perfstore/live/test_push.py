import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.errors import UsageError
from perfstore.live.push import MAX_INSTANCES, MAX_SIZE, parse_push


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


@pytest.mark.parametrize(
    ("count", "params", "status"),
    [
        (MAX_INSTANCES, {"interface": "veth0123456789a", "direction": "out"}, "ok"),
        (MAX_INSTANCES + 1, {}, "error"),
        (1, {"a": "x" * MAX_SIZE}, "error"),
        (1, {"x" * MAX_SIZE: "a"}, "error"),
        (MAX_INSTANCES, dict.fromkeys("abcdefghijklmnopqrstuvwxyz", ""), "error"),
    ],
)
def test_too_large_a_reading_is_an_error_of_that_metric_alone(count, params, status):
    reading = parse_push(push(*[{"params": params, "value": 1e9 / 3}] * count))["x"]
    assert (reading.status, len(reading.instances)) == (status, count if status == "ok" else 0)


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
