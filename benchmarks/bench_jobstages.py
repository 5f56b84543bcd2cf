"""What a million jobs in A-REX's accounting database add to a usual run of `systemdata`."""

from __future__ import annotations

import resource
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, Result, delivered

SCHEMA = Path("/usr/share/arc/sql-schema/arex_accounting_db_schema_v1.sql")
JOBS = 1_000_000
IN_PROGRESS = 20_000
#: The jobs that end between two samples, at a site that ends 29,000 a day.
ENDING = 100
ROUNDS = 9

_ACCEPT = """
    WITH RECURSIVE n(i) AS (SELECT :first UNION ALL SELECT i + 1 FROM n WHERE i < :last)
    INSERT INTO AAR SELECT i, printf('%012x', i), i, 1, 1, 1, 1, 1, 0, :now - 200, -1,
        1, 1, 0, 0, 0, 0, 0, 0, 0, 0 FROM n
"""
_ROWS = "RecordID BETWEEN :first AND :last"
_END = (
    f"UPDATE AAR SET StatusID = 2, SubmitTime = :now - 200, EndTime = :now WHERE {_ROWS}",
    f"INSERT INTO JobExtraInfo SELECT RecordID, 'lrms', 'slurm' FROM AAR WHERE {_ROWS}",
    f"INSERT INTO DataTransfers SELECT RecordID, JobID, 1000, 0, 0, 10 FROM AAR WHERE {_ROWS}",
    f"""
    WITH event(name, ago) AS (VALUES ('ACCEPTED', 200), ('PREPARING', 199), ('SUBMIT', 170),
        ('INLRMS', 160), ('LRMSSTART', 150), ('LRMSEND', 50), ('FINISHING', 5), ('FINISHED', 0))
    INSERT INTO JobEvents SELECT RecordID, name, datetime(:now - ago, 'unixepoch')
    FROM AAR CROSS JOIN event WHERE {_ROWS}
    """,
)


class Cost(NamedTuple):
    cpu_seconds: float
    seconds: float
    megabytes: float


def run(scratch: Path) -> Iterator[Result]:
    controldir, bare = scratch / "control", scratch / "bare"
    controldirs = {"ours": controldir, "without": bare}
    bare.mkdir()
    (controldir / "accounting").mkdir(parents=True)
    costs: dict[str, list[Cost]] = {name: [] for name in controldirs}
    with closing(sqlite3.connect(controldir / "accounting/accounting.db")) as database:
        database.executescript(f"PRAGMA synchronous = off; {SCHEMA.read_text()}")
        database.execute("INSERT INTO Queues VALUES (1, 'main')")
        database.execute("INSERT INTO Status VALUES (1, 'in-progress'), (2, 'completed')")
        ended = JOBS - IN_PROGRESS
        _advance(database, range(JOBS), range(ended), time.time() - 2 * 86400)
        for _ in range(ROUNDS + 1):
            ending = range(ended, ended := ended + ENDING)
            accepted = range(ending.start + IN_PROGRESS, ending.stop + IN_PROGRESS)
            _advance(database, accepted, ending, time.time())
            for name, directory in controldirs.items():
                costs[name].append(_sample(directory, scratch / name))
    stages = (scratch / "ours/arex.perflog").read_text().count(", jobstage, ")
    delivered("systemdata", stages, 7 * ENDING * (ROUNDS + 1))

    # The first run of each is not a usual one: it waits half a second for each kind of counter.
    ours, theirs = (Cost(*map(min, zip(*costs[name][1:]))) for name in controldirs)
    work, peer = f"A sample with {JOBS:,} jobs in the accounting database", "no database"
    for what, field, unit, gain in (
        (f"{work}, CPU", "cpu_seconds", "s", 0.1),
        ("The same, elapsed", "seconds", "s", 0.1),
        ("The same, peak memory", "megabytes", "MB", 20),
    ):
        before = getattr(theirs, field)
        yield Result(what, peer, getattr(ours, field), before, unit, before / (before + gain))


def _advance(database: sqlite3.Connection, accepted: range, ending: range, now: float) -> None:
    with database:
        for statements, jobs in (([_ACCEPT], accepted), (_END, ending)):
            for statement in statements:
                database.execute(
                    statement, {"first": jobs.start + 1, "last": jobs.stop, "now": int(now)}
                )


def _sample(controldir: Path, perflogdir: Path) -> Cost:
    """One whole run of the command, start-up included."""
    conf = perflogdir.with_suffix(".conf")
    conf.write_text(
        f"[arex]\ncontroldir = {controldir}\nsessiondir = {controldir}\n"
        f"[custom:perflog]\nenable_perflog_reporting = yes\nperflogdir = {perflogdir}\n"
    )
    # GNU time gives the peak, because that of our own child would include this process's.
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "systemdata", "--config", conf]
    cpu, started = _cpu_of_children(), time.perf_counter()
    said = subprocess.run(
        list(map(str, command)), cwd=ROOT, stderr=subprocess.PIPE, check=True
    ).stderr
    return Cost(_cpu_of_children() - cpu, time.perf_counter() - started, int(said) * 1024 / 1e6)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
