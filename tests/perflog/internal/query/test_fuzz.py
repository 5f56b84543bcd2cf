"""Whatever is typed as a filter, a time or a grouping gives a result or our own error."""

from contextlib import suppress
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.errors import UsageError
from perflog.internal.query.filter import FilterError, matcher, parse_filter
from perflog.internal.query.slips import filter_slips, why_empty
from perflog.internal.query.summary import parse_by, summarise
from perflog.internal.records.record import Record, format_time, parse_time
from perflog.internal.times import parse_step, parse_when

NOW = parse_time("2026-12-25T23:30:00Z")
RECORD = Record(NOW, "ce1", None, "arex", None, None, "SCAN-JOBS", {"jobid": "7.1"}, 0.5, "s")


def made_of(words, most=8):
    pieces = st.sampled_from(words.split("|")) | st.text(max_size=2)
    return st.lists(st.tuples(pieces, st.sampled_from(["", " "])).map("".join), max_size=most).map(
        "".join
    )


TIMES = made_of(
    "0|1|9|12|24|25|30|99|0001|2026|9999|99999999999|-|+|:|.|/|,|@|T|Z|W|M|h|mo|y|ago|now|today|"
    "Dec|feb|Fri|pm|UTC|GMT|CET|2026-12-25|0001-01-01|9999-12-31|23:59|+23:59|+99|1e999|nan|inf"
)
NAMES = st.sampled_from(["time", "value", "metric", "system", "Host", "jobid", "params.", "'é'"])
VALUES = TIMES | made_of("1|.5|e|e999|-|ms|Mb/s|%|*|?|SCAN-JOBS|\\|“|\ud800", 3)
COMPARISONS = st.builds(
    "{} {} {}".format,
    NAMES,
    st.sampled_from(["=", "!=", "<", ">=", "~"]),
    VALUES | VALUES.map('"{}"'.format),
)
FILTERS = st.recursive(
    COMPARISONS | made_of("(|)|not|and|=|'|\"|a"),
    lambda terms: (
        st.builds("not ({})".format, terms)
        | st.builds("{} {} {}".format, terms, st.sampled_from(["and", "or"]), terms)
    ),
    max_leaves=4,
)


@given(FILTERS)
def test_a_filter_selects_or_is_refused_at_a_position(text):
    try:
        where = parse_filter(text)
    except FilterError as error:
        assert 1 <= error.position <= len(text) + 1
    else:
        assert matcher(where)(RECORD) in (True, False)
        assert all(len(remark) < 300 for remark in filter_slips(text) + why_empty(text))


@given(TIMES, st.sampled_from(["UTC", "Europe/Oslo", "Pacific/Kiritimati"]))
def test_a_time_is_refused_or_can_be_sent_to_a_store(text, zone):
    with suppress(UsageError):
        when = parse_when(text, ZoneInfo(zone), NOW)
        assert parse_time(format_time(when)) == when


@given(made_of("host|params.|jobid|,|unit|time|p50|é"), TIMES)
def test_a_grouping_is_refused_or_keeps_the_record(by, step):
    with suppress(UsageError):
        (row,) = summarise([RECORD], parse_by(by), parse_step(step) if step else None)
        assert row["count"] == 1
