import json

import duckdb
import pytest

from perflog.internal.errors import PerflogError, TryLaterError
from perflog.internal.records.record import Record
from perfstore.decoding.rows import from_micros
from perfstore.query.export import MAX_COLUMNS, write_parquet
from tests.perfstore.index.contract import awkward_records
from tests.perfstore.index.records import record

FIELDS = [name for name in Record._fields if name != "params"]


def read(path):
    with duckdb.connect() as database:
        described = database.execute("DESCRIBE FROM read_parquet(?)", [str(path)]).fetchall()
        types = {name: kind for name, kind, *_ in described}
        query = "SELECT * REPLACE (epoch_us(time) AS time) FROM read_parquet(?)"
        rows = database.execute(query, [str(path)]).fetchall()
    return types, [dict(zip(types, row)) for row in rows]


def test_every_record_can_be_read_back_in_order(tmp_path):
    records = list(awkward_records())
    assert write_parquet(records, tmp_path / "it's.parquet") == len(records)
    types, rows = read(tmp_path / "it's.parquet")
    assert (types["time"], types["value"]) == ("TIMESTAMP WITH TIME ZONE", "DOUBLE")
    for row, each in zip(rows, records, strict=True):
        row.update(time=from_micros(row["time"]), params=json.loads(row["params"]))
        assert Record(*(row[name] for name in Record._fields)) == each
        assert (row["x'y"], row["a.b"]) == (each.params.get("x'y"), each.params.get("a.b"))


def test_the_commonest_parameters_have_columns(tmp_path):
    records = [record(jobid=f"0{n}", Value="x", **{f"rare{n}": ""}) for n in range(200)]
    write_parquet([*records, record(JobID="other")], tmp_path / "out")
    types, rows = read(tmp_path / "out")
    assert len(types) == len(FIELDS) + MAX_COLUMNS + 1
    assert [row["jobid"] for row in (rows[7], rows[-1])] == ["07", None]


def test_no_records_make_a_file_with_the_columns(tmp_path):
    assert write_parquet([], tmp_path / "out") == 0
    types, rows = read(tmp_path / "out")
    assert (list(types), rows) == ([*FIELDS, "params"], [])


def test_failures_keep_their_cause(tmp_path):
    def failing():
        yield record()
        raise TryLaterError("the index is down")

    with pytest.raises(TryLaterError, match="the index is down"):
        write_parquet(failing(), tmp_path / "out")
    with pytest.raises(PerflogError, match="No such file or directory"):
        write_parquet([record()], tmp_path / "missing/out")
