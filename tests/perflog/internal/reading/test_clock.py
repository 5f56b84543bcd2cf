import pytest

from perflog.internal.records.record import parse_time
from tests.perflog.internal.reading.lines import TABBED, parse

# In Oslo, 02:00 to 03:00 on this day is 00:00 to 01:00 UTC, and then 01:00 to 02:00 UTC.
DAY = "2026-10-25"


def line(clock):
    return f"[{DAY} {clock:0<5}{':00' * (len(clock) == 5)}] scan-ll-job, llq: 1.000\n".encode()


@pytest.mark.parametrize(
    ("local", "modified", "utc"),
    [
        ("02:30", None, "00:30"),
        ("02:30", "00:30", "00:30"),
        ("02:30", "01:30", "01:30"),
        ("02:30", "01:10", "00:30"),
        ("02:30", "23:00", "00:30"),
        ("02:10 02:20", "01:20", "01:10 01:20"),
        ("02:55 03:05", "02:05", "01:55 02:05"),
        ("02:55 02:05", "01:05", "00:55 01:05"),
        ("01:55 02:05", "01:30", "23:55 00:05"),
        ("01:50 02:10 02:50 02:10 02:50 03:10", None, "23:50 00:10 00:50 01:10 01:50 02:10"),
        ("02:10 02:50 02:10 02:50", "01:50", "00:10 00:50 01:10 01:50"),
        ("02:30:02 02:30:01 02:31:00", None, "00:30 00:30 00:31"),
        ("02:59:58 02:00:00 02:59:59 02:00:01", None, "00:59 01:00 00:59 01:00"),
    ],
)
def test_repeated_hour_is_settled_by_order_and_then_by_the_files_time(local, modified, utc):
    modified = modified and parse_time(f"{DAY}T{modified}:00Z")
    found = parse(*map(line, local.split()), modified=modified)
    assert " ".join(f"{record.time:%H:%M}" for record in found) == utc


def test_lines_in_utc_keep_their_place_and_time_among_doubtful_ones():
    found = parse(line("02:10"), TABBED, line("02:20"), modified=parse_time(f"{DAY}T01:20:00Z"))
    assert [f"{record.time:%H:%M}" for record in found] == ["01:10", "16:04", "01:20"]
