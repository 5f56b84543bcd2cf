"""The quick paths for large and small segments against the Python reader."""

import io
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.reading.parser import Parser
from perflog.internal.records.line import MAX_LINE, format_record
from perflog.internal.records.record import Record
from perflog.internal.records.units import UNITS
from perfstore import decoding
from perfstore.decoding import (
    DecodeContext,
    decode,
    scripts,
    small,
    staging,
    stored_records,
    vectorised,
)
from perfstore.decoding.bounds import MAX_NAME_CHARACTERS, MAX_PARAMS_BYTES
from perfstore.decoding.rows import from_micros, pack, unpack
from perfstore.index import Decoded, Selection
from perfstore.index.embedded import DuckDBIndex
from tests.perfstore.index.records import FIRST, add, record, where
from tests.support.commands import SAMPLES

ORIGIN = DecodeContext("ce1", ("ce1", "ce2"), ZoneInfo("Europe/Oslo"))
OWN = b"2026-12-25T08:53:47.123456Z, ce2, ARC 7.0, backends, scan, -, LrmsCallTiming, %s, 0.07 s\n"
AREX = b"2026-12-25T08:51:31Z\tACCEPTED-PREPARING\tcUzKDmZCG1\t534668 ns\n"
ARC_LINES = {
    file.name: file.read_bytes().splitlines(keepends=True)
    for file in sorted((SAMPLES / "arc6-slurm").glob("*.perflog"))
}
COMMON = [
    OWN % b"-",
    OWN % b"a=x y;b=",
    OWN % b"lrms=slurm;command=squeue -o %25i%2C%3B x=y;empty=",
    AREX,
    b"2016-02-29T16:04:27Z\tSCAN-JOBS-NEW\t*\t22045244 nS\n",
    b"2026-12-25T08:53:49Z\tDTR_total\t16\t0 ns\n",
    b"2026-12-25T08:53:45Z\tDTRSize\tbb14...901c\t4000000\t0 ns\n",
    b"2026-12-25T08:53:47Z\tDeliveryTransferTime_dds_1.example.org\tbb14...901c\t465524000\t0 ns\n",
    b"2026-12-25T08:53:47Z\tDeliveryTransferTime_\tbb14...901c\t0\t0 ns\n",
    b"2026-12-25T08:53:47Z\tSchedulerTransferTime_\tbb14...901c\t1066003996 ns\n",
]
OTHERS = [
    *(lines[0] for lines in ARC_LINES.values()),
    *(b"\n", b"# comment\n", b"=== Timestamp: ===\n", b"Fri Dec 25 09:53:55 CET 2026\n"),
    *(b"=== Mem info: ===\n", b"MemTotal: 5 kB\n", b"%torn\n", OWN % b"a=1;b=2;a=3"),
    b"2026-12-25T08:53:47Z\tDTR_load_dds1\t-1\t0 ns\n",
    b"2026-12-25T08:53:47.000000Z, ce1, -, jobmon, -, -, jobprogress, jobid=1, 1 count\n",
]
DAMAGE = [
    *(bytes([byte]) for byte in b"\0\t\n\r ,;=%-+._*#:/0269aeSTZ\x0b\x1f\x7f\x85\xe9"),
    *(b"", b", ", b"%2c", b"%20", b"%C3", b"%torn", b"e999", b"24", b"60", b"9" * 17),
    *(text.encode() for text in "é\x85\xa0\u2028\ufeff\ufffd٣ſ"),
]


@st.composite
def damaged(draw):
    line = draw(st.sampled_from(COMMON))
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.integers(0, len(line)))
        end = start + draw(st.sampled_from([0, 1, 1, 2, 20]))
        line = line[:start] + draw(st.sampled_from(DAMAGE)) + line[end:]
    return line


texts = st.text("ab -=;,%é", max_size=4) | st.text(max_size=4)
written = st.builds(
    Record,
    time=st.datetimes(datetime(1969, 1, 1), datetime(2201, 1, 1), timezones=st.just(UTC)),
    host=st.sampled_from([None, "ce1", "CE2", "ce3"]),
    version=texts,
    system=st.sampled_from(["arex", "app"]),
    subsystem=texts,
    subsubsystem=st.none(),
    metric=st.sampled_from(["scan-jobs", "LoadAvg"]) | texts.filter(bool),
    params=st.dictionaries(st.sampled_from(["a", "b.c"]) | texts, texts, max_size=3),
    value=st.floats(allow_nan=False, allow_infinity=False),
    unit=st.sampled_from(UNITS),
).map(format_record)
lines = st.one_of(st.sampled_from(COMMON), st.sampled_from(OTHERS), damaged(), written)


def contents(batch):
    placed = []
    for part in batch.parts():
        for place, number, time, packed, value in part.rows:
            *names, unit = part.series[number]
            placed.append((place, Record(from_micros(time), *names, unpack(packed), value, unit)))
            # Filters search the packed text, so it must be spelt in the one way.
            assert set(packed.split(";")) >= set(pack(unpack(packed)).split(";"))
    return sorted(placed, key=lambda pair: pair[0])


def summary(batch):
    return batch.records, batch.rejected, batch.first, batch.last, batch.version, batch.state


def compare(data, piece_size=4 << 20, origin=ORIGIN):
    """Assert that all four ways read `data` alike, and return how many records DuckDB read."""
    parser = Parser(origin.timezone, origin.modified)
    items = [*parser.feed(data), *parser.finish()]
    expected = [origin.stored(item) for item in items if isinstance(item, Record)]
    with mock.patch.multiple(decoding, VECTORISE_FROM=0, PIECE_SIZE=piece_size):
        fast = decode(io.BytesIO(data), origin)
    with fast, mock.patch.object(decoding, "VECTORISE_FROM", 2**30):
        quick = decode(io.BytesIO(data), origin)
        with mock.patch.object(decoding, "_clocks_change", return_value=True):
            slow = decode(io.BytesIO(data), origin)
        placed = contents(fast)
        assert [each for _, each in placed] == expected
        for other in (quick, slow):
            with other:
                assert (placed, summary(fast)) == (contents(other), summary(other))
        assert (fast.rejected, fast.state) == (len(items) - len(expected), parser.state)
        tables = [part.rows for part in fast.parts() if not isinstance(part.rows, list)]
        return sum(len(list(table)) for table in tables)


@settings(max_examples=60)
@given(st.lists(lines, min_size=5, max_size=40), st.sampled_from([1500, 2**20]), st.integers(0, 4))
def test_duckdb_reads_what_python_reads(lines, piece_size, cut):
    data = b"".join(lines)
    compare(data[: len(data) - cut], piece_size)


@pytest.mark.parametrize("line", COMMON)
def test_every_small_change_to_a_common_line_is_read_alike(line):
    changed = [
        line[:start] + damage + line[start + removed :]
        for start in range(len(line))
        for damage in DAMAGE
        for removed in (0, 1, 2)
    ]
    assert compare(b"".join(changed)) > 100


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_the_common_lines_do_take_the_vectorised_path(ending):
    common = [*COMMON, *ARC_LINES["arex.perflog"], *ARC_LINES["data.perflog"]]
    data = b"".join([b"caf\xe9\n", *common, b"no record\n"]).replace(b"\n", ending)
    assert compare(data) == len(common)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_small_segment_leaves_few_lines_to_the_reader(ending):
    rare = [line for line in COMMON if b"%" in line or b"\t0\t0 ns" in line]
    data = b"".join([*COMMON, *ARC_LINES["arex.perflog"]])
    with decoding.Batch() as batch:
        left = small.take_small(data.replace(b"\n", ending), ORIGIN, batch)
    assert [line.replace(ending, b"\n") for _, line in left] == rare


def test_a_name_that_comes_only_on_an_impossible_day():
    assert compare(AREX.replace(b"12-25", b"02-30") + OWN % b"-") == 1


def test_lines_around_the_longest():
    short = len(OWN % b"a=")
    sizes = range(MAX_LINE - 3, MAX_LINE + 7)
    compare(b"".join(OWN % (b"a=" + b"x" * (size - short)) for size in sizes))


def test_lines_around_the_limits_of_the_index_are_cut_alike():
    sizes = range(MAX_PARAMS_BYTES - 120, MAX_PARAMS_BYTES + 4)
    assert compare(b"".join(OWN % (b"a=" + b"x" * size) for size in sizes))
    names = [b"n" * size for size in range(MAX_NAME_CHARACTERS - 2, MAX_NAME_CHARACTERS + 4)]
    compare(b"".join((OWN % b"-").replace(b"scan", name) for name in names))
    pairs = [b"%0255d=%s" % (number, b"x" * 255) for number in range(20)]
    compare(b"".join(OWN % b";".join(pairs[:count]) for count in range(12, 20)))


@pytest.mark.parametrize("filler", ["x", ";", "\u2028", "\U0001f600"])
def test_an_overlong_record_is_cut_and_marked_and_keeps_its_short_values(filler):
    fits = record(metric="m" * MAX_NAME_CHARACTERS, jobid="17", note=filler * 900)
    long = record(5, 2, metric=filler * 4000, stderr=filler * 20_000, jobid="17")
    lines = io.BytesIO(format_record(fits) + format_record(long))
    whole, cut = stored_records(lines, ORIGIN)
    assert whole == fits
    assert (cut.time, cut.value, cut.metric) == (long.time, 2, filler * MAX_NAME_CHARACTERS)
    assert (cut.params["jobid"], cut.params["truncated"]) == ("17", "yes")
    assert MAX_PARAMS_BYTES - 20 < len(pack(cut.params).encode()) <= MAX_PARAMS_BYTES


def test_the_repeated_hour_is_read_alike():
    local = b"[2026-10-25 02:%d:00] scan-slurm-job, ControldirTraversal: 0.134\n"
    origin = DecodeContext("ce1", (), ORIGIN.timezone, datetime(2026, 10, 25, 1, 55, tzinfo=UTC))
    compare(local % 50 + OWN % (b"a=" + b"x" * 200_000) * 25 + local % 10, origin=origin)


SCRIPT = b"[2026-12-25 09:53:47] scan-slurm-job, JobHandling, R= 6, D= 5: 0.127\n"


def test_every_small_change_to_a_scripts_line_is_read_alike():
    changed = [
        SCRIPT + SCRIPT[:start] + damage + SCRIPT[start + removed :] + SCRIPT
        for start in range(len(SCRIPT))
        for damage in DAMAGE
        for removed in (0, 1)
    ]
    compare(b"".join(changed))


@pytest.mark.parametrize("zone", ["Europe/Oslo", "Australia/Lord_Howe", "UTC"])
@pytest.mark.parametrize("day", ["03-29", "04-05", "10-04", "10-25"])
def test_scripts_lines_are_read_alike_when_the_clocks_change(zone, day):
    start, zone = datetime.fromisoformat(f"2026-{day}T00:00Z") - timedelta(0.5), ZoneInfo(zone)
    times = [(start + timedelta(minutes=13 * n)).astimezone(zone) for n in range(99)]
    data = b"".join(f"[{time:%F %T}".encode() + SCRIPT[20:] for time in times)
    compare(data, origin=DecodeContext("ce1", (), zone))


def test_only_the_ends_of_a_run_of_scripts_lines_are_left_to_the_reader():
    lines = list(enumerate(ARC_LINES["submission.perflog"], 1))
    with decoding.Batch() as batch:
        assert list(scripts.take_script_lines(lines, ORIGIN, batch)) == [lines[0], lines[-1]]
        assert batch.records == len(lines) - 2


def test_python_reads_what_duckdb_has_no_room_for():
    with mock.patch.object(vectorised._Piece, "_select", side_effect=duckdb.OutOfMemoryException):
        assert compare(AREX * 10) == 0


def test_a_job_file_with_an_overlong_id_is_not_multiplied_by_its_keys():
    text = "".join(f"key{number} = 1\n" for number in range(100))
    blob = {"metric": "jobblob", "system": "jobmon", "kind": "progress", "uid": "1", "text": text}
    for jobid, records in (("j" * 255, 100), ("j" * 256, 1)):
        line = io.BytesIO(format_record(record(jobid=jobid, **blob)))
        assert len(list(stored_records(line, ORIGIN))) == records


def test_a_fault_in_our_sql_is_not_hidden():
    broken = mock.patch.object(vectorised._Piece, "_select", side_effect=duckdb.BinderException)
    with broken, pytest.raises(duckdb.BinderException):
        compare(AREX * 10)


def test_a_large_segment_reaches_the_index_whole_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "PIECE_SIZE", decoding.VECTORISE_FROM)
    several = b"[2026-12-25 08:51:31] LoadAVG: 3.37 1.42 0.59 3/263\n"
    data = b"".join(AREX.replace(b"534668", b"%d" % n) * 99 + several for n in range(300))
    with closing(DuckDBIndex(tmp_path)) as index:
        stored = add(index, FIRST, data + OWN % b"a=1;b=2;a=3")
        assert list(index.records(Selection())) == stored
        assert list(index.records(where('a = "3" and b = "2"'))) == stored[-1:]
        assert list(index.records(where('a = "1"'))) == []


def test_batches_that_outgrow_the_memory_wait_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_MEMORY", 64 << 20)
    data, scratch = OWN % (b"a=" + b"x" * 2000) * 8000, tmp_path / "scratch"
    scratch.mkdir()

    def spilled():
        return sum(path.stat().st_size for path in scratch.glob("spill-*/*")) >> 20

    with closing(DuckDBIndex(tmp_path / "index")) as index, ExitStack() as stack:
        batches = [stack.enter_context(decode(io.BytesIO(data), ORIGIN, scratch)) for _ in range(5)]
        assert spilled()
        index.add([Decoded(FIRST, "digest", batches[0])])
        assert list(index.recount()) == [(FIRST, 8000)]
    assert not spilled()


@pytest.mark.parametrize(
    ("named", "stored"),
    [("ce2", "ce2"), ("CE2", "ce2"), ("other", "ce1"), (None, "ce1"), ("*.org", "ce1")],
)
def test_a_host_cannot_write_under_anothers_name(named, stored):
    line = io.BytesIO(format_record(record(host=named)))
    origin = DecodeContext("ce1", ("ce1", "ce2", "*.org"))
    assert [each.host for each in stored_records(line, origin)] == [stored]


def test_a_batch_tells_its_counts_times_and_latest_version():
    records = [record(5)._replace(version="new"), record(1), record(9)._replace(version=None)]
    with decode(io.BytesIO(b"".join([*map(format_record, records), b"bad\n"])), ORIGIN) as batch:
        assert summary(batch)[:5] == (3, 1, records[1].time, records[2].time, "new")


def test_a_closed_batch_leaves_no_table_behind(tmp_path):
    def tables():
        with staging.staging_schema(tmp_path) as (database, _):
            return database.execute("FROM duckdb_tables()").fetchall()

    with decode(io.BytesIO(AREX * 10_000), ORIGIN, tmp_path):
        assert tables()
    assert not tables()
