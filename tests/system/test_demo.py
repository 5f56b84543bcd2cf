import re
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import requests

from perfstore.demo.fleet import FLEET, Simulated
from perfstore.demo.jobs import STALLED_JOB, UNNOTICED_JOB
from tests.perfstore.dashboard.pages import answer, rows
from tests.support.commands import argv, run, wait_for


def check_demo_output(text):
    assert re.search(r"^arex\.example +arex +ACCEPTED-PREPARING +20 ", text, re.M)
    assert re.search(r"^this-host\.example +backends +jobsubmissiontiming +12 ", text, re.M)
    assert re.search(r"^this-host\.example +controldirfiles +1 +12 ", text, re.M)


def test_the_demo_ends_by_itself_and_leaves_nothing(tmp_path):
    settings = {"TMPDIR": tmp_path, "PERFLOG_DIR": tmp_path / "perf"}
    result = run("perfstore", "demo", cwd=tmp_path, env=settings)
    check_demo_output(result.stdout)
    assert result.stderr == "" and list(tmp_path.iterdir()) == []


#: Each simulated host's findings, as their kind and a pattern for their likeliest lead.
STORY = {
    "aurora": ("slower", "(io pressure|the CPU's iowait share) rose"),
    "cedar": ("slower", None),
    "ember": ("silent", None),
    "fjord": ("drift", "the number of files in the control directory rose"),
    "glacier": ("failing", None),
    "heath": ("stopped", None),
    "isle": ("slower", "ARC went from version 6.21.0 to 7.0.0"),
}


def check_dashboard(get):
    fleet = get("/").text
    assert "are simulated" in fleet and "1 job has stalled" in answer(fleet)
    findings = {row.split()[1].partition(".")[0]: row for row in rows(fleet, "findings")}
    assert sorted(findings) == sorted(STORY) and len(rows(fleet, "findings")) == len(STORY)
    for name, (kind, lead) in STORY.items():
        assert findings[name].startswith(f"{kind} {name}")
        named = findings[name].partition("Likeliest lead: ")[2]
        assert re.match(lead, named) if lead else not named
    hosts = rows(fleet, "hosts")
    well = {row.partition(".")[0]: row.split()[3] for row in hosts if row.split()[1] == "well"}
    assert well == {"birch": "7.0.0", "delta": "6.21.0"}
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
