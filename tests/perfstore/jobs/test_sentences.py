"""Jobs that go wrong, with records in the shapes that ARC 6 and 7 give them."""

from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.record import Record
from perfstore.jobs import sentences
from perfstore.jobs.answer import rows
from perfstore.jobs.search import Job
from perfstore.jobs.waterfall import bars

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class StoreWithOneUsualStage:
    def hosts(self):
        return []

    def rollup(self, selection, by):
        figures = dict.fromkeys(("sum", "min", "mean", "p50", "p90", "p95", "p99", "max"), 2.03)
        return [{"stage": "submit", "count": 50, **figures}]


def record(second, system, metric, value=0, unit="s", subsystem=None, **params):
    time = START + timedelta(seconds=second)
    return Record(time, "ce", None, system, subsystem, None, metric, params, value, unit)


def failed_after(**stages):
    ends = [sum(list(stages.values())[: number + 1]) for number in range(len(stages))]
    return [
        *(
            record(end, "arex", "jobstage", stages[n], stage=n)
            for n, end in zip(stages, ends, strict=True)
        ),
        record(ends[-1], "arex", "jobturnaround", ends[-1], finishstate="failed"),
    ]


def row_of(*records):
    job = Job("ce", "j", records=sorted(records, key=lambda each: each.time))
    return next(rows(StoreWithOneUsualStage(), [job]))


def submissions(seconds, took, **outcome):
    for second in seconds:
        yield record(second, "backends", "jobsubmissiontiming", took + 0.02)
        yield record(second, "backends", "lrmscalltiming", took, command="sbatch", **outcome)


def test_a_job_that_could_not_be_submitted_names_the_call_and_hides_no_failure():
    stages = failed_after(accepted=0, stagein=0, submit=22, stageout=0)
    row = row_of(*stages, *submissions(range(1, 21, 2), 0.015, exit="7"))
    assert sentences.summary(row, UTC) == [
        "It failed after 22 s, and spent 22 s (100 %) of that being submitted.",
        "It never reached the batch system.",
        "10 calls failed while it was being submitted: sbatch (exit 7).",
        "It spent unusually long being submitted: 22 s, where 2 s is usual.",
    ]
    names = [bar.name for bar in bars(row)]
    assert names.count("sbatch (exit 7)") == 10 and "and 8 more calls" in names


def test_a_slow_submission_is_put_down_to_the_command_and_not_to_the_timing_around_it():
    row = row_of(*failed_after(submit=5, batch=9), *submissions([4.9], 4))
    assert sentences.summary(row, UTC)[-1] == "sbatch took 4 s of that."


def test_a_job_that_lacks_an_input_says_so_and_has_no_longest_stage():
    missing = record(0, "data", "transferfailed", 1, "count")
    row = row_of(*failed_after(accepted=0, stagein=0, stageout=0), missing)
    assert sentences.summary(row, UTC) == [
        "It failed after less than a second.",
        "It never reached the batch system.",
        "1 file failed while it was fetching input.",
    ]
    assert not any(bar.is_longest for bar in bars(row))


def test_a_file_that_fails_after_the_job_ran_is_an_output():
    missing = record(9, "data", "transferfailed", 2, "count")
    row = row_of(*failed_after(accepted=0, stagein=0, submit=2, batch=7, stageout=0), missing)
    assert sentences.summary(row, UTC)[1:] == ["2 files failed while it was storing output."]


@pytest.mark.parametrize(
    "sign",
    [
        record(5, "arex", "INLRMS-CANCELING"),
        record(5, "backends", "lrmscalltiming", subsystem="cancel-slurm-job", command="scancel"),
    ],
)
def test_a_cancelled_job_is_not_said_to_have_failed(sign):
    row = row_of(*failed_after(submit=2, batch=8, stageout=0), sign)
    assert row["state"] == "cancelled"
    assert sentences.summary(row, UTC)[0].startswith("It was cancelled. It took 10 s,")


def test_an_older_hosts_state_changes_show_that_a_job_was_never_submitted():
    changes = (
        "UNDEFINED-ACCEPTED",
        "ACCEPTED-PREPARING",
        "PREPARING-FINISHING",
        "FINISHING-FINISHED",
    )
    row = row_of(*(record(second, "arex", name) for second, name in enumerate(changes)))
    assert sentences.summary(row, UTC)[1:] == ["It never reached the batch system."]


def test_a_progress_file_that_cannot_be_read_is_named_until_one_can():
    broken = record(1, "jobmon", "jobblob", 1, "count", kind="progress", error="line 2 is no TOML")
    assert sentences.summary(row_of(broken), UTC)[0].endswith("be read: line 2 is no TOML.")
    mended = record(2, "jobmon", "jobprogress", 1, "count", key="n")
    assert row_of(broken, mended)["progress"]["error"] is None
