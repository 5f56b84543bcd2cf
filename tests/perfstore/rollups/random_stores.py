"""Random uploads and questions, for the property that roll-ups equal the raw records."""

import random
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from perfstore.index import Selection
from perfstore.rollups import reading, rollups
from tests.perfstore.index.records import at, record, upload, where
from tests.perfstore.rollups.oracle import assert_answers

DAY = 86_400
DERIVED = "metric = dtrthroughput or metric = filestransferred or metric = bytestransferred"
FILTERS = [
    *("unit = s", "host = ce1", "metric = call and command != squeue", "exit > 0", DERIVED),
    *("not (host = ce2 or command ~ s*)", "host = ce2 or system = data", "value > 1", "jobid = 1"),
    "metric = dtrthroughput and deliveryhost = dds",
]
NAMES = ["host", "system", "metric", "command", "exit", "deliveryhost"]
STEPS = [None, *(timedelta(minutes=n) for n in (1, 5, 35, 60, 180, 1440, 7 * 1440))]


def some_records(chance):
    """Records round the edges of slots, hours, days and blocks, and some far from the rest."""
    for _ in range(chance.randrange(1, 40)):
        time = chance.choice([0, 300, 3600, 16 * 3600, -8 * 3600, -3 * DAY, 17 * DAY, -400 * DAY])
        time += chance.choice([0, -1e-6, chance.uniform(-400, 400), chance.uniform(-DAY, DAY)])
        value = chance.choice([0, 1, 1, chance.lognormvariate(0, 3), chance.uniform(1, 1.1)])
        host, dtr = chance.choice(["ce1", "ce2"]), str(chance.randrange(12))
        call = {"command": chance.choice(["squeue", "a;b=c"]), "exit": chance.choice("001")}
        call |= {("error", "exitstatus", "other")[int(dtr) % 3]: "0x"[int(dtr) % 2]}
        data = {"host": host, "system": "data", "dtr": dtr}
        yield chance.choice(
            [
                record(time, value, "call", host=host, jobid=dtr, **call),
                record(time, -value, "balance", "ratio", host),
                record(time, value, "dtrsize", "B", **data),
                record(
                    time, value, "transfertime", **data, deliveryhost=chance.choice(["dds", ""])
                ),
                record(time, value, "transfertime", **data),
                record(time, 1, "transferfailed", "count", **data),
            ]
        )


def ask(store, written, chance, exact):
    times = [at(chance.choice([0, 1, 3600, -8 * 3600, chance.uniform(-4, 4) * DAY])) for _ in "ab"]
    limits = {
        "since": chance.choice([None, min(times)]),
        "until": chance.choice([None, max(times)]),
        "hosts": chance.choice([None, None, ["ce2"]]),
    }
    text = chance.choice([None, *FILTERS])
    selection = where(text, **limits) if text else Selection(**limits)
    records = list(store.records(where(DERIVED))) if "dtrthroughput" in (text or "") else written
    by = chance.sample(NAMES, chance.randrange(4))
    step = chance.choice(STEPS)
    is_raw = text in ("value > 1", "jobid = 1") or step == STEPS[1]
    assert_answers(store, records, selection, by, step, percentiles=exact or not is_raw)


def check_random_store(open_store, seed, exact=True):
    """`exact` says whether the engine has exact percentiles, for what it answers itself."""
    chance, written = random.Random(seed), []
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(rollups, "MAX_FRESH_CELLS", chance.choice([0, 30, 4000])),
        patch.multiple(
            reading, ROUND_BYTES=(size := chance.choice([1, 10**6])), MERGE_BUCKETS=size
        ),
    ):
        with open_store(data := Path(directory)) as store:
            for _ in range(chance.randrange(1, 6)):
                written += upload(store, list(some_records(chance)))
                if chance.random() < 0.5:
                    store.catch_up()
                ask(store, written, chance, exact)
            if chance.random() < 0.3:
                store.writer.rebuild()
        with open_store(data) as store:
            for _ in range(8):
                ask(store, written, chance, exact)
