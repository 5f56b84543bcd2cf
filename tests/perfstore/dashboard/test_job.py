"""A job on its page, through the client and in the terminal."""

import json
import re

import pytest

from perfstore.client import UsageError
from perfstore.demo.jobs import STALLED_JOB, UNNOTICED_JOB
from tests.perfstore.dashboard.pages import answer, charts, links, page, part, rows, text
from tests.support.commands import run
from tests.support.live import client_of
from tests.support.scene import CALM, OLD, SHORT_JOB, publish


def test_the_waterfall_has_each_stage_with_its_calls_and_what_is_usual(scene):
    html = page(scene, "/job", id=UNNOTICED_JOB)
    assert answer(html).startswith(
        "It took 1.26 h, and spent 41 min (54 %) of that waiting for ARC to notice its end. "
        "It spent unusually long waiting for ARC to notice its end: 41 min, where 4"
    )
    assert "sacct -j -o -P (exit 1) took 39 min of that." in answer(html)
    assert answer(html).endswith(f"arcctl job log {UNNOTICED_JOB}")
    lines = rows(html, "waterfall")[1:]
    assert [line.split()[0] for line in lines] == [
        *("accepted", "stagein", "3", "5", "submit", "the", "sbatch", "queue", "run"),
        *("notice", "sacct", "scontrol", "the", "stageout", "2"),
    ]
    assert lines[5].startswith("the writing of a job script ")
    assert lines[2] == "3 files downloaded, 7.82 GiB"
    assert re.search(r"longest 41 min usually 4\d s$", lines[9])
    assert lines[10] == "sacct -j -o -P (exit 1) 39 min"


def test_without_recorded_stages_they_come_from_the_state_changes(scene):
    html = page(scene, "/job", id=SHORT_JOB)
    assert answer(html).startswith(
        "It took 33 s, and spent 29 s (88 %) of that in the batch system"
    )
    assert "Could not tell what is usual" in html


@pytest.mark.parametrize("typed", [f"https://{CALM}:443/arex/{UNNOTICED_JOB}/", "4702"])
def test_a_job_is_found_by_its_url_or_its_batch_id_and_the_box_keeps_the_text(scene, typed):
    html = page(scene, "/job", id=typed)
    assert f"<h1>Job {UNNOTICED_JOB}" in html and f'name="id" value="{typed}"' in html


def test_jobs_that_share_an_id_are_offered_as_a_choice(scene):
    html = page(scene, "/job", id=STALLED_JOB)
    assert answer(html) == "2 jobs have this id. Choose one."
    path, params = links(part(html, "choices"))[OLD]
    other = page(scene, path, **params)
    assert answer(other).startswith("Could not tell whether it still runs")
    assert [row.split()[0] for row in rows(other, "counters")] == ["events"]


def test_a_stalled_job_shows_for_how_long_and_its_last_counters(scene):
    html = page(scene, "/job", id=STALLED_JOB, host=CALM)
    assert answer(html).startswith("It has stalled: no progress for 2 h")
    last = {row.split()[0]: float(row.split()[1]) for row in rows(html, "counters")}
    assert last == {"io.checkpoints": 5, "solver.residual": 0.00937, "timestep": 2695}
    assert charts(html)["solver.residual"]["lines"][0]["y"][-1] == 0.00937


def test_a_period_or_a_bad_filter_from_another_page_hides_nothing(scene):
    html = page(scene, "/job", id=UNNOTICED_JOB, since="1s", where="value >")
    assert "bad filter at position" in text(part(html, "records"))
    assert rows(html, "records") == rows(page(scene, "/job", id=UNNOTICED_JOB), "records")


def test_the_filter_narrows_only_the_rows(scene):
    html = page(scene, "/job", id=STALLED_JOB, host=CALM, where="sytem = arex")
    assert "None of the job's records matches" in text(part(html, "records"))
    assert "mesh.cells 2000000 int" in rows(html, "config") and charts(html)


def test_a_long_list_of_records_goes_on_from_where_it_stopped(scene):
    first = page(scene, "/job", id=STALLED_JOB, host=CALM)
    path, params = links(first)["Show the next ones"]
    rest = page(scene, path, **params)
    stored = scene.query("records", where=f'host = {CALM} and jobid = "{STALLED_JOB}"')
    assert len({*rows(first, "records"), *rows(rest, "records")}) == len(stored) > 200
    assert "Show the next ones" not in rest


def test_every_counter_is_listed_and_only_the_last_configuration(store):
    job = {"jobid": "007", "uid": "5"}
    publish(
        *(store, "node.example"),
        (30, "jobmon", "jobconfig", {**job, "key": "gone", "type": "int", "text": "1"}, 1, "count"),
        (20, "jobmon", "jobconfig", {**job, "key": "n", "type": "int", "text": "2"}, 1, "count"),
        *((10, "jobmon", "jobprogress", {**job, "key": f"c{n}"}, n, "count") for n in range(25)),
        (7, "arex", "SUBMIT-INLRMS", {"jobid": "7"}, 1, "s"),
    )
    html = page(store, "/job", id="007")
    assert rows(html, "config") == ["n 2 int"] and len(rows(html, "records")) == 27
    assert (len(rows(html, "counters")), len(charts(html))) == (25, 24)
    assert "1 more counter in the table only" in html


def test_the_client_and_the_command_give_the_same_answer(scene):
    with client_of(scene) as client:
        (job,) = client.job("4702")
        assert [each["host"] for each in client.job(STALLED_JOB)] == [CALM, OLD]
        assert len(client.job(STALLED_JOB, host=OLD)) == 1 and client.job("no such job") == []
        with pytest.raises(UsageError, match="give a job's id"):
            client.job(" ")
    assert sum(stage["seconds"] for stage in job["stages"]) == job["seconds"] == 4536

    def command(*words, **options):
        return run("perfstore", "job", *words, *scene.client_options(), **options)

    assert json.loads(command(UNNOTICED_JOB, "--format", "json").stdout) == job
    drawn = command(UNNOTICED_JOB, env={"COLUMNS": "103", "PYTHONIOENCODING": "ascii"}).stdout
    assert answer(page(scene, "/job", id="4702")).partition(" ARC's own")[0] in " ".join(
        drawn.split()
    )
    assert drawn.endswith(f"on {CALM}: arcctl job log {UNNOTICED_JOB}\n")
    assert re.search(r"^run +\| {5}={11} {21}\| +23 min  usually", drawn, re.M)
    assert re.search(r"^notice +\| {16}#{20} \| +41 min  usually", drawn, re.M)
    assert command(STALLED_JOB).stdout.startswith("2 jobs have this id. Choose one with --host")
    assert "no job that you may see has the id x" in command("x", status=1).stderr


def test_the_terminals_bars_line_up_beside_a_long_command(store):
    call = {"jobid": "j", "command": "condor_history -l -file -match"}
    publish(
        *(store, "ce.example"),
        (5, "arex", "jobstage", {"jobid": "j", "stage": "notice"}, 70, "s"),
        (5, "backends", "lrmscalltiming", call, 1, "s"),
    )
    drawn = run("perfstore", "job", "j", *store.client_options()).stdout
    assert [line.index("|") for line in drawn.splitlines() if "|" in line] == [33, 33]
