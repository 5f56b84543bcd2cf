"""Which jobs were alive in a period, and how each stands."""

import random
from datetime import timedelta

import pytest

from perfstore.jobs.listing import JobListing, answer
from perfstore.query import jobs as arrays
from perfstore.store import Store
from tests.perfstore.index.records import upload
from tests.support.busy_site import END, at, ended, moved, sample


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "data") as store:
        yield store


def listed(store, since=360, until=None, **options):
    """The period's ends are minutes before `END`."""
    ends = (ago if ago is None else END - timedelta(minutes=ago) for ago in (since, until))
    rows, notes = answer(JobListing.of(store, *ends), **options)
    return {row["jobid"]: row for row in rows}, notes


def states(store, *period):
    return {jobid: row["state"] for jobid, row in listed(store, *period)[0].items()}


@pytest.mark.parametrize("is_sampled", [True, False])
def test_any_period_has_exactly_the_jobs_whose_life_overlaps_it(store, is_sampled):
    chance, lives, records, running = random.Random(1), {}, [], []
    for jobid in map("j{}".format, range(300)):
        start = chance.randrange(1, 7000)
        end = start - round(chance.lognormvariate(5, 1.5)) - 1
        lives[jobid] = start, end
        if end > 0:
            records += ended(jobid, end, start - end)
        else:
            running.append((start, {"jobid": jobid, "state": "INLRMS"}))
            records.append(at(start, "UNDEFINED-ACCEPTED", jobid=jobid))
            records.append(at(start, "SUBMIT-INLRMS", jobid=jobid))
            records += [at(start, "jobsubmitted", 1, "count", jobid=jobid)] * is_sampled
    oldest = sorted(running, key=lambda job: -job[0])[:5]
    upload(store, [*records, *(sample({"INLRMS": len(running)}, *oldest) if is_sampled else ())])
    for since, until in ((60, None), (1440, 1), (3000, 2990), (6000, 4000), (9000, 6900)):
        expected = {
            jobid: "completed" if end > 0 else "INLRMS"
            for jobid, (start, end) in lives.items()
            if end <= since and start > (until or 0)
            # With no sample, nothing tells of an unfinished job that did nothing in the period.
            if is_sampled or end > 0 or start <= since
        }
        assert states(store, since, until) == expected != {}


def test_a_resumed_job_counts_once_and_is_unfinished_until_its_next_end(store):
    failed = ended("j", 100, 20, "failed", reason="stageout")
    upload(store, [*failed, *moved("j", 100, "se1", "upload", 5, failures=1)])
    assert states(store) == {"j": "failed"}
    upload(store, [at(50, "FINISHED-FINISHING", jobid="j"), at(45, "SCAN-JOBS")])
    (row,) = listed(store)[0].values()
    assert (row["state"], row["reason"], row["queue"]) == ("FINISHING", None, "grid")
    assert (row["seconds"], row["instate"]) == (75 * 60, 5 * 60)
    upload(store, [*ended("j", 40, 80), *moved("j", 40, "se2", "upload", 5)])
    (row,) = listed(store)[0].values()
    assert (row["state"], row["storage"], row["seconds"]) == ("completed", ["se1", "se2"], 4800)
    assert states(store, 110, 90) == {"j": "completed"}


def test_a_job_that_left_with_no_recorded_end_is_not_unfinished(store):
    upload(store, [at(90, "jobsubmitted", 1, "count", jobid="wiped"), *ended("other", 80, 5)])
    assert states(store)["wiped"] == "INLRMS"
    upload(store, list(sample({})))
    assert states(store)["wiped"] == "unknown" and states(store, 60) == {}


def test_a_job_that_ends_while_it_is_sampled_or_is_scanned_later_has_not_been_resumed(store):
    named = sample({"FINISHING": 1}, (2, {"jobid": "j", "state": "FINISHING"}))
    upload(store, [*ended("j", 0.5, 9), *named, at(-60, "UNDEFINED-FINISHED", jobid="j")])
    assert states(store) == {"j": "completed"}


def test_a_host_with_no_accounting_lists_its_jobs_from_their_changes(store):
    changes = ((30, "UNDEFINED-ACCEPTED"), (29, "SUBMIT-INLRMS"), (20, "FINISHING-FINISHED"))
    upload(store, [*(at(ago, name, jobid="j") for ago, name in changes), *sample({})])
    (row,) = listed(store)[0].values()
    assert (row["state"], row["finishstate"], row["seconds"]) == ("finished", None, 600)


def test_a_job_that_no_sample_names_has_the_state_of_its_last_change(store):
    changes = ((300, "UNDEFINED-ACCEPTED"), (300, "ACCEPTED-PREPARING"), (200, "SUBMIT-INLRMS"))
    named = [(400, {"jobid": f"n{number}", "state": "INLRMS"}) for number in range(5)]
    upload(store, [at(ago, name, jobid="j") for ago, name in changes])
    upload(store, [*ended("other", 80, 5), *sample({"INLRMS": 6}, *named)])
    assert listed(store)[0]["j"]["instate"] == 200 * 60


def test_more_jobs_than_one_read_keeps_are_cut_with_a_word_and_none_seems_unfinished(
    store, monkeypatch
):
    monkeypatch.setattr(arrays, "MAX_RECORDS", 10)
    for number in range(30):
        used = (each for host in "abc" for each in moved(f"j{number}", number, host, "upload", 1))
        upload(store, [*ended(f"j{number}", number, 0.5), *used])
    rows, notes = listed(store)
    assert list(rows) == [f"j{number}" for number in range(10)]
    assert all(row["storage"] == ["a", "b", "c"] for row in rows.values())
    assert "11:51 UTC are left out" in notes[0]
