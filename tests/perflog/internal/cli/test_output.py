import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.cli.output import FORMATS, record_lines, row_lines
from perflog.internal.query.summary import summarise
from perflog.internal.records.record import Record, parse_time

TIME = parse_time("2026-12-25T08:53:47.123456Z")
HOSTILE = st.text(min_size=1) | st.sampled_from(["\x1b[2J", "\x9b1m", "a\nb", "\u202e", 'a,"b"'])


def record(text, value=0.078):
    return Record(TIME, text, None, "app", None, None, "m", {text: text}, value, "s")


def test_tables_line_up_and_use_readable_units():
    assert "".join(record_lines([record("計算"), record("ce1", 2)], "table")) == (
        "TIME                      HOST  SYSTEM  SUBSYSTEM  METRIC  VALUE  PARAMS\n"
        "2026-12-25T08:53:47.123Z  計算  app     -          m       78 ms  計算=計算\n"
        "2026-12-25T08:53:47.123Z  ce1   app     -          m         2 s  ce1=ce1\n"
    )
    assert "".join(row_lines(summarise([record("a")], ["version"]), "table")) == (
        "VERSION  COUNT    SUM   MEAN    P50    P95    P99    MAX\n"
        "-            1  78 ms  78 ms  78 ms  78 ms  78 ms  78 ms\n"
    )


@pytest.mark.parametrize("format", FORMATS)
@given(HOSTILE)
def test_no_text_can_drive_a_terminal_or_add_a_line(format, text):
    rows = summarise([record(text)], ["host"])
    for line in (*record_lines([record(text)], format), *row_lines(rows, format)):
        assert line[:-1].isprintable()


@given(HOSTILE)
def test_json_and_the_parameters_in_csv_are_exact(text):
    (line,) = record_lines([record(text)], "json")
    assert Record.from_dict(json.loads(line)) == record(text)
    (row,) = csv.DictReader(record_lines([record(text)], "csv"))
    assert json.loads(row["params"]) == {text: text}


@pytest.mark.parametrize("text", ["=cmd()", "+1+1", "-2+3", "@SUM(A1)", " =1", "＝1"])
def test_csv_starts_no_formula(text):
    (row,) = csv.DictReader(record_lines([record(text, -1.5)], "csv"))
    assert (row["host"], row["value"]) == (f"'{text}", "-1.5")
    assert next(csv.reader(row_lines([{text: 1}], "csv"))) == [f"'{text}"]


def test_a_live_table_does_not_wait_for_the_next_record():
    records = iter([record("a"), record("b")])
    lines = record_lines(records, "table", live=True)
    assert [next(lines)[:4], next(lines)[:4]] == ["TIME", "2026"]
    assert next(records).host == "b"
