import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from perflog.internal.config.load import Config
from systemdata import unlocked
from systemdata.probe import Context, ProbeError

ROWS = 300
TOTALS = ["SELECT count(DISTINCT n) kinds, count(*) rows, max(n) n FROM t"]

# Every commit changes every page, and any lock that it meets ends it with an error.
WRITER = """
import sqlite3, sys
connection = None
for line in sys.stdin:
    connection = connection or sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
    if not connection.in_transaction:
        connection.execute("PRAGMA synchronous = off")
    connection.executescript(line)
    if sys.argv[2] == "closing":
        connection = connection.close()
    print(flush=True)
"""
COMMIT = "BEGIN; UPDATE t SET n = n + 1; COMMIT;"
CHECKPOINT = "PRAGMA wal_checkpoint(restart);"


class Writer:
    """Another process, since locks do not conflict within one."""

    def __init__(self, path, process):
        self.path, self.process = path, process

    def send(self, script):
        print(script, file=self.process.stdin, flush=True)

    def run(self, script):
        self.send(script)
        assert self.process.stdout.readline(), "the writer met a lock"


@pytest.fixture(params=["delete open", "wal open", "wal closing"])
def writer(request, tmp_path):
    mode, habit = request.param.split()
    path = tmp_path / "a ?#.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (n, padding)")
        connection.executemany("INSERT INTO t VALUES (0, ?)", [["x" * 400]] * ROWS)
    command = [sys.executable, "-S", "-c", WRITER, path, habit]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield Writer(path, run)
        run.communicate()
    assert run.returncode == 0


def reader_of(path):
    return closing(unlocked.UnlockedReader(Context(Config(), time.monotonic() + 600), path))


def commits(reader):
    ((totals,),) = reader.query(TOTALS, {})
    assert (totals["kinds"], totals["rows"]) == (1, ROWS)
    return totals["n"]


def test_every_commit_is_seen_and_no_file_is_made_or_changed(writer, tmp_path, monkeypatch):
    def files():
        return {path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*")}

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for count, script in enumerate([COMMIT, COMMIT + CHECKPOINT, COMMIT, COMMIT], 1):
        writer.run(script)
        before = files()
        with reader_of(writer.path) as reader:
            assert commits(reader) == count
        assert files() == before


def test_a_write_in_the_middle_of_a_query_meets_no_lock_and_tears_nothing(writer):
    def interrupt():
        if pending:
            inodes = "|".join(str(path.stat().st_ino) for path in writer.path.parent.iterdir())
            held = rf" {os.getpid()} \w+:\w+:(?:{inodes}) "
            ours.extend(re.findall(held, Path("/proc/locks").read_text()))
            status = writer.path.stat()
            writer.run(pending.pop())
            # Two writes can fall within one tick of the file system's clock.
            if writer.process.args[-1] == "open":
                os.utime(writer.path, ns=(status.st_atime_ns, status.st_mtime_ns))

    writer.run(COMMIT + CHECKPOINT + "UPDATE t SET padding = '' WHERE rowid = 1")
    os.utime(writer.path, (1, 1))
    pending, ours = [COMMIT + CHECKPOINT], []
    with reader_of(writer.path) as reader:
        reader.query(["SELECT 1"], {})
        reader._connection.set_progress_handler(interrupt, ROWS)
        assert commits(reader) == 2
    assert (pending, ours) == ([], [])


def test_a_writer_that_never_pauses_is_not_disturbed(writer, monkeypatch):
    monkeypatch.setattr(unlocked, "_PATIENCE_SECONDS", 600)
    writer.send("\n".join([COMMIT * 3 + CHECKPOINT] * 60))
    seen = [0]
    while seen[-1] < 180:
        assert writer.process.poll() is None, "the writer met a lock"
        with reader_of(writer.path) as reader:
            seen.append(commits(reader))
    assert seen == sorted(seen)


@pytest.mark.parametrize("writer", ["delete open"], indirect=True)
def test_a_half_written_commit_is_never_read(writer, monkeypatch):
    writer.run("PRAGMA cache_size = 1; BEGIN; UPDATE t SET n = 1")
    with monkeypatch.context() as patch, reader_of(writer.path) as reader:
        patch.setattr(unlocked, "_PATIENCE_SECONDS", 0.05)
        with pytest.raises(ProbeError, match="does not end"):
            commits(reader)
    writer.run("")  # Python commits before it runs a script.
    with reader_of(writer.path) as reader:
        assert commits(reader) == 1
