"""Some segments' records as arrays, which is the form that roll-ups are made from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflog.internal.records.metrics import ERROR_PARAMETERS
from perfstore.database import Connection, fetched
from perfstore.decoding.rows import Series
from perfstore.index import sql

#: The parameters that have few values and can hold a slowdown. Roll-ups are split by these alone.
HOLDING = (
    *("command", "deliveryhost", "stage", "phase", "queue", "lrms", "scope"),
    *("exit", "finishstate", "status", "probe", "kind", "state", "role", "path", "resource"),
    *("period", "mode", "process", "interface", "direction", "directory"),
)
#: The parameters by which a job is looked up.
JOB_IDS = ("jobid", "localid")
#: The metrics of the system `data` that derived metrics depend on.
TRANSFER_METRICS = (
    *("dtrsize", "dtrthroughput", "transfertime", "transferfailed"),
    *("filestransferred", "bytestransferred"),
)

#: So many bytes of a hash stand for a transfer's id. ARC's own ids have four.
DTR_BYTES = 5

# The other marks of a failure may hold any text, so a series keeps only `error=1` for them. No
# question can name that, since it is not among `HOLDING`, but the roll-ups count it as failed.
_ERROR = f";(?:{'|'.join(key for key in ERROR_PARAMETERS if key not in HOLDING)})=(?:[^0]|0[^;]|$)"
_DAY_MICROS = 86_400 * 10**6
# Most records with parameters have only this one, which spares them the regular expression.
_ONLY_AN_ID = "((params ^@ ';jobid=' OR params ^@ ';dtr=') AND params NOT LIKE ';%;%')"


class Group(NamedTuple):
    """The records of one series and day that have the same holding parameters."""

    series: Series
    #: Those parameters, packed.
    held: str
    #: Days since 1970.
    day: int
    first_segment: int
    last_segment: int
    records: int
    is_transfer: bool


class Extract(NamedTuple):
    #: The segments that the index has, of those that were asked for.
    segments: set[int]
    #: Can be read once, and only while the extract is open.
    groups: Iterable[Group]
    #: Each record's time in microseconds, and its value, group after group.
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    #: For the records of the transfer groups alone: `segment`, `place`, and `dtr`, which is a
    #: part of the id's MD5, or 0 if there is no id.
    transfers: dict[str, NDArray[np.int64]]
    #: Each id of a job, with a segment that names it.
    jobs: Iterable[tuple[str, int]]


def extract(cursor: Connection, sequences: Sequence[int]) -> Extract:
    """Read these segments from an embedded index, through temporary tables of this cursor."""
    cursor.begin()
    query = f"SELECT sequence FROM segments WHERE {sql.among('sequence', sequences)}"
    present = {sequence for (sequence,) in cursor.execute(query).fetchall()}
    chosen = sql.among("segment", sequences)
    pattern = f";(?:{'|'.join(HOLDING)})=[^;]*"
    cursor.execute(f"""
        CREATE TEMPORARY TABLE grouped AS
        SELECT series, held, time // {_DAY_MICROS} AS day, min(segment) AS first_segment,
            max(segment) AS last_segment, count(*) AS records, is_transfer,
            list(time) AS times, list(value) AS amounts,
            list((segment, place, dtr)) FILTER (is_transfer) AS transfers
        FROM (
            SELECT *,
                CASE WHEN params = '' OR {_ONLY_AN_ID} THEN []
                    WHEN regexp_matches(params, '{_ERROR}')
                    THEN list_append(regexp_extract_all(params, '{pattern}'), ';error=1')
                    ELSE regexp_extract_all(params, '{pattern}') END AS held,
                CASE WHEN is_transfer
                    THEN md5_number_lower(nullif({sql.parameter("';dtr='")}, '')) END AS dtr
            FROM records JOIN (
                SELECT series, system = 'data' AND metric IN {TRANSFER_METRICS} AS is_transfer
                FROM series) USING (series)
            WHERE {chosen})
        GROUP BY series, held, day, is_transfer""")
    points = cursor.execute(
        "SELECT unnest(times) AS times, unnest(amounts) AS amounts FROM grouped"
    ).fetchnumpy()
    transfers = cursor.execute(f"""
        SELECT each[1] AS segment, each[2] AS place,
            (coalesce(each[3], 0) & {256**DTR_BYTES - 1})::BIGINT AS dtr
        FROM (SELECT unnest(transfers) AS each FROM grouped)""").fetchnumpy()
    ids = ", ".join(sql.parameter(f"';{name}='") for name in JOB_IDS)
    jobs = cursor.execute(f"""
        SELECT DISTINCT * FROM (
            SELECT unnest([{ids}]) AS id, segment FROM (
                SELECT DISTINCT params, segment FROM records
                WHERE {chosen} AND params != '' AND contains(params, 'id=')))
        WHERE id IS NOT NULL""").fetchall()
    cursor.execute(f"""
        SELECT {", ".join(Series._fields)}, array_to_string(held, ''), day, first_segment,
            last_segment, records, is_transfer
        FROM grouped JOIN series USING (series) ORDER BY grouped.rowid""")
    width = len(Series._fields)
    return Extract(
        present,
        (Group(Series._make(row[:width]), *row[width:]) for row in fetched(cursor)),
        np.asarray(points["times"], np.int64),
        np.asarray(points["amounts"], np.float64),
        {name: np.asarray(column, np.int64) for name, column in transfers.items()},
        jobs,
    )
