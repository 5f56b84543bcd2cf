import pytest

from perflog.internal.errors import UsageError
from perflog.internal.records.units import parse_quantity, readable


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("16", 16, None),
        ("22045244 nS", 0.022045244, "s"),
        ("0.07ms", 0.00007, "s"),
        ("100µs", 0.0001, "s"),
        ("1.5 min", 90, "s"),
        ("2 kB", 2048, "B"),
        ("1e1MiB/s", 10 * 2**20, "B/s"),
        ("1 Gbit/s", 125e6, "B/s"),
        ("7%", 0.07, "ratio"),
    ],
)
def test_quantity(text, value, unit):
    assert parse_quantity(text) == (value, unit)


@pytest.mark.parametrize(
    "text", ["", "nan", "inf", "1e400", "1e308 GB", "1_000", "٣", "5 m", "1,5"]
)
def test_what_is_no_finite_quantity_is_refused(text):
    with pytest.raises(UsageError):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0, "s", "0 s"),
        (4.9885e-05, "s", "49.9 us"),
        (0.99999, "s", "1 s"),
        (-0.078, "s", "-78 ms"),
        (7200, "s", "2 h"),
        (1000, "B", "1000 B"),
        (4e6, "B/s", "3.81 MiB/s"),
        (0.425, "ratio", "42.5 %"),
        (1234567, "count", "1234567"),
    ],
)
def test_readable(value, unit, text):
    assert readable(value, unit) == text
