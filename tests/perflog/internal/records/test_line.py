from datetime import datetime, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perflog.internal.records.line import MAX_LINE, TORN_MARK, escape, format_record, unescape
from perflog.internal.records.record import Record
from perflog.internal.records.units import UNITS
from tests.perflog.written import parse

NOW = datetime(2026, 12, 25, 8, 53, 47, 123456, timezone.utc)
RECORD = Record(NOW, "ce1", "ARC 6.17.0", "app", None, None, "m", {}, 1000, "B/s")

AWKWARD = "%,;= -\n\r\t\0\x7f\x85\x9f\xa0\u2028\u2029\ufeff#é2C"
texts = st.text(st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cs"]), max_size=12)
names = st.none() | texts.filter(bool)


@st.composite
def any_record(draw):
    unit = draw(st.sampled_from(UNITS))
    nanoseconds = st.integers(-(10**15), 10**15).map(lambda count: count / 10**9)
    value = nanoseconds if unit == "s" else st.floats(allow_nan=False, allow_infinity=False)
    time = st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1), timezones=st.just(timezone.utc))
    system = st.from_regex(r"x[a-z0-9_-]{0,8}", fullmatch=True)
    fields = (time, names, names, system, names, names, texts.filter(bool))
    return Record(*map(draw, fields), draw(st.dictionaries(texts, texts)), draw(value), unit)


def test_the_line_of_the_manual():
    params = {"lrms": "slurm", "command": "squeue -a -h"}
    origin = ("ce1.example.org", "ARC 6.17.0", "backends", "scan-slurm-job", None)
    assert format_record(Record(NOW, *origin, "lrmscalltiming", params, 0.078, "s")) == (
        b"2026-12-25T08:53:47.123456Z, ce1.example.org, ARC 6.17.0, backends, scan-slurm-job, -, "
        b"lrmscalltiming, lrms=slurm;command=squeue -a -h, 0.078000000 s\n"
    )


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a%b,c;d=e", "a%25b%2Cc%3Bd=e"),
        ("\0\n\x7f\x85\u2028\u2029", "%00%0A%7F%C2%85%E2%80%A8%E2%80%A9"),
        ("  a b  ", "%20 a b %20"),
        (" ", "%20"),
        ("é\xa0日本", "é\xa0日本"),
        ("a\udc80\ud800", "a\ufffd\ufffd"),
    ],
)
def test_escapes(text, escaped):
    assert escape(text) == escaped


def test_unescape_leaves_a_stray_percent_and_makes_no_surrogate():
    assert unescape("%i:%T 100%") == "%i:%T 100%"
    assert set(unescape("%ED%A0%80")) == {"\ufffd"}


@given(any_record())
@example(RECORD._replace(host="-", metric="-", params={"-": "-", "": "", "a=b": "c=d"}))
def test_any_record_makes_the_round_trip_in_one_line(record):
    line = format_record(record)
    assert len(line.decode().splitlines()) == 1
    assert line.count(b",") == 8
    assert parse(line) == ([record], [])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_a_value_that_is_not_finite_has_no_line(value):
    with pytest.raises(ValueError, match="not finite"):
        format_record(RECORD._replace(value=value))


@pytest.mark.parametrize("filler", ["x", "%", "é", " ", "\u2028", "😀"])
def test_long_values_are_cut_and_short_ones_kept(filler):
    params = {"first": filler * 300_000, "jobid": "4711", "last": filler * 300_000}
    line = format_record(RECORD._replace(params=params))
    assert MAX_LINE - 100 < len(line) <= MAX_LINE
    [record], _ = parse(line)
    assert list(record.params) == [*params, "truncated"]
    assert (record.params["jobid"], record.params["truncated"], record.value) == (
        "4711",
        "yes",
        1000,
    )
    assert set(record.params["first"] + record.params["last"]) == {filler}


def test_only_a_line_over_the_limit_is_cut():
    room = MAX_LINE - len(format_record(RECORD._replace(params={"k": ""})))
    assert b"truncated" not in format_record(RECORD._replace(params={"k": "x" * room}))
    assert b"truncated" in format_record(RECORD._replace(params={"k": "x" * (room + 1)}))


@pytest.mark.parametrize(
    "fields",
    [
        {"params": {f"key{number}": "value" for number in range(50_000)}},
        {"params": {"k" * 300_000: "v"}},
        dict.fromkeys(["host", "version", "subsystem", "subsubsystem", "metric"], "\u2028" * 10**5),
    ],
    ids=["many keys", "long key", "long names"],
)
def test_nothing_makes_a_line_too_long(fields):
    line = format_record(RECORD._replace(**fields))
    [record], _ = parse(line)
    assert len(line) <= MAX_LINE
    assert record.params["truncated"] == "yes"


@pytest.mark.parametrize("between", [b"", TORN_MARK + b"\n"], ids=["glued", "marked"])
def test_a_line_torn_at_any_byte_gives_no_value_and_spares_the_next(between):
    torn = format_record(RECORD._replace(params={"é": "2026-12-25T08:53:47.123456Z"}))
    following = RECORD._replace(metric="next", value=7, unit="count")
    for cut in range(1, len(torn)):
        found, rejected = parse(torn[:cut] + between + format_record(following))
        assert (found, len(rejected)) == ([following], 1), torn[:cut]
