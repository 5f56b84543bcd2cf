"""The roll-ups of every release open whole, and damage to a name never passes for a figure."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from perflog.internal.errors import PerflogError
from perflog.internal.times import EPOCH
from perfstore.index import Selection
from perfstore.maintenance import reindex, verify
from perfstore.rollups import Rollups, RollupsDamagedError, formats
from perfstore.store import Store
from tests.perfstore.index.records import record, upload, where
from tests.support.commands import SAMPLES

#: The samples are never made again. Each has expired records, a thinned day, transfers, an
#: upgrade of ARC, and a record past the limit of series.
#: Its answers.json has what the release that wrote it answered.
SAMPLE_OF_FORMAT = {2: "store-4", 3: "store-5"}
FILE = "rollups/rollups.sqlite"


def answers(store):
    by, hour = ["host", "version", "metric", "command", "deliveryhost"], timedelta(hours=1)
    derived = where("metric = dtrthroughput or metric = bytestransferred")
    return {
        "written": store.rollup(Selection(), by, hour),
        "derived": store.rollup(derived, by, hour),
        "all hosts": store.rollup(Selection(), ["metric"], timedelta(days=1)),
    }


def sample(tmp_path, version=2):
    return shutil.copytree(SAMPLES / SAMPLE_OF_FORMAT[version], tmp_path / f"format-{version}")


def ask(data, statement):
    with closing(sqlite3.connect(data / FILE, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def layout(data):
    columns = "SELECT m.name, c.* FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
    return set(ask(data, columns))


@pytest.mark.parametrize("version", range(2, formats.FORMAT + 1))
def test_each_format_gives_its_answers_also_after_a_reindex(tmp_path, version):
    data = sample(tmp_path, version)
    assert ask(data, "PRAGMA user_version") == [(version,)]
    with Store(data) as store:
        assert store.condition(since=EPOCH).crowded == {"ce2": 1}
    for _ in range(2):
        with Store(data) as store:
            assert answers(store) == json.loads((data / "answers.json").read_text())
            assert [each.host for each in store.records(Selection())] == ["ce1", "ce2"]
        assert list(verify(data, None)) == []
        reindex(data, None)
    with Store(tmp_path / "new"):
        assert layout(data) == layout(tmp_path / "new")


def test_a_migration_that_is_cut_short_leaves_the_old_format_whole(tmp_path, monkeypatch):
    def migrate_and_stop(database):
        migrate(database)
        raise KeyboardInterrupt

    data, migrate = sample(tmp_path), formats._MIGRATIONS[2]
    before = layout(data), ask(data, "SELECT * FROM hosts"), ask(data, "PRAGMA user_version")
    monkeypatch.setitem(formats._MIGRATIONS, 2, migrate_and_stop)
    with closing(opened(data)) as rollups, pytest.raises(KeyboardInterrupt):
        rollups.position()
    assert (
        layout(data),
        ask(data, "SELECT * FROM hosts"),
        ask(data, "PRAGMA user_version"),
    ) == before


@pytest.mark.parametrize(
    "use", [Store, lambda data: reindex(data, None), lambda data: list(verify(data, None))]
)
def test_a_newer_format_is_refused_and_left_alone(tmp_path, use):
    data = sample(tmp_path)
    ask(data, f"PRAGMA user_version = {formats.FORMAT + 1}")
    before = (data / FILE).read_bytes()
    with pytest.raises(PerflogError, match="upgrade arc-perflog"):
        use(data)
    assert (data / FILE).read_bytes() == before and not list(data.glob("rollups.damaged*"))


def opened(data):
    identity = json.loads((data / "archive/format.json").read_text())["identity"]
    return Rollups(data / "rollups", identity)


def test_a_flipped_bit_in_any_copy_of_a_name_is_found(tmp_path):
    data = tmp_path / "data"
    with Store(data) as store:
        upload(store, [record(metric="scan", host="ce1.example.org", command="squeue")])
        store.catch_up()
    ask(data, "VACUUM")  # No old copy of a name is left in free space.
    whole = (data / FILE).read_bytes()
    for name in (b'"scan"', b"squeue", b"ce1.example.org", b"ARC 7.0"):
        places = [at for at in range(len(whole)) if whole.startswith(name, at)]
        assert places
        for place, bit in ((place + 2, bit) for place in places for bit in (1, 128)):
            (data / FILE).write_bytes(
                whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :]
            )
            with closing(opened(data)) as rollups, pytest.raises(RollupsDamagedError):
                rollups.verify()


def test_a_store_that_meets_a_damaged_name_builds_its_rollups_again(tmp_path):
    with Store(data := tmp_path / "data") as store:
        upload(store, [record(metric="scan")])
        store.catch_up()
    ask(data, "UPDATE kinds SET kind = replace(kind, 'scan', 'scam')")
    with Store(data) as store:
        assert [row["metric"] for row in store.rollup(Selection(), ["metric"])] == ["scan"]
