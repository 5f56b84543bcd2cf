import io
import random
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import duckdb
import pytest

from perflog.internal.query.filter import And, Comparison
from perflog.internal.query.summary import summarise
from perfstore.database import connect
from perfstore.decoding import DecodeContext, decode
from perfstore.index import (
    Decoded,
    IndexDamagedError,
    IndexUnavailableError,
    Selection,
    embedded,
    inserting,
    sql,
)
from perfstore.index.embedded import DuckDBIndex
from tests.perfstore.index.contract import ALL, Contract
from tests.perfstore.index.records import FIRST, add, record, where
from tests.support.commands import SAMPLES


@pytest.fixture
def index(tmp_path):
    with closing(DuckDBIndex(tmp_path / "index")) as index:
        yield index


def python(directory, code):
    start = f"""if True:
        import pathlib
        from perfstore.index import *
        from perfstore.index.embedded import DuckDBIndex
        from tests.perfstore.index.records import *
        index = DuckDBIndex(pathlib.Path({str(directory)!r}))
        """
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, capture_output=True, text=True, cwd=SAMPLES.parents[1])


class TestContract(Contract):
    pass


def test_what_was_added_survives_a_kill(tmp_path):
    code = "add(index, FIRST, [record(a='1')]); import os; os.kill(os.getpid(), 9)"
    assert python(tmp_path, code).returncode == -9
    with closing(DuckDBIndex(tmp_path)) as index:
        new = add(index, FIRST + 1, [record(1), record(2, metric="other")])
        assert list(index.records(ALL)) == [record(a="1"), *new]


def test_a_second_process_is_told_that_it_is_in_use(index, tmp_path):
    assert "IndexUnavailableError" in (error := python(tmp_path / "index", "").stderr)
    assert "in use by another process" in error


@pytest.mark.parametrize("damage", ["emptied", "header", "cut", "blocks"])
def test_damage_is_told_from_other_failures(tmp_path, damage):
    with closing(DuckDBIndex(tmp_path)) as index:
        add(index, FIRST, [record(n, n) for n in range(5000)])
    file = tmp_path / "records.duckdb"
    content = file.read_bytes()
    damaged = {
        "emptied": b"",
        "header": b"x" * len(content),
        "cut": content[:20_000],
        "blocks": content[:12_288] + random.Random(0).randbytes(len(content) - 12_288),
    }
    file.write_bytes(damaged[damage])
    with pytest.raises(IndexDamagedError, match="reindex"), closing(DuckDBIndex(tmp_path)) as index:
        list(index.records(ALL))


def test_a_word_in_its_path_does_not_make_the_index_damaged(tmp_path):
    (tmp_path / "was-corrupt/records.duckdb").mkdir(parents=True)
    with pytest.raises(IndexUnavailableError, match="cannot be used"):
        DuckDBIndex(tmp_path / "was-corrupt")


def test_another_format_is_refused(tmp_path, monkeypatch):
    DuckDBIndex(tmp_path).close()
    monkeypatch.setattr(embedded, "FORMAT", 2)
    with pytest.raises(IndexDamagedError, match="another version"):
        DuckDBIndex(tmp_path)


def test_it_works_again_after_a_full_disk(tmp_path):
    code = """import resource as r
        add(index, FIRST, [record()])
        r.setrlimit(r.RLIMIT_FSIZE, (1, r.RLIM_INFINITY))
        try:
            add(index, FIRST + 1, [record(metric="new")])
        except IndexUnavailableError:
            print("refused")
        r.setrlimit(r.RLIMIT_FSIZE, (r.RLIM_INFINITY, r.RLIM_INFINITY))
        add(index, FIRST + 1, [record(metric="new")])
        print(*(each.metric for each in index.records(Selection())))"""
    result = python(tmp_path, code)
    assert result.stdout == "refused\nwork new\n", result.stderr


def test_a_failed_add_leaves_nothing(index):
    class Failing:
        is_small = False

        def parts(self):
            yield from batch.parts()
            raise OSError(5, "Input/output error")

    line = b"2026-12-25T08:00:00Z\tSCAN-JOBS\t*\t5 ns\n"
    with (
        decode(io.BytesIO(line), DecodeContext("ce1")) as batch,
        pytest.raises(IndexUnavailableError),
    ):
        index.add([Decoded(FIRST, "digest", Failing())])
    assert list(index.segments()) == list(index.recount()) == []
    assert add(index, FIRST, line) == list(index.records(ALL))


def test_a_forgotten_series_is_still_one_group(index, monkeypatch):
    monkeypatch.setattr(inserting, "CACHED_SERIES_SIZE", 0)
    for number in range(3):
        add(index, FIRST + number, [record(0, number)])
    assert [(row["count"], row["p50"]) for row in index.summary(ALL, ["metric"], None)] == [(3, 1)]


def test_a_closed_index_says_so(index):
    index.close()
    with pytest.raises(IndexUnavailableError, match="closed"):
        list(index.records(ALL))


def test_a_summary_in_two_passes_is_the_same(index, monkeypatch):
    chance = random.Random(3)
    kinds = [chance.random, lambda: chance.randrange(-2, 3), lambda: 1e6 + chance.randrange(99)]
    records = [record(n, kinds[n % 3](), f"m{n % 3}", k=str(n.bit_length())) for n in range(3000)]
    records += [record(0, value, "wide") for value in (-1e308, 0, 1, 1e200, 1e308)]
    stored = add(index, FIRST, records)
    summary = sql.summary
    monkeypatch.setattr(sql, "summary", lambda *args, large: summary(*args, large=True))
    rows = list(index.summary(ALL, ["metric", "k"], timedelta(minutes=10)))
    for row, wanted in zip(
        rows, summarise(stored, ["metric", "k"], timedelta(minutes=10)), strict=True
    ):
        for name in ("metric", "k", "time", "count", "max"):
            assert row[name] == wanted[name]
        for name in ("p50", "p95", "p99"):
            assert row[name] == pytest.approx(wanted[name], rel=1e-12)
    assert sum(row["sum"] for row in rows[:-1]) == pytest.approx(sum(r.value for r in stored[:-5]))


def test_a_summary_larger_than_memory_is_still_exact(tmp_path):
    size = 5_000_001
    DuckDBIndex(tmp_path).close()
    with connect(tmp_path / "records.duckdb", tmp_path / "spill", 200 << 20) as database:
        database.execute("INSERT INTO series (series, unit) VALUES (1, 's')")
        database.execute("INSERT INTO records SELECT 1, n, 1, 0, '', n FROM range(?) _(n)", [size])
    with closing(DuckDBIndex(tmp_path, memory=48 << 20)) as index:
        with pytest.raises(IndexUnavailableError, match="short of memory"):
            list(index._rows(sql.summary(ALL, [], None, large=False)))
        (row,) = index.summary(ALL, [], None)
    assert (row["count"], row["p50"], row["p99"]) == (size, 2_500_000, 4_950_000)


def test_a_users_text_is_never_in_a_statement():
    tree = where("evil1 = evil2 or host ~ evil3* or not evil4 < 5 or metric > evil5")
    statements = [sql.records(tree, True, 1), sql.summary(tree, ["evil6"], None, large=True)]
    assert not any("evil" in statement.text for statement in statements)
    with pytest.raises(KeyError):
        sql.records(Selection(And((Comparison("1=1 --", False, "=", ""),))), False, None)


def test_a_glob_takes_linear_time(index):
    add(index, FIRST, [record(text="a" * 8000)])
    assert list(index.records(where(f"text ~ {'*a?' * 50}b"))) == []


def test_duckdb_is_kept_from_files_and_extensions(tmp_path):
    (tmp_path / "other.csv").write_text("1\n")
    with connect(None, tmp_path / "spill", 64 << 20) as database:
        with pytest.raises(duckdb.PermissionException):
            database.execute("FROM read_csv(?)", [str(tmp_path / "other.csv")])
        names = ("autoinstall_known_extensions", "autoload_known_extensions")
        for name in names:
            assert database.execute("SELECT current_setting(?)", [name]).fetchall() == [(False,)]
