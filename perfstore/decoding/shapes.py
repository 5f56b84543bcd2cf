"""The line shapes that make up large files, as SQL.

Each query accepts only well-formed lines of its shape, and leaves all others to the Python parser.
From the table `lines (line, number)` it gives `number`, `time`, `params`, `value` and `head`. The
head is the part of the line that names its series.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from perflog.internal.reading.shapes import own
from perflog.internal.records.record import Record
from perflog.internal.times import EPOCH
from perfstore.decoding.bounds import MAX_PARAMS_BYTES


class Shape(NamedTuple):
    #: A piece that lacks any of these bytes is not worth searching.
    marks: bytes
    query: str
    #: A record of the head's series, or `None` to leave its lines to the reader.
    example: Callable[[str], Record | None]


# DuckDB refuses an impossible day but accepts 24:00:00, so the pattern checks the hour.
_SECOND = r"(19[7-9]\d|2[01]\d\d)-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_TIME = "epoch_us(try_cast(field[1] AS TIMESTAMP))"

# Parameters are taken only if `pack` would spell them the same way. U+FFFD is left out because it
# may stand for bytes that are not UTF-8.
_CHARACTER = r"([^%,;\x00-\x20\x7f-\x9f\x{2028}\x{2029}\x{fffd}]|%25|%2C|%3B)"
_PAIR = rf"[\w.-]+=({_CHARACTER}( *{_CHARACTER})*)?"
_QUANTITY = r"-?\d{1,30}(\.\d{1,30})?(e[+-]?\d\d?)? [a-zB/]+"
_OWN_LINE = rf"{_SECOND}\.\d{{6}}Z(, [^,]+){{6}}, (-|{_PAIR}(;{_PAIR})*), {_QUANTITY}"

# A longer line may have to be cut, which is left to Python. So are long names, by `read_exact`.
_OWN = f"""
    SELECT number, {_TIME} AS time,
        CASE WHEN field[8] = '-' THEN '' ELSE ';' || field[8] END AS params,
        try_cast(quantity[1] AS DOUBLE) AS value,
        concat_ws(', ', field[2], field[3], field[4], field[5], field[6], field[7], quantity[2])
            AS head
    FROM (
        SELECT number, string_split(line, ', ') AS field, string_split(field[9], ' ') AS quantity
        FROM lines
        WHERE strlen(line) <= {MAX_PARAMS_BYTES} AND regexp_full_match(line, '{_OWN_LINE}'))"""


def _own_example(head: str) -> Record | None:
    names, _, unit = head.rpartition(", ")
    try:
        record = own.read_exact(f"2000-01-01T00:00:00.000000Z, {names}, -, 1 {unit}\n")
    except ValueError:
        return None
    # One jobmon line can hold a whole job file, which the parser turns into many records.
    return None if record is None or record.system == "jobmon" or "\ufffd" in head else record


# Up to 15 digits are exact as a double, so that dividing by 1e9 rounds once, as the reader does.
_WHOLE = r"\d{1,15}"
_AREX_NAME = r"[A-Z]{1,20}(-[A-Z]{1,20}){1,4}"
_JOB = r"(\*|[A-Za-z0-9]{1,255})"
_HOST = r"_[\w.-]{0,255}"
_ID = r"[\w.]{1,255}"

_AREX = rf"""
    SELECT number, {_TIME} AS time,
        CASE WHEN field[3] = '*' THEN '' ELSE ';jobid=' || field[3] END AS params,
        try_cast(string_split(field[4], ' ')[1] AS DOUBLE) / 1e9 AS value,
        field[2] AS head
    FROM (
        SELECT number, string_split(line, chr(9)) AS field FROM lines
        WHERE regexp_full_match(line, '{_SECOND}Z\t{_AREX_NAME}\t{_JOB}\t{_WHOLE} n[sS]'))"""


def _arex_example(head: str) -> Record:
    return Record(EPOCH, None, None, "arex", None, None, head, {}, 0, "s")


_DATA_UNITS = {
    "numberofdtr": "count",
    "dtrsize": "B",
    "transfertime": "s",
    "transferfailed": "count",
    "schedulertime": "s",
}

_DATA = rf"""
    SELECT number, time, head,
        CASE WHEN name = 'DTR_total' THEN ''
            WHEN server = '' THEN ';dtr=' || id
            ELSE concat(';dtr=', id, ';deliveryhost=', server) END AS params,
        CASE head WHEN 'numberofdtr' THEN try_cast(id AS DOUBLE)
            WHEN 'dtrsize' THEN amount
            WHEN 'transferfailed' THEN 1
            ELSE amount / 1e9 END AS value
    FROM (
        SELECT number, {_TIME} AS time, field[2] AS name, field[3] AS id,
            try_cast(string_split(field[4], ' ')[1] AS DOUBLE) AS amount,
            CASE WHEN name = 'DTR_total' THEN 'numberofdtr'
                WHEN name = 'DTRSize' THEN 'dtrsize'
                WHEN starts_with(name, 'S') THEN 'schedulertime'
                WHEN amount = 0 THEN 'transferfailed'
                ELSE 'transfertime' END AS head,
            CASE WHEN name = 'DTRSize' THEN '' ELSE substr(name, instr(name, '_') + 1) END AS server
        FROM (
            SELECT number, string_split(line, chr(9)) AS field FROM lines
            WHERE regexp_full_match(line, '{_SECOND}Z\t('
                || '(DTR_total|(DTRSize|DeliveryTransferTime{_HOST})\t{_ID})\t{_WHOLE}\t0'
                || '|SchedulerTransferTime{_HOST}\t{_ID}\t{_WHOLE}) n[sS]')))"""


def _data_example(head: str) -> Record:
    return Record(EPOCH, None, None, "data", None, None, head, {}, 0, _DATA_UNITS[head])


SHAPES = (
    Shape(b"\t_", _DATA, _data_example),
    Shape(b"\t", _AREX, _arex_example),
    Shape(b",", _OWN, _own_example),
)
