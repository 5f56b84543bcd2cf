"""Jobs that go wrong, with records in the shapes that ARC 6 and 7 give them."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.record import Record
from perfstore.jobs import sentences
from perfstore.jobs.answer import rows
from perfstore.jobs.search import Job
from perfstore.jobs.waterfall import bars

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class StoreWithOneUsualStage:
    def known_hosts(self, only=None):
        return {}

    def rollup(self, selection, by):
        figures = dict.fromkeys(("sum", "min", "mean", "p50", "p90", "p95", "p99", "max"), 2.03)
        return [{"stage": "submit", "count": 50, **figures}]


def record(second, system, metric, value=0, unit="s", subsystem=None, **params):
    time = START + timedelta(seconds=second)
    return Record(time, "ce", None, system, subsystem, None, metric, params, value, unit)


def failed_after(end=None, **stages):
    ends = [sum(list(stages.values())[: number + 1]) for number in range(len(stages))]
    return [
        *(
            record(second, "arex", "jobstage", stages[n], stage=n)
            for n, second in zip(stages, ends, strict=True)
        ),
        record(
            ends[-1], "arex", "jobturnaround", ends[-1], **{"finishstate": "failed", **(end or {})}
        ),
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
        "It failed, and its host did not record why.",
        "It took 22 s, and spent 22 s (100 %) of that being submitted.",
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
        "It failed, and its host did not record why.",
        "It took less than a second.",
        "It never reached the batch system.",
        "1 file failed while it was waiting for its input.",
    ]
    assert not any(bar.is_longest for bar in bars(row))


def test_a_file_that_fails_after_the_job_ran_is_an_output():
    missing = record(9, "data", "transferfailed", 2, "count")
    row = row_of(*failed_after(accepted=0, stagein=0, submit=2, batch=7, stageout=0), missing)
    assert sentences.summary(row, UTC)[2:] == ["2 files failed while it was storing output."]


@pytest.mark.parametrize(
    "sign",
    [
        record(5, "arex", "INLRMS-CANCELING"),
        record(5, "backends", "lrmscalltiming", subsystem="cancel-slurm-job", command="scancel"),
    ],
)
@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_only_the_recorded_end_says_whether_a_job_was_cancelled(sign, outcome):
    """ARC 7 takes every job that fails in the batch system through CANCELING."""
    row = row_of(*failed_after({"finishstate": outcome}, submit=2, batch=8, stageout=0), sign)
    assert row["state"] == outcome
    assert outcome in sentences.summary(row, UTC)[0]


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (
            {"reason": "exit", "exitcode": "127", "node": "wn1"},
            "It failed because its program ended with an error: exit code 127, on the node wn1.",
        ),
        (
            {"reason": "walltime", "exitcode": "271", "node": "wn1"},
            "It failed because it ran past its time limit. It ran on the node wn1, and had exit "
            "code 271.",
        ),
        (
            {"reason": "submit", "cause": "runtime-environment"},
            "It failed because it asked for a runtime environment that is missing or not enabled.",
        ),
        ({"reason": "sunspots"}, "It failed because of sunspots."),
    ],
)
def test_a_failure_is_told_first_with_its_reason_exit_code_and_node(end, said):
    row = row_of(*failed_after(end, submit=2, batch=8))
    assert " ".join(sentences.summary(row, UTC)).startswith(f"{said} It took 10 s")


def test_a_failed_upload_names_its_storage_host_before_the_longest_stage():
    used = {"storage": "se2", "direction": "upload"}
    row = row_of(
        *failed_after({"reason": "stageout"}, submit=2, notice=60, stageout=1),
        record(63, "data", "storagefailures", 2, "count", **used),
        record(63, "data", "storagetime", 1, **used),
    )
    assert sentences.summary(row, UTC)[:2] == [
        "It failed because an output file could not be stored.",
        "2 transfers to se2 failed.",
    ]
    assert [bar.name for bar in bars(row)][-2:] == ["stageout", "to se2: 2 failed"]


def test_a_job_that_waited_for_its_client_is_not_said_to_have_fetched_input():
    row = row_of(*failed_after({"reason": "client-upload"}, accepted=0, stagein=600, stageout=0))
    assert sentences.summary(row, UTC)[1].endswith("waiting for its client to upload input.")


def test_a_resumed_job_is_unfinished_until_its_next_end_and_then_has_that_one():
    first = failed_after({"reason": "stageout"}, submit=2, batch=8, stageout=1)
    again = record(500, "arex", "FINISHED-FINISHING")
    row = row_of(*first, again)
    assert (row["reason"], row["stages"][-1]["ended"]) == (None, False) and row["state"] != "failed"
    end = record(510, "arex", "jobturnaround", 510, finishstate="completed")
    row = row_of(*first, again, record(510, "arex", "jobstage", 10, stage="stageout"), end)
    assert (row["state"], row["seconds"], len(row["stages"])) == ("completed", 510, 4)
    assert re.fullmatch(
        r"It was resumed, having failed at 2 Mar.* because an output file could not be stored\.",
        sentences.summary(row, UTC)[-1],
    )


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
