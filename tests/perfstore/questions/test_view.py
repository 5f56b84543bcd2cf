"""A site sees nothing of any other. Every registered route is asked, so a new one is covered.

Each question is asked before and after a rival site publishes. The answers must not differ.
"""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.demo.authority import Authority
from perfstore.server import ports
from tests.support.serving import StoreThread

OWN, RIVAL = "own.example.org", "rival.example.org"
#: Stands in the rival's records and in no question, so no answer can be echoing it.
SECRET = "zqsecret"
#: Answers move on with the clock at each multiple of this, as at midnight.
STEP_SECONDS = 300

#: Every parameter that a route takes to say whose data it wants. Routes refuse unknown ones.
QUESTIONS = [
    {},
    *({name: host} for name in ("host", "name") for host in (OWN, RIVAL, "rival.example.com")),
    *({name: metric} for name in ("metric", "name") for metric in ("lrmscalltiming", "loadavg")),
    *({name: job} for name in ("id", "jobid") for job in ("shared", "rivals", "4711")),
    {"where": f"host = {RIVAL} or value >= 0"},
    {"where": f"not host = {OWN}"},
    {"where": "metric = dtrthroughput"},
    {"where": "jobid = rivals"},
    {"by": "host,version,command", "step": "1h"},
    {"by": "host,version,command", "percentiles": "approximate"},
    {"since": "7d", "format": "csv"},
]
READERS_ONLY = {"/live/updates", "/metrics", "/v1/fetch", "/v1/watch"}


def history(host, mark, job, slowdown):
    """Two days of a host, with a job of its own and one whose ids both sites have used."""
    now = datetime.now(UTC).replace(microsecond=0)

    def line(age, system, metric, value, unit="s", **params):
        when = now - timedelta(minutes=age)
        return format_record(
            Record(when, host, f"ARC {mark}", system, None, None, metric, params, value, unit)
        )

    for age in range(2880, 0, -10):
        seconds = (0.1 + age % 7 / 1000) * (slowdown if age < 600 else 1)
        yield line(age, "backends", "lrmscalltiming", seconds, lrms="slurm", command=mark)
        yield line(age, "arex", f"only-{mark}", seconds)
        yield line(age, "sysinfo", "loadavg", seconds * 10, "count", period="1m")
    for jobid in (job, "shared"):
        yield line(5, "arex", "jobturnaround", 60, jobid=jobid, localid="4711", queue=mark)
        yield line(5, "arex", "jobstage", 60, jobid=jobid, stage="run", queue=mark)
        yield line(5, "jobmon", "jobstall", 3600, jobid=jobid, uid=mark)
        yield line(5, "jobmon", "jobconfig", 1, "count", jobid=jobid, key=mark, text=mark)
    yield line(5, "data", "dtrsize", 1000, "B", dtr="d", deliveryhost=mark)
    yield line(5, "data", "transfertime", 2, dtr="d", deliveryhost=mark)
    yield f"a bad line of {mark}\n".encode()


def ask_before_and_after(directory):
    """For each route and question: what the site got before and after, and what a reader got."""
    apps, create_app = [], ports.create_app
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ports, "create_app", lambda *given: apps.append(create_app(*given)) or apps[0]
        )
        store = StoreThread(directory / "store", Authority(directory / "ca")).start()
    routes = {
        route.resource.canonical for route in apps[0].router.routes() if route.method == "GET"
    }
    asked = [
        (path, question)
        for path in sorted(routes)
        for question in ([{}] if path.startswith(("/static/", "/v1/demand")) else QUESTIONS)
    ]

    def ask(credential, asked):
        with store.session(credential) as session:
            return [session.get(store.url + path, params=q, timeout=200) for path, q in asked]

    try:
        site, rival = store.authority.host(OWN), store.authority.host(RIVAL, f"{SECRET}.example")
        store.put(site, "f", b"".join(history(OWN, "squeue", "ours", 1)))
        before = ask(site, asked)
        store.put(rival, SECRET, b"".join(history(RIVAL, SECRET, "rivals", 20)))
        # A reader asks first, so that whatever the store caches is there to leak.
        finite = [(path, q) for path, q in asked if path not in READERS_ONLY and len(q) < 2]
        readers = ask(store.reader, [(path, q) for path, q in finite if "where" not in q])
        after = ask(site, asked)
    finally:
        store.stop()
    return list(zip(asked, before, after, strict=True)), readers


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """Answers that differ are asked for anew only if the clock may have made the difference."""
    while True:
        step = time.time() // STEP_SECONDS
        pairs, readers = ask_before_and_after(tmp_path_factory.mktemp("view"))
        are_alike = all(comparable(p, one) == comparable(p, two) for (p, _), one, two in pairs)
        if are_alike or time.time() // STEP_SECONDS == step:
            return pairs, readers


def comparable(path, response):
    """An answer without what the passing of time changes."""
    text = response.content.decode(errors="replace")
    if "html" in response.headers["Content-Type"]:
        text = re.sub(r"[0-9][-0-9.,:TZ% A]*", "", text)
    if path == "/v1/demand":
        text = json.loads(text) | {"version": None}
    notes = {name: value for name, value in response.headers.items() if "Perflog" in name}
    return response.status_code, notes, text


def test_another_sites_upload_changes_no_answer(answers):
    for (path, question), before, after in answers[0]:
        assert after.status_code < 500, (path, question)
        assert SECRET not in after.text + str(after.headers), (path, question)
        if RIVAL not in str(question):
            assert "rival.example.org" not in after.text + str(after.headers), (path, question)
        assert comparable(path, before) == comparable(path, after), (path, question)


def test_the_same_questions_show_a_reader_the_other_site(answers):
    telling = {reply.request.path_url.split("?")[0] for reply in answers[1] if SECRET in reply.text}
    assert telling >= {"/", "/host", "/job", "/v1/records", "/v1/hosts", "/v1/rejected"}
    assert telling >= {"/v1/findings", "/v1/explain", "/metrics/store"}


def test_a_site_gets_its_own_data_but_nothing_live(answers):
    served = {path for (path, _), _, after in answers[0] if after.ok and OWN in after.text}
    assert served >= {"/", "/host", "/metric", "/job", "/v1/records", "/v1/summary", "/v1/hosts"}
    assert served >= {"/v1/job", "/v1/explain", "/v1/rejected", "/metrics/store"}
    assert {a.status_code for (path, _), _, a in answers[0] if path in READERS_ONLY} == {403}
