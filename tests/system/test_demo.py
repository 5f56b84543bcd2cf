import re
import subprocess

import requests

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


def test_with_serve_it_shows_a_fleet_marked_as_simulated_until_it_is_stopped(tmp_path, monkeypatch):
    (home := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(home))
    said = tmp_path / "said"
    with said.open("w") as output, requests.Session() as session:
        session.trust_env = False
        demo = subprocess.Popen(argv("perfstore", "demo", "--serve"), stdout=output)
        try:
            url = wait_for(lambda: re.search(r"http://\S+", said.read_text()), seconds=200)[0]
            page = session.get(url).text
        finally:
            demo.terminate()
    assert "are simulated" in page and "aurora.simulated.example" in page
    assert demo.wait(60) == 0 and list(home.iterdir()) == []
