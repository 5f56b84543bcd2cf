"""Whatever a job user writes to the channel gives only records that a submit script could give."""

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from systemdata.probes import jobusers
from tests.perflog.written import parse

NOW = datetime(2026, 12, 25, 9, tzinfo=timezone.utc)
LINE = (
    b"2026-12-25T08:53:47.123456Z, -, -, backends, cancel-sge-job, -, lrmscalltiming,"
    b" lrms=sge;command=qdel -f;jobid=11e341249869;exit=1, 0.384000000 s"
)
PIECES = st.sampled_from([b"9", b"0", b"\n", b"\r", b", ", b";", b"%0A", b"\xb2", b"-", b"scan"])


def values_in(content, collected):
    return jobusers.values_in(content, collected, "sge", "11e341249869".__eq__)


@st.composite
def altered_lines(draw):
    line = bytearray(LINE)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(line)))
        line[at : at + draw(st.integers(0, 4))] = draw(PIECES | st.binary(max_size=4))
    return bytes(line)


@given(st.lists(altered_lines() | st.binary(), max_size=8))
def test_every_line_is_a_harmless_record_or_is_counted(lines):
    content = b"\n".join([*lines, LINE])
    values = list(values_in(content, NOW))
    refused = values.pop().value if values[-1].metric == "recordslost" else 0
    assert len(values) + refused == len([line for line in content.split(b"\n") if line])
    assert values[-1].params["command"] == "qdel"
    for metric, seconds, unit, params, system, time, script in values:
        assert (system, unit) == ("backends", "s")
        assert script in (f"submit-{params['lrms']}-job", f"cancel-{params['lrms']}-job")
        assert (params["lrms"], params["jobid"]) == ("sge", "11e341249869")
        assert params["command"] in jobusers.COMMANDS["sge"]
        assert 0 < int(params.get("exit", 1)) < 256
        assert 0 <= seconds < 1e6
        assert NOW - timedelta(days=1) <= time <= NOW + timedelta(seconds=1)
        record = Record(time, "ce1", None, system, script, None, metric, params, seconds, unit)
        assert parse(format_record(record)) == ([record], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Z, -,", b"Z, ce2.example.org,"),
        (b"backends", b"arex"),
        (b"cancel-", b"scan-"),
        (b"lrmscalltiming", b"jobcreationtiming"),
        (b"exit=1", b"exit=1;queue=main"),
        (b"sge", b"pbs"),
        (b"qdel", b"made_up"),
        (b"qdel", b"scancel"),
        (b"11e341249869", b"nosuchjob"),
        (b";jobid=11e341249869", b""),
        (b"exit=1", b"exit=256"),
        (b"0.384000000", b"1e308"),
    ],
)
def test_a_user_cannot_speak_for_anything_else(old, new):
    (value,) = values_in(LINE.replace(old, new), NOW)
    assert (value.metric, value.params) == ("recordslost", {"reason": "channelrefused"})


@pytest.mark.parametrize("day", [b"2027-12-25", b"2026-11-25", b"2026-13-45"])
def test_a_time_that_cannot_be_true_is_replaced(day):
    (value,) = values_in(LINE.replace(b"2026-12-25", day), NOW)
    assert value.time == NOW


def test_made_up_options_make_no_new_series():
    calls = [b"qconf -sc", *(b"qconf -x%d" % number for number in range(100))]
    values = values_in(b"\n".join(LINE.replace(b"qdel -f", call) for call in calls), NOW)
    assert {value.params["command"] for value in values} == {"qconf -sc", "qconf"}
