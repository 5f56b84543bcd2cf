"""A store is killed while it takes uploads or files, rolls them up, expires and rebuilds itself.

`SOAK_KILLS` sets the length and `SOAK_SEED` the order and timing of the kills.
"""

import io
import os
import random
import shutil
import signal
import time
from collections import Counter, defaultdict
from datetime import timedelta

import pytest

from benchmarks.fleet.files import DAY, Period, host_name
from perflog.internal.config.load import Config
from perfstore import maintenance
from perfstore.index import Selection
from perfstore.ingest import Retention, reconciling
from perfstore.local import local_copy
from perfstore.store import Store
from tests.perfstore.index.records import where
from tests.support.kills import killed_after, processes, reindex
from tests.support.uploads import START, Clock, lines, origin, packs, put, values

KILLS = int(os.environ.get("SOAK_KILLS", 40))
SEED = int(os.environ.get("SOAK_SEED", 1))
HOSTS, ROUND, DAYS = 3, 900, 40
BY = ("host", "system", "metric")
STEPS = (timedelta(minutes=5), timedelta(hours=1), timedelta(days=1))


def period(visit):
    """A visit's host and what it logged. Time jumps about, so most records come late."""
    rounds = visit // HOSTS
    start = int(START.timestamp()) + rounds % 3 * DAY + (rounds // 3 ^ 5) * ROUND
    return host_name(visit % HOSTS), Period(visit % HOSTS, start, ROUND, 0.2)


def upload(store, visit):
    """Each file goes in two segments, which part some transfers' lines. Returns their number."""
    host, logged = period(visit)
    records = 0
    for name, content in logged.files():
        middle = content.index(b"\n", len(content) // 2) + 1
        for offset, segment in ((0, content[:middle]), (middle, content[middle:])):
            source = origin(f"{name}.{visit}", host)
            records += store.accept(source, io.BytesIO(segment), offset).records
    return records


def serve(data, acknowledged, is_working):
    """Go on from the first visit that has not all its receipts, as the hosts would."""
    with Store(data) as store:
        is_working.release()
        store.start()
        while True:
            upload(store, acknowledged.value)
            acknowledged.value += 1
            if acknowledged.value % 2:
                store.rollup(where("metric = dtrthroughput"), BY)
            else:
                store.catch_up()


def figures(rows):
    return {
        (*(row[name] for name in BY), row["time"]): (row["count"], row["sum"], row["max"])
        for row in rows
    }


@pytest.mark.timeout(300 + 10 * KILLS)
def test_the_rollups_lose_and_double_nothing(tmp_path):
    data, chance, killed = tmp_path / "data", random.Random(SEED), Counter()
    acknowledged = processes.RawValue("i", 0)
    Store(data).close()
    for _ in range(KILLS):
        work = reindex if chance.random() < 0.05 else serve
        if chance.random() < 0.02:
            shutil.rmtree(data / chance.choice(["index", "rollups"]), ignore_errors=True)
        with killed_after(work, data, *[acknowledged] * (work is serve)) as process:
            time.sleep(chance.expovariate(1 / 0.3))
            # Rebuilding must sometimes end, or else no later kill would meet an upload.
            behind = acknowledged.value
            while killed["serve"] % 10 == 0 and work is serve and acknowledged.value < behind + 2:
                assert process.is_alive()
                time.sleep(0.05)
        killed[work.__name__] += 1

    visits = range(acknowledged.value + 1)
    with Store(data) as store, Store(tmp_path / "spared") as spared:
        upload(store, visits[-1])
        records = sum(upload(spared, visit) for visit in visits)
        print(f"seed {SEED}, kills {dict(killed)}, {len(visits)} visits, {records} records")
        store.catch_up()
        assert store.condition().notes() == []
        assert sum(row["count"] for row in store.rollup(Selection(), ("host",))) == records
        for selection in (Selection(), where("metric = dtrthroughput")):
            for step in STEPS:
                exact = figures(spared.summary(selection, BY, step))
                assert figures(store.rollup(selection, BY, step)) == {
                    key: pytest.approx(each) for key, each in exact.items()
                }
                assert exact
        of_job = defaultdict(list)
        for record in spared.records(where("system = arex")):
            of_job[record.params.get("jobid")].append(record)
        for visit in chance.choices(visits, k=50):
            job = period(visit)[1].job_ids[0]
            assert list(store.records(where(f'jobid = "{job}"'))) == of_job[job] != []
    assert list(maintenance.verify(data, None)) == []


def kill_during(work, chance, *arguments):
    with killed_after(work, *arguments):
        time.sleep(chance.expovariate(1 / 0.15))


def reindex_in_small_steps(data, _, is_working):
    reconciling.STEP_RECORDS = 1
    reindex(data, is_working)


def expire(data, keep_days, is_working=None):
    with Store(data, clock=Clock(START + timedelta(DAYS))) as store:
        if is_working:
            is_working.release()
        retention = Retention(store.archive, store.writer, keep_days, None)
        retention.expire_records()
        retention.expire_rollups()
    if is_working:
        signal.pause()


@pytest.mark.timeout(300 + 10 * KILLS)
def test_the_trend_survives_kills_in_reindex_and_retention(tmp_path):
    data, chance, rounds = tmp_path / "data", random.Random(SEED), KILLS // 8 + 1
    with Store(data, clock=(clock := Clock())) as store:
        for day in range(DAYS):  # Each upload has a late record of the day before.
            put(store, lines([day * DAY - 1, day * DAY]), filename=str(day))
            clock.advance(days=1)
        trend = store.rollup(Selection(), ("host",), STEPS[1])
    for number in range(rounds):
        for work in (reindex_in_small_steps, expire):
            kill_during(work, chance, data, max(2, DAYS * (1 - (number + 1) / (rounds + 1))))
    expire(data, 1.5)
    with Store(data) as store:
        assert (store.rollup(Selection(), ("host",), STEPS[1]), len(packs(data))) == (trend, 2)
    assert list(maintenance.verify(data, None)) == []


def refresh(directory, is_working):
    is_working.release()
    with local_copy(Config(directory=directory), print) as copy:
        copy.refresh()
    signal.pause()


@pytest.mark.timeout(300 + 10 * KILLS)
def test_the_local_store_loses_and_doubles_nothing(tmp_path):
    chance, live, written = random.Random(SEED), tmp_path / "data.perflog", 0
    (tmp_path / "spool").mkdir()
    for _ in range(KILLS // 4 + 1):
        for _ in range(30):
            if live.exists() and chance.random() < 0.5:
                live.rename(tmp_path / f"spool/data-{written}.perflog")
            with live.open("ab") as file:
                file.write(lines(range(written, written := written + 10)))
        kill_during(refresh, chance, tmp_path)
    with local_copy(Config(directory=tmp_path), pytest.fail) as copy:
        copy.refresh()
        assert values(copy.store) == list(range(written))
        assert [row["count"] for row in copy.store.rollup(Selection(), ())] == [written]
