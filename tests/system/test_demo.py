import io
import re
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import requests

from perfstore.archive import Origin
from perfstore.demo.fleet import FLEET, Simulated
from perfstore.demo.jobs import STALLED_JOB, UNNOTICED_JOB
from tests.perfstore.dashboard.pages import answer, rows
from tests.perfstore.incidents.timeline import Timeline, at
from tests.support.commands import argv, run, wait_for
from tests.support.playing import alerting


def check_demo_output(text):
    assert re.search(r"^arex\.example +arex +ACCEPTED-PREPARING +20 ", text, re.M)
    assert re.search(r"^this-host\.example +backends +jobsubmissiontiming +12 ", text, re.M)
    assert re.search(r"^this-host\.example +controldirfiles +1 +12 ", text, re.M)
    assert re.search(r"^CRITICAL \S+ juniper\.simulated\.example: Jobs fail on node", text, re.M)
    assert re.search(r"^CRITICAL \S+ kestrel\.simulated\.example: A-REX has not run", text, re.M)


def test_the_demo_ends_by_itself_and_leaves_nothing(tmp_path):
    settings = {"TMPDIR": tmp_path, "PERFLOG_DIR": tmp_path / "perf"}
    result = run("perfstore", "demo", cwd=tmp_path, env=settings)
    check_demo_output(result.stdout)
    assert result.stderr == "" and list(tmp_path.iterdir()) == []


#: The diagnoses that the detector's sense of the time of day has no part in.
PLAIN = {
    "cedar": "The batch system answers slowly",
    "ember": "The host has sent nothing",
    "juniper": "Jobs fail on node",
    "kestrel": "A-REX has not run",
    "larch": "Jobs are stuck in PREPARING",
    "maple": "The file system of /grid is full",
}


def test_each_simulated_host_gets_the_diagnosis_that_was_planted(tmp_path):
    """These hosts' findings rest on their rhythms, so they are judged at a fixed time."""
    expected = {"aurora": ["filesystem-slow"], "birch": [], "delta": [], "isle": ["change"]}
    with closing(Timeline(tmp_path)) as store:
        store.hour = 84
        for site in (each for each in FLEET if each.name in expected):
            lines = io.BytesIO(Simulated(site, at(84)).lines_until(at(84)))
            store.store.accept(Origin(site.host, (site.host,), "", "", site.name), lines, None)
            found = alerting(store.verdict(site.host).incidents)
            assert [each.head.diagnosis for each in found] == expected[site.name]


def check_dashboard(get):
    def has_judged_all():
        text = " ".join(rows(get("/").text, "findings"))
        return all(f"{name}.simulated.example" in text and PLAIN[name] in text for name in PLAIN)

    wait_for(has_judged_all, seconds=120)
    fleet = get("/").text
    assert "are simulated" in fleet and "1 job has stalled" in answer(fleet)
    assert len(rows(get("/host?name=birch.simulated.example").text, "stages")) == 7
    assert "It spent unusually long waiting" in answer(get(f"/job?id={UNNOTICED_JOB}").text)
    assert answer(get(f"/job?id={STALLED_JOB}").text).startswith("It has stalled")

    def statuses():
        nodes = get("/live/updates?metric=loadavg&seconds=1").json()["nodes"]
        return [node["status"] for node in nodes.values()]

    wait_for(lambda: statuses() == ["ok", "ok"], seconds=60)


def test_with_serve_it_shows_all_that_the_dashboard_can_until_it_is_stopped(tmp_path, monkeypatch):
    (home := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(home))
    said = tmp_path / "said"
    with said.open("w") as output, requests.Session() as session:
        session.trust_env = False
        demo = subprocess.Popen(argv("perfstore", "demo", "--serve"), stdout=output)
        try:
            printed = wait_for(
                lambda: re.search(r"(http://\S+)/\S+ ", said.read_text()), seconds=200
            )
            url = printed[1]
            assert session.get(url).status_code == 403
            session.get(printed[0].strip())
            check_dashboard(lambda path: session.get(url + path))
        finally:
            demo.terminate()
    assert demo.wait(60) == 0 and list(home.iterdir()) == []


def test_the_simulated_hosts_are_the_same_at_any_time_of_the_day_or_week():
    def values(now):
        lines = (
            Simulated(replace(FLEET[0], days=0.5, upgraded=0), now).lines_until(now).splitlines()
        )
        return [line.rpartition(b", ")[2] for line in lines]

    noon = datetime(2027, 1, 6, 12, tzinfo=UTC)
    assert values(noon) == values(noon + timedelta(days=3, hours=13, minutes=35)) != []
