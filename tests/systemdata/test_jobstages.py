import os
import shutil
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import perflog
from perflog.internal.records.metrics import find_metric
from systemdata import accounting
from systemdata.probe import MORE, Context
from systemdata.probes import jobstages
from systemdata.recording import take_sample
from tests.support.commands import SAMPLES
from tests.systemdata.accounting_db import PRIVATE, AccountingDatabase
from tests.systemdata.sampling import configure

DAY = 86400


class Element:
    """A compute element with an accounting database."""

    def __init__(self, tmp_path, arc, **options):
        self.control = tmp_path / "control ?#é"
        self.database = AccountingDatabase(self.control, arc)
        (tmp_path / "link?#").symlink_to(self.control)
        self.joblog = tmp_path / "arex-jobs.log"
        arex = f"[arex]\ncontroldir = {tmp_path}/link?#\njoblog = {self.joblog}"
        self.config = configure(tmp_path, arex, **options)
        self._seen = 0

    def sample(self):
        (result,) = take_sample(self.config, jobstages.probes(self.config))
        return result

    def records(self, system):
        path = self.config.directory / f"{system}.perflog"
        return list(perflog.read(path)) if path.exists() else []

    def newly_recorded(self):
        """The jobs that one more sample records."""
        result = self.sample()
        assert result.status == "ok", result.reason
        jobs = [r.params["jobid"] for r in self.records("arex") if r.metric == "jobturnaround"]
        new, self._seen = jobs[self._seen :], len(jobs)
        return new


@pytest.fixture
def ce(tmp_path):
    return Element(tmp_path, 7)


@pytest.fixture(params=[6, 7])
def any_ce(tmp_path, request):
    return Element(tmp_path, request.param)


def test_a_jobs_records(any_ce):
    transfers = [("a", 10, 10, 0), *[("a", 20, 10, 1)] * 2, ("c", 5, 11, 0), ("d", 0, 20, 190)]
    accepted = any_ce.database.run("job1", transfers=transfers)
    assert any_ce.newly_recorded() == ["job1"]
    *stages, turnaround = any_ce.records("arex")
    job = {"jobid": "job1", "lrms": "slurm", "queue": "grid's"}
    ending = {"finishstate": "completed", "node": "wn1", "exitcode": "0"}
    assert turnaround.params == {**job, "localid": "4711", **ending}
    assert (turnaround.value, turnaround.time.timestamp()) == (197, accepted + 197)
    assert stages[0].params == {**job, "stage": "accepted"}
    assert [(r.params["stage"], r.value, r.time.timestamp() - accepted) for r in stages] == [
        *(("accepted", 0, 0), ("stagein", 24, 24), ("submit", 37, 61), ("queue", 1, 62)),
        *(("run", 26, 88), ("notice", 109, 197), ("stageout", 0, 197)),
    ]
    staged = any_ce.records("data")
    assert [(r.params["kind"], r.value) for r in staged[:6]] == [
        *(("download", 2), ("download", 30), ("cache", 1), ("cache", 5), ("upload", 1)),
        ("upload", 0),
    ]
    assert [(r.params["storage"], r.params["direction"], r.value) for r in staged[6:]] == [
        *(("a", "download", amount) for amount in (4, 30, 2, 0)),
        *(("d", "upload", amount) for amount in (2, 0, 1, 0)),
    ]
    for record in (*stages, turnaround, *staged):
        row = find_metric(record.metric)
        assert (record.system, record.unit) == (row.system, row.unit)
        assert set(record.params) <= {*row.parameters, *row.named}
    files = [path for path in any_ce.config.directory.rglob("*") if path.is_file()]
    assert not [path for path in files if PRIVATE in path.read_text()]


def test_the_first_run_goes_back_a_day_and_later_ones_miss_nothing(any_ce):
    database = any_ce.database
    database.run("old", ago=DAY + 600)
    database.accept("slow")
    database.accept("late")
    database.run("recent", ago=DAY - 600)
    assert any_ce.newly_recorded() == ["recent"]
    database.run("quick", ago=0)
    assert any_ce.newly_recorded() == ["quick"]
    database.describe("late", database.end("late", ago=3 * DAY))
    assert any_ce.newly_recorded() == ["late"]
    assert any_ce.newly_recorded() == []


def test_a_job_waits_for_its_last_events_but_not_for_ever(ce):
    for jobid in ("now", "lost"):
        ce.database.accept(jobid)
    accepted = ce.database.end("now")
    ce.database.end("lost", ago=7200)
    assert ce.newly_recorded() == ["lost"]
    ce.database.describe("now", accepted)
    ce.database.describe("lost", accepted - 7140)
    assert ce.newly_recorded() == ["now"]


@pytest.mark.parametrize("is_seen_between", [True, False])
def test_a_resumed_job_ends_again_and_nothing_else_of_it_repeats(any_ce, is_seen_between):
    database, download = any_ce.database, ("se", 10, 10, 0)
    accepted = database.run("job", ago=900, status=2, transfers=[download])
    if is_seen_between:
        assert any_ce.newly_recorded() == ["job"]
    database.execute("UPDATE AAR SET StatusID = 3, EndTime = ?", [accepted + 500])
    again = "FINISHING 400, FINISHED 500, LRMSSTART 62, LRMSEND 88"
    database.describe("job", accepted, [download, ("se", 7, 20, 450)], again)
    assert any_ce.newly_recorded() == ["job"]
    assert any_ce.newly_recorded() == []
    records = any_ce.records("arex")
    assert (records[-1].params["finishstate"], records[-1].value) == ("completed", 500)
    assert sum(r.value for r in records if r.metric == "jobstage") == 500
    assert [r.value for r in any_ce.records("data") if r.metric == "storagebytes"] == [10, 7]


def test_the_database_that_arc_7_left_behind_does_not_hide_arc_6s(tmp_path):
    ce = Element(tmp_path, 7)
    ce.database.run("seven", ago=900)
    assert ce.newly_recorded() == ["seven"]
    os.utime(ce.database.path, (1, 1))
    AccountingDatabase(ce.control, 6).run("six")
    assert ce.newly_recorded() == ["six"]


def test_long_lists_of_rows_are_read_in_parts(ce, monkeypatch):
    monkeypatch.setattr(accounting, "_ROWS_AT_A_TIME", 2)
    monkeypatch.setattr(accounting, "_IN_PROGRESS", accounting._IN_PROGRESS.replace("5000", "2"))
    slow, quick = ([f"{kind}{number}" for number in range(5)] for kind in ("slow", "quick"))
    for waiting, ended in zip(slow, quick):
        ce.database.accept(waiting)
        ce.database.run(ended)
    assert ce.newly_recorded() == quick
    for jobid in slow:
        ce.database.describe(jobid, ce.database.end(jobid))
    assert ce.newly_recorded() == slow


@pytest.mark.parametrize("jump", [-400 * DAY, -3600, 3600, 400 * DAY])
@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_clock_that_jumps_and_comes_back_loses_and_repeats_nothing(
    ce, monkeypatch, jump, is_first_run
):
    if not is_first_run:
        ce.database.run("before")
        assert ce.newly_recorded() == ["before"]
    with monkeypatch.context() as patch:
        patch.setattr(jobstages, "time", SimpleNamespace(time=lambda: time.time() + jump))
        assert ce.newly_recorded() == []
        ce.database.run("during", ago=-jump)
        assert ce.newly_recorded() == ["during"]
    ce.database.run("after")
    assert ce.newly_recorded() == ["after"]


def test_a_reboot_or_another_user_repeats_nothing(ce):
    ce.database.run("job")
    assert ce.newly_recorded() == ["job"]
    shutil.rmtree(ce.config.directory / f".systemdata-{os.geteuid()}")
    assert ce.newly_recorded() == []


def test_an_upgrade_to_arc7_and_its_migration_repeat_nothing(tmp_path):
    ce = Element(tmp_path, 6)
    ce.database.run("six", ago=900)
    assert ce.newly_recorded() == ["six"]
    os.utime(ce.database.path, (1, 1))
    newer = AccountingDatabase(ce.control, 7)
    newer.run("seven")
    assert ce.newly_recorded() == ["seven"]
    newer.run("six", ago=902)
    assert ce.newly_recorded() == []


def test_a_restored_or_cleaned_database_goes_on_where_it_was(ce):
    ce.database.run("first", ago=900)
    backup = ce.database.path.read_bytes()
    ce.database.run("second", ago=600)
    ce.database.accept("forgotten")
    assert ce.newly_recorded() == ["first", "second"]
    ce.database.path.write_bytes(backup)
    ce.database.accept("deleted")
    ce.database.run("third")
    assert ce.newly_recorded() == ["third"]
    ce.database.execute("DELETE FROM AAR WHERE JobID != 'third'")
    ce.database.run("fourth")
    assert ce.newly_recorded() == ["fourth"]


def test_a_backlog_is_recorded_in_parts_within_one_run(ce):
    ce.database.execute(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)"
        " INSERT INTO AAR SELECT i, i, '', 1, 3, :end - 9, :end, 0, 1 FROM n",
        {"end": int(time.time()) - 7200},
    )
    assert ce.newly_recorded() == [str(number) for number in range(1, 1101)]
    assert len(ce.records("sysinfo")) == 1


def test_a_database_too_slow_for_a_whole_part_is_still_worked_through(ce, monkeypatch):
    clock, read_job = SimpleNamespace(now=0), accounting.Database.job

    def slowly(database, row, with_vo):
        clock.now += 6
        return read_job(database, row, with_vo)

    jobs = [f"job{number}" for number in range(5)]
    for jobid in jobs:
        ce.database.run(jobid)
    monkeypatch.setattr(accounting.Database, "job", slowly)
    monkeypatch.setattr("systemdata.probe.time", SimpleNamespace(monotonic=lambda: clock.now))
    (probe,), state, recorded = jobstages.probes(ce.config), {}, []
    for _ in range(3):
        values = probe.measure(Context(ce.config, clock.now + probe.timeout, state))
        recorded += [value.params["jobid"] for value in values if value.metric == "jobturnaround"]
    assert (recorded, state[MORE]) == (jobs, False)


def test_a_row_without_valid_times_is_reported_and_holds_nothing_up(ce):
    for jobid in ("damaged", "backwards", "fine"):
        ce.database.run(jobid)
    ce.database.execute("UPDATE AAR SET EndTime = 'soon' WHERE JobID = 'damaged'")
    ce.database.execute("UPDATE AAR SET SubmitTime = EndTime + 5 WHERE JobID = 'backwards'")
    assert ce.newly_recorded() == ["backwards", "fine"]
    assert [r.value for r in ce.records("arex") if r.metric == "recordslost"] == [1]
    assert {r.value for r in ce.records("arex") if r.params.get("jobid") == "backwards"} == {0}


@pytest.mark.parametrize("file", ["jobs/2af/713/91a/9e3/failed", "job.2af71391a9e3.failed"])
def test_a_missing_input_file_is_a_failed_transfer(ce, file):
    (ce.control / file).parent.mkdir(parents=True, exist_ok=True)
    (ce.control / file).write_text(
        f"Failed in data staging: Failed checking source replica https://se/{PRIVATE}: Not Found\n"
        "Failed in data staging: Failed to start delivery process\n"
    )
    ce.database.run("2af71391a9e3", status=2)
    ce.database.run("cleaned", status=2)
    ce.sample()
    assert [(r.metric, r.params, r.value) for r in ce.records("data")[:1]] == [
        ("transferfailed", {"jobid": "2af71391a9e3"}, 1)
    ]


def test_nothing_is_written_in_the_control_directory(any_ce):
    def files():
        return {path.name: path.read_bytes() for path in any_ce.database.path.parent.iterdir()}

    any_ce.database.run("job")
    before = files()
    assert any_ce.newly_recorded() == ["job"]
    assert files() == before


def test_a_write_in_progress_is_neither_waited_for_nor_seen(ce):
    with closing(ce.database.connect()) as arex:
        arex.execute("SELECT * FROM AAR").fetchall()  # While this is open, writes stay in the WAL.
        ce.database.run("job")
        arex.executescript("BEGIN EXCLUSIVE; UPDATE AAR SET JobID = 'uncommitted'")
        assert ce.newly_recorded() == ["job"]


@pytest.mark.parametrize(
    ("spoil", "status", "reason"),
    [
        (lambda db: db.path.write_text("no database " * 20), "failed", "is not a database"),
        (lambda db: os.truncate(db.path, 9000), "failed", "malformed"),
        (lambda db: db.execute("DROP TABLE JobEvents"), "failed", "no such table: JobEvents"),
        (lambda db: db.execute("UPDATE DBConfig SET KeyValue = 3"), "failed", "unknown schema 3"),
        (lambda db: db.path.unlink() or os.mkfifo(db.path), "failed", "not a regular file"),
        (lambda db: db.path.unlink(), "nodata", "no accounting database"),
    ],
)
def test_a_database_that_cannot_be_read_is_named_and_loses_nothing(ce, spoil, status, reason):
    ce.database.run("job")
    whole = ce.database.path.read_bytes()
    spoil(ce.database)
    ce.sample()
    (timing,) = ce.records("sysinfo")
    assert timing.params["status"] == status
    assert reason in timing.params["reason"]
    shutil.rmtree(ce.database.path.parent)
    AccountingDatabase(ce.control).path.write_bytes(whole)
    assert ce.newly_recorded() == ["job"]


def test_the_journal_of_version_0_2_is_carried_on_from(ce):
    """It was left by a run that was killed before it had written the records of job1."""
    ce.database.run("job1")
    ce.database.run("job2")
    ce.config.directory.mkdir(exist_ok=True)
    shutil.copyfile(SAMPLES / "jobstages-1.json", ce.config.directory / ".jobstages.json")
    assert ce.newly_recorded() == ["job1", "job2"]
    assert ce.newly_recorded() == []
