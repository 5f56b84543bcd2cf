"""The format of the roll-ups' file, and the migrations from the format of each release.

With `--keep-days` the roll-ups are the only copy of older days, so a new format cannot be met by
building them again. To change the format, edit `_SCHEMA`, add a step to `_MIGRATIONS`, and add a
store of the new format to tests/samples.
"""

from __future__ import annotations

import sqlite3

import numpy as np

from perflog.internal.errors import PerflogError
from perfstore.rollups.cells import DAY_SLOTS
from perfstore.rollups.damage import RollupsDamagedError, with_checksum

# A day or an hour is counted from 1970, in UTC. A slot is five minutes. A segment is given by its
# sequence number in the archive.
_SCHEMA = """
    -- One row: the archive's identity, the fields of `Position`, and the last revision given out.
    CREATE TABLE state (
        archive TEXT, through INTEGER, kept_through INTEGER, horizon INTEGER, segments INTEGER,
        revision INTEGER);
    -- The segments up to `through` that are still to be added.
    CREATE TABLE missing (sequence INTEGER PRIMARY KEY);
    -- Each `Kind`, as JSON. Cells name their series by this number.
    CREATE TABLE kinds (number INTEGER PRIMARY KEY, kind TEXT, checksum INTEGER);
    -- The fields of `Host`.
    CREATE TABLE hosts (
        number INTEGER PRIMARY KEY, name TEXT UNIQUE, revision INTEGER, oldest INTEGER,
        newest INTEGER, thinned INTEGER, versions TEXT, kinds BLOB, written BLOB, checksum INTEGER);
    -- Which segments fed each day of a host, so that retention knows whether the archive can give
    -- the day again. A kept day has outlasted a rebuild, and a thinned one has no five-minute
    -- cells. `crowded` counts the day's records that were past the limit of series.
    CREATE TABLE days (
        host INTEGER, day INTEGER, first_segment INTEGER, last_segment INTEGER,
        is_kept INTEGER DEFAULT 0, is_thinned INTEGER DEFAULT 0, crowded INTEGER DEFAULT 0,
        PRIMARY KEY (host, day)) WITHOUT ROWID;
    CREATE INDEX crowded_days ON days (last_segment, crowded) WHERE crowded > 0;
    -- Five-minute cells that are not yet in the blocks, and how many each row has.
    CREATE TABLE fresh (host INTEGER, length INTEGER, cells BLOB, buckets BLOB);
    CREATE INDEX fresh_of_host ON fresh (host, length);
    -- A host's cells of one metric at one resolution, for the span that begins at slot `start`.
    CREATE TABLE blocks (
        resolution INTEGER, host INTEGER, family INTEGER, start INTEGER, cells BLOB, buckets BLOB,
        UNIQUE (resolution, host, family, start));
    -- A host's transfer `Events` of one hour, and the days whose derived metrics are out of date.
    CREATE TABLE transfers (host INTEGER, hour INTEGER, events BLOB, UNIQUE (host, hour));
    CREATE TABLE underived (host INTEGER, day INTEGER, PRIMARY KEY (host, day)) WITHOUT ROWID;
    -- The first slot of each hour in which a host named each ARC version.
    CREATE TABLE sightings (
        host INTEGER, hour INTEGER, version TEXT, slot INTEGER, PRIMARY KEY (host, hour, version))
        WITHOUT ROWID;
    -- A hash of each job id, with each segment that names it.
    CREATE TABLE jobs (key INTEGER, segment INTEGER, PRIMARY KEY (key, segment)) WITHOUT ROWID"""


def _add_checksums_and_dates(database: sqlite3.Connection) -> None:
    """Format 2 has no checksums on names, and no dates for series or for crowded records.

    Both are put on the host's latest day.
    """
    kinds = database.execute("SELECT number, kind FROM kinds").fetchall()
    hosts = database.execute("SELECT * FROM hosts").fetchall()
    for statement in (
        "ALTER TABLE kinds ADD COLUMN checksum INTEGER",
        "ALTER TABLE days ADD COLUMN crowded INTEGER DEFAULT 0",
        "CREATE INDEX crowded_days ON days (last_segment, crowded) WHERE crowded > 0",
        "DROP TABLE hosts",
        """CREATE TABLE hosts (
            number INTEGER PRIMARY KEY, name TEXT UNIQUE, revision INTEGER, oldest INTEGER,
            newest INTEGER, thinned INTEGER, versions TEXT, kinds BLOB, written BLOB,
            checksum INTEGER)""",
    ):
        database.execute(statement)
    database.executemany(
        "REPLACE INTO kinds VALUES (?, ?, ?)", (with_checksum(*row) for row in kinds)
    )
    for number, name, revision, oldest, newest, thinned, crowded, versions, own in hosts:
        written = np.full(len(own) // 4, newest // DAY_SLOTS, "<i4").tobytes()
        row = with_checksum(number, name, revision, oldest, newest, thinned, versions, own, written)
        database.execute("INSERT INTO hosts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        update = "UPDATE days SET crowded = ? WHERE host = ? AND day = ?"
        database.execute(update, [crowded, number, newest // DAY_SLOTS])


#: The step that takes each format to the next. Release 0.2.0 wrote format 2.
_MIGRATIONS = {2: _add_checksums_and_dates}
FORMAT = max(_MIGRATIONS) + 1


def prepare(database: sqlite3.Connection, archive: str) -> None:
    """Give an empty file its tables, or bring an older file up to `FORMAT`.

    The caller holds one transaction round all of it, so a kill leaves the file as it was.
    """
    [(version,)] = database.execute("PRAGMA user_version")
    if version > FORMAT:
        raise PerflogError(
            f"the roll-ups have format {version}, and this version reads up to format {FORMAT}; "
            "upgrade arc-perflog, or restore rollups/ from a backup that this version made"
        )
    if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
        for statement in _SCHEMA.split(";"):
            database.execute(statement)
        # Revisions start at random, so that those of a new file differ from the old one's.
        database.execute("INSERT INTO state VALUES (?, 0, 0, 0, 0, random() >> 32)", [archive])
    elif version < min(_MIGRATIONS):
        raise RollupsDamagedError(f"the roll-ups have format {version}, which no release wrote")
    elif database.execute("SELECT archive FROM state").fetchall() != [(archive,)]:
        raise RollupsDamagedError("the roll-ups belong to another archive")
    else:
        for older in range(version, FORMAT):
            _MIGRATIONS[older](database)
    if version != FORMAT:  # Opening a current file writes nothing, so it works on a full disk.
        database.execute(f"PRAGMA user_version = {FORMAT}")
