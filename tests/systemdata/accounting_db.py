"""An accounting database, written in the order in which A-REX writes one."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

#: Stands wherever the database holds something that must stay on the host.
PRIVATE = "private"

# The tables and columns of ARC's that the probe reads. The interop tests read the real ones.
_SCHEMA = """
CREATE TABLE AAR (RecordID INTEGER PRIMARY KEY AUTOINCREMENT, JobID TEXT UNIQUE, LocalJobID TEXT,
    QueueID INTEGER, StatusID INTEGER, SubmitTime INTEGER, EndTime INTEGER,
    ExitCode INTEGER DEFAULT 1, VOID INTEGER DEFAULT 1);
CREATE TABLE WLCGVOs (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE Queues (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE Status (ID INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE JobEvents (RecordID INTEGER, EventKey TEXT, EventTime TEXT);
CREATE TABLE JobExtraInfo (RecordID INTEGER, InfoKey TEXT, InfoValue TEXT);
CREATE TABLE DataTransfers (RecordID INTEGER, URL TEXT, FileSize INTEGER, TransferType INTEGER,
    TransferStart INTEGER, TransferEnd INTEGER);
CREATE TABLE DBConfig (KeyName TEXT, KeyValue TEXT);
INSERT INTO WLCGVOs VALUES (1, 'atlas');
INSERT INTO Queues VALUES (1, 'grid%27s');
INSERT INTO Status VALUES (1, 'in-progress'), (2, 'failed'), (3, 'completed');
"""

#: Seconds after it was accepted, of a job that ARC 7 ran under HTCondor.
USUAL = (
    "ACCEPTED 0, PREPARING 0, SUBMIT 24, INLRMS 61, FINISHING 197, FINISHED 197,"
    " LRMSSTART 62, LRMSEND 88, DTRDOWNLOADSTART 0, DTRDOWNLOADEND 24"
)


def events_of(text, accepted, zone="Europe/Oslo"):
    """The events in `text`, such as `USUAL`, with the unmarked local times that A-REX stores."""
    pairs = (event.split() for event in text.split(","))
    times = ((key, datetime.fromtimestamp(accepted + int(s), ZoneInfo(zone))) for key, s in pairs)
    return [(key, f"{local:%Y-%m-%d %H:%M:%S}") for key, local in times]


class AccountingDatabase:
    """Here ARC 7's is in WAL mode, as after `arcctl accounting`, and ARC 6's is not."""

    def __init__(self, controldir, arc=7):
        self.path = controldir / "accounting" / f"accounting{'_v2' if arc == 7 else ''}.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self.connect()) as connection:
            connection.executescript(f"PRAGMA journal_mode={'wal' if arc == 7 else 'delete'};")
            connection.executescript(_SCHEMA)
        self.execute("INSERT INTO DBConfig VALUES ('DBSCHEMA_VERSION', ?)", [arc - 5])

    def connect(self):
        connection = sqlite3.connect(self.path, isolation_level=None, timeout=60)
        connection.execute("PRAGMA synchronous=off")
        return connection

    def execute(self, statement, *rows):
        with closing(self.connect()) as connection:
            connection.executemany(statement, rows or [()])

    def accept(self, jobid):
        self.execute("INSERT INTO AAR VALUES (NULL, ?, '', 1, 1, 1, -1, 1, 1)", [jobid])

    def end(self, jobid, ago=60, status=3, exitcode=None):
        """Complete the row of a job that took 197 s, and return when that job was accepted."""
        ended = int(time.time() - ago)
        self.execute(
            "UPDATE AAR SET LocalJobID = '4711', StatusID = ?, SubmitTime = ?, EndTime = ?"
            ", ExitCode = ? WHERE JobID = ?",
            [status, ended - 197, ended, int(status != 3) if exitcode is None else exitcode, jobid],
        )
        return ended - 197

    def describe(self, jobid, accepted, transfers=(), events=USUAL, nodes="wn1:wn1:wn2"):
        """Add what follows the row.

        A transfer is a storage host, a size, ARC's number for its kind, and when it began. It takes
        2 s.
        """
        extra = {"jobname": PRIVATE, "lrms": "SLURM", "clienthost": PRIVATE, "nodenames": nodes}
        staged = [
            (f"https://{host}:443/{PRIVATE}", size, kind, accepted + at, accepted + at + 2)
            for host, size, kind, at in transfers
        ]
        for table, rows in (
            ("JobExtraInfo", [item for item in extra.items() if item[1]]),
            ("DataTransfers", staged),
            ("JobEvents", events_of(events, accepted)),
        ):
            if rows:
                marks = ", ?" * len(rows[0])
                self.execute(
                    f"INSERT INTO {table} SELECT RecordID{marks} FROM AAR WHERE JobID = ?",
                    *([*row, jobid] for row in rows),
                )

    def run(self, jobid, ago=60, status=3, exitcode=None, **description):
        self.accept(jobid)
        accepted = self.end(jobid, ago, status, exitcode)
        self.describe(jobid, accepted, **description)
        return accepted
