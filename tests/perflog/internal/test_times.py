import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import TZPATH, ZoneInfo

import pytest

from perflog.internal.errors import UsageError
from perflog.internal.records.record import parse_time
from perflog.internal.times import (
    find_zone,
    guess_zone,
    moment,
    parse_duration,
    parse_step,
    parse_when,
)

OSLO = ZoneInfo("Europe/Oslo")
NOW = parse_time("2026-12-25T23:30:00Z")


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("now", "2026-12-25T23:30"),
        ("2h", "2026-12-25T21:30"),
        ("-1h30m", "2026-12-25T22:00"),
        (" 2 Days ago", "2026-12-23T23:30"),
        ("today", "2026-12-25T23:00"),
        ("Yesterday", "2026-12-24T23:00"),
        ("yesterday 9:15", "2026-12-25T08:15"),
        ("00:10", "2026-12-25T23:10"),
        ("2026-07-01", "2026-06-30T22:00"),
        ("20260701", "2026-06-30T22:00"),
        ("2026-07-01 12:00", "2026-07-01T10:00"),
        ("2026-07-01T12:00:00Z", "2026-07-01T12:00"),
        ("2026-07-01 12:00 UTC", "2026-07-01T12:00"),
        ("2026-07-01 12:00 -05:00", "2026-07-01T17:00"),
        ("1 July", "2026-06-30T22:00"),
        ("Dec 3, 2025 10:00", "2025-12-03T09:00"),
        ("Fri, 25 Dec 2026 09:30:00 +0200", "2026-12-25T07:30"),
        ("25. december 9:30", "2026-12-25T08:30"),
        ("now-1h", "2026-12-25T22:30"),
        ("30M", "2026-12-25T23:00"),
        ("1H5M", "2026-12-25T22:25"),
        ("1mo", "2026-11-25T23:30"),
        ("1 year ago", "2025-12-25T23:30"),
        ("2026-12-25 9:30", "2026-12-25T08:30"),
        ("2026-1-5", "2026-01-04T23:00"),
        ("2026/12/25 09:30", "2026-12-25T08:30"),
        ("Fri, 25 Dec 2026 09:30:00 GMT", "2026-12-25T09:30"),
        ("Fri Dec 25 09:30:00 UTC 2026", "2026-12-25T09:30"),
        ("2026-12-25+03:00", "2026-12-24T21:00"),
        ("2026-12-25 UTC", "2026-12-25T00:00"),
        ("@60", "1970-01-01T00:01"),
    ],
)
def test_when(text, utc):
    assert parse_when(text, OSLO, NOW) == parse_time(f"{utc}:00Z")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "5",
        "01/02/2026",
        "25:00",
        "2026-02-30",
        "2x",
        "0001-01-01",
        "Dec",
        "Dec 45",
        "25 Dec 26",
        "Dec 25 0930",
        "2 decades",
        "25 Dec 09:30 CST",
        "25 Dec 09:30 GMT+2",
    ],
)
def test_an_unclear_time_is_refused(text):
    with pytest.raises(UsageError, match="not a time such as"):
        parse_when(text, OSLO, NOW)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("25.12.2026", "the year first"),
        ("1798187400", "write @"),
        ("2026-12-25 9:30 pm", "24-hour clock"),
        ("Fri Dec 25 09:30:00 CST 2026", "as an offset"),
        ("2026-12-25 09:30 UTC+1", "as an offset"),
    ],
)
def test_a_refusal_names_its_likely_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_when(text, OSLO, NOW)


@pytest.mark.parametrize("parse", [parse_when, parse_step])
@pytest.mark.parametrize("text", ["1M", " 3 M", "now - 6M", "12M AGO", "1.5M", "1y2M", "1M2d"])
def test_a_capital_m_that_could_be_months_is_refused(parse, text):
    with pytest.raises(UsageError, match=r"m for minutes or [0-9.]+mo for months"):
        parse(text)


@pytest.mark.parametrize(("text", "day"), [("Dec 25", "2026-12-25"), ("Jan 20", "2027-01-20")])
def test_a_date_with_no_year_is_last_years_if_it_is_far_ahead(text, day):
    january = parse_time("2027-01-05T12:00:00Z")
    assert parse_when(text, find_zone("UTC"), january) == parse_time(f"{day}T00:00:00Z")


def test_durations():
    assert parse_duration("1.5") == parse_duration("1s 500ms") == timedelta(seconds=1.5)
    assert parse_step("1w") == timedelta(days=7)
    for text in ("", "0s", "-1h", "1x", "1.2.3", "999999999999w", "1.5s"):
        with pytest.raises(UsageError):
            parse_step(text)


@pytest.mark.parametrize("name", ["", "Mars/Base", "../../etc/passwd", "Europe", "zone.tab", "\0"])
def test_what_is_no_zone_is_refused(name):
    with pytest.raises(UsageError, match="not a time zone"):
        find_zone(name)


@pytest.mark.parametrize(
    "zone",
    ["UTC", "+05:30", "Europe/Oslo", "America/Los_Angeles", "Asia/Kathmandu", "Europe/Moscow",
     "Europe/Dublin", "America/Sao_Paulo", "Pacific/Guam", "Asia/Shanghai"],
)  # fmt: skip
def test_a_printed_time_can_be_typed_back(zone):
    zone, clocks_go_back = find_zone(zone), parse_time("2026-10-25T00:30:00Z")
    for hours in (0, 1, 7 * 24 + 8, 7 * 24 + 9, -100 * 24, -400 * 24):
        time = clocks_go_back + timedelta(hours=hours)
        assert parse_when(moment(time, zone, NOW), zone, NOW) == time


@pytest.mark.parametrize(
    "text",
    ["25 Dec 09:30 CET", "Fri Dec 25 09:30:00 CET 2026", "2026-12-25 17:30 jst",
     "25 Dec 09:30 Europe/Oslo", "25 Dec 09:30 UTC+01:00"],
)  # fmt: skip
def test_a_time_may_name_another_zone_if_that_has_one_meaning(text):
    assert parse_when(text, find_zone("UTC"), NOW) == parse_time("2026-12-25T08:30:00Z")


@pytest.mark.parametrize(
    ("typed", "zone"),
    [("Oslo", "Europe/Oslo"), ("europe/oslo", "Europe/Oslo"), ("new york", "America/New_York"),
     ("01:00", "UTC+01:00"), ("UTC-03:30", "UTC-03:30")],
)  # fmt: skip
def test_a_zone_is_guessed_from_what_a_reader_types(typed, zone):
    assert str(guess_zone(typed)) == zone


def test_an_offset_is_a_zone():
    assert find_zone("-03:30").utcoffset(None) == -timedelta(hours=3, minutes=30)


@pytest.mark.parametrize(
    ("setting", "names", "july"),
    [
        (":Europe/Oslo", {"Europe/Oslo"}, "10:00"),
        ("{link}", {"Asia/Tokyo"}, "03:00"),
        ("{copy}", {"+09:00"}, "03:00"),
        ("NZST-12NZDT,M9.5.0,M4.1.0/3", {"+12:00", "+13:00"}, "00:00"),
    ],
)
def test_the_hosts_zone_is_the_c_librarys_whether_or_not_it_has_a_name(
    tmp_path, setting, names, july
):
    tokyo = next(path for root in TZPATH if (path := Path(root, "Asia/Tokyo")).exists())
    (tmp_path / "link").symlink_to(tokyo)
    shutil.copy(tokyo, tmp_path / "copy")
    zone = setting.format(link=tmp_path / "link", copy=tmp_path / "copy")
    program = (
        "from perflog.internal.times import host_zone_name, parse_when;"
        "print(host_zone_name(), parse_when('2026-07-01 12:00').strftime('%H:%M'))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env={"TZ": zone}, text=True)
    name, utc = output.split()
    assert name in names
    assert utc == july


@pytest.mark.parametrize(
    ("days", "printed"),
    [(-2, "30 Dec 01:30 CET"), (-365, "1 Jan 2026 01:30 CET"), (200, "20 Jul 2027 02:30 CEST")],
)
def test_a_time_is_printed_with_its_zone_and_with_its_year_if_it_is_far_off(days, printed):
    now = datetime(2027, 1, 1, 0, 30, tzinfo=timezone.utc)
    assert moment(now + timedelta(days), find_zone("Europe/Oslo"), now) == printed
