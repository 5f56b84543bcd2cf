"""Mutes and accepts: what they do, who may make them, and what they survive."""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta
from math import inf

import pytest

from perflog.internal.errors import PerflogError, UsageError
from perfstore.__main__ import main
from perfstore.client import Client
from perfstore.demo.authority import Authority
from perfstore.index import Selection
from perfstore.maintenance import reindex
from tests.perfstore.findings.test_job_judges import cluster
from tests.perfstore.incidents.timeline import (
    HOST,
    START,
    STEADY,
    Timeline,
    at,
    lines,
    spells,
    timing,
)
from tests.perfstore.test_local import write_site
from tests.support.commands import ROOT, runner
from tests.support.serving import StoreThread

HOURS = timedelta(hours=1)
SCAN = [timing(spells((40, 60, 3), (60, inf, 60)))]


@pytest.fixture
def slow(site):
    site.send(SCAN, 0, 48)
    site.id = site.verdict().alerting.incident
    return site


def test_a_muted_incident_stays_listed_until_the_time_ends(slow):
    slow.reader.mute(slow.id.upper(), 2 * HOURS, "known")
    assert (slow.state(), slow.verdict().findings[0].muted) == ("ok", at(50))
    assert slow.live(SCAN, 48, 51, every=1.5) == ["ok", "warning"]
    slow.reader.mute(slow.id, 2 * HOURS, None)
    slow.reader.mute(slow.id, timedelta(), None)
    assert slow.state() == "warning"
    assert [each.note for each in slow.incidents.story(slow.id).decisions] == ["known", None, None]


def test_getting_worse_ends_a_mute_but_new_trouble_ends_no_downtime(slow):
    slow.reader.mute(slow.id, 100 * HOURS, None)
    slow.reader.mute_host(HOST, 100 * HOURS, None)
    slow.send(SCAN, 48, 62)
    assert slow.state() == "critical"
    slow.reader.mute_host(HOST.upper(), 10 * HOURS, None)
    slow.hour = 70
    assert (slow.verdict().state, slow.verdict().alerting) == ("silent", None)
    slow.hour = 73
    assert slow.state() == "critical"


def test_an_accepted_level_is_the_usual_one_from_then_on(slow):
    decision = slow.reader.accept(slow.id, None)
    assert slow.reader.accept(slow.id, "again").as_row() == decision.as_row()
    assert slow.told() == [("opened", "warning"), ("ended", "accepted")]
    assert slow.live(SCAN, 48, 62, every=3.5) == ["ok", "ok", "ok", "critical"]
    new = slow.verdict().alerting
    assert new.incident != slow.id and new.ratio == pytest.approx(20, rel=0.15)


def test_an_accepted_disk_is_told_again_only_when_it_gets_worse(site):
    free = spells((0, 3, 500e9), (3, 7, 15e9), otherwise=1e6)

    def disk(step, host, _):
        start = f"{at(step / 12):%FT%T.%f}Z, {host}, -, sysinfo, -, -"
        sizes = {"diskfree": free(step / 12), "diskused": 1e12 - free(step / 12)}
        return "".join(f"{start}, {k}, role=session;path=/s, {v:.0f} B\n" for k, v in sizes.items())

    site.send([STEADY, disk], 0, 5)
    first = site.verdict().alerting
    assert (first.diagnosis, first.severity) == ("disk-full", "warning")
    site.reader.accept(first.incident, None)
    site.live([STEADY, disk], 5, 7, every=1)
    assert not site.verdict().lasting
    assert site.live([STEADY, disk], 7, 8, every=1) == ["critical"]
    assert site.told() == [("opened", "warning"), ("ended", "accepted"), ("opened", "critical")]


def test_a_retired_host_leaves_the_fleet_until_it_uploads_again(slow):
    slow.hour = 100
    slow.reader.accept(slow.verdict().alerting.incident, None)
    assert not slow.verdict().lasting
    slow.hour = 200
    slow.send([STEADY], 150, 200, "other")
    assert [each.host for each in slow.incidents.report(Selection()).verdicts] == ["other"]
    slow.send([STEADY], 200, 202)
    slow.state()
    slow.hour = 210
    assert slow.state() == "critical"


def test_what_cannot_be_decided_is_refused_with_the_cause(slow):
    for decide, cause in [
        (lambda: slow.reader.mute("nothing", HOURS, None), "no incident that you may see"),
        (lambda: slow.reader.mute_host("nowhere", HOURS, None), "no host that you may see"),
        (lambda: slow.reader.mute(slow.id, 9000 * HOURS, None), "at most 366 days"),
        (lambda: slow.reader.accept(slow.id, "x" * 501), "at most 500 characters"),
    ]:
        with pytest.raises(UsageError, match=cause):
            decide()
    assert not slow.incidents.decisions.by_host()


def decide(site):
    """One slowdown is accepted and another is muted, and both go on for some days."""
    both = [timing(spells((40, inf, 3))), timing(spells((60, inf, 4)), "mine", system="app")]
    site.send(both, 0, 48)
    site.reader.accept(site.verdict().alerting.incident, "a new scanner")
    site.send(both, 48, 64)
    site.reader.mute(site.verdict().alerting.incident, 200 * HOURS, "Zoë knows")
    site.send(both, 64, 130)


def standing(site):
    found = site.verdict(since=0).findings
    return [(each.incident, each.metric, each.onset, each.ended, each.muted) for each in found]


@pytest.mark.parametrize("fate", ["reindex", "only the archive", "a damaged record"])
def test_decisions_survive(site, tmp_path, fate):
    decide(site)
    before, events = standing(site), site.events()
    assert [(each[1], each[3], each[4]) for each in before] == [
        ("mine", None, at(264)),
        ("SCAN-JOBS", at(48), None),
    ]
    site.close()
    if fate == "only the archive":
        site.data = shutil.copytree(site.data / "archive", tmp_path / "new/archive").parent
    if fate == "a damaged record":
        (site.data / "incidents/incidents.sqlite").write_bytes(b"junk" * 1000)
    else:
        reindex(site.data, None)
    site.open()
    assert standing(site) == before
    assert fate != "reindex" or site.events() == events


def test_a_line_that_a_kill_cut_short_spoils_no_other(slow):
    slow.reader.mute(slow.id, HOURS, "first")
    path = slow.incidents.decisions.path
    path.write_bytes(path.read_bytes() + path.read_bytes()[:40])
    slow.reader.mute(slow.id, HOURS, "second")
    assert [each.note for each in slow.incidents.story(slow.id).decisions] == ["first", "second"]
    path.write_text('{"format": 2}\n')
    with pytest.raises(PerflogError, match="upgrade arc-perflog"):
        slow.state()


def test_the_files_of_format_1_still_open(tmp_path):
    """The sample is what `decide` left."""
    sample = ROOT / "tests/samples/incidents-1"
    with closing(Timeline(tmp_path / "data")) as site:
        site.incidents.close()
        shutil.copy(sample / "decisions.jsonl", site.data / "archive")
        (site.data / "incidents").mkdir()
        shutil.copy(sample / "incidents.sqlite", site.data / "incidents")
        site.hour = 130
        accepted, _, muted = (site.incidents.story(e.incident) for e in site.events())
    assert (accepted.incident.ended, accepted.decisions[0].by) == (at(48), "/CN=A Reader")
    assert (muted.incident.head.muted, muted.decisions[0].note) == (at(264), "Zoë knows")
    assert muted.incident.head.evidence.chart(at(70), at(80), 1).observed[0] == pytest.approx(
        0.4, rel=0.1
    )


def until_now(host):
    """Two days of records up to the present, of which the last hours are slow."""
    return lines(SCAN, 0, 48, host, skew=(datetime.now(UTC) - START) / HOURS - 48)


def perfstore(*words):
    return runner().invoke(main, list(map(str, words)))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    top = tmp_path_factory.mktemp("decisions")
    with StoreThread(top / "store", Authority(top / "ca")) as store:
        store.sites = {name: store.authority.host(f"{name}.example.org") for name in "ab"}
        for name, credential in store.sites.items():
            store.put(credential, "f", until_now(f"{name}.example.org"))
        store.ids = {row["host"][0]: row["incident"] for row in store.query("findings")}
        yield store


def test_a_site_decides_for_its_own_host_and_a_stranger_for_none(served):
    stranger, other = served.authority.person("Stranger"), served.sites["b"]
    for path in (
        f"/v1/accept?incident={served.ids['a']}",
        f"/v1/mute?incident={served.ids['a']}&duration=1h",
        "/v1/mute?host=a.example.org&duration=1h",
    ):
        assert served.request("PUT", path, stranger).status_code == 403
        assert "that you may see" in served.request("PUT", path, other).json()["error"]
        assert served.request("POST", path, served.reader).status_code == 405
        for headers in ({"Origin": "https://elsewhere.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert served.request("PUT", path, served.reader, headers=headers).status_code == 403
    assert not any(
        row["muted"] or row["ended"] for row in served.query("findings", host="a.example.org")
    )


def test_a_mute_quiets_nagios_and_prometheus_and_is_logged_with_its_maker(served, caplog):
    caplog.set_level("INFO")
    own, id = served.sites["b"], served.ids["b"]
    with Client(served.url, cert=own.cert, key=own.key, ca_dir=served.authority.ca_dir) as client:
        assert "b.example.org" in client.mute(id, 2 * HOURS, note="two\nlines")["by"]
    assert f"CN=b.example.org' muted incident {id}" in caplog.text and r"two\nlines" in caplog.text
    check = perfstore("findings", "--nagios", *served.client_options(own))
    first = check.stdout.splitlines()[0]
    assert (check.exit_code, "muted until" in first, f"[{id}]" in first) == (0, True, True)
    scrape = served.request("GET", "/metrics/store", own).text
    (series,) = (line for line in scrape.splitlines() if line.startswith("perflog_incident{"))
    assert id in series and series.endswith(" 0") and "perflog_finding{" not in scrape
    assert "no longer muted" in perfstore("mute", id, "--for", 0, *served.client_options()).stdout
    assert perfstore("findings", "--nagios", *served.client_options(own)).exit_code == 1


@pytest.mark.parametrize("number", ["2", "30", "0.5"])
def test_a_mute_with_no_unit_is_refused_and_not_taken_for_seconds(tmp_path, number):
    result = perfstore("mute", "k7qx2mpa", "--for", number, "--data", tmp_path)
    assert result.exit_code == 2
    assert f"--for needs a unit, as in {number}h or {number}d" in result.stderr


def test_local_decisions_outlive_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("os.nice", lambda _: 19)
    local = "--local", "--config", write_site(tmp_path)
    (tmp_path / "perf/arex.perflog").write_bytes(until_now("-"))
    id = json.loads(perfstore("findings", "--format", "json", *local).stdout)["incident"]
    assert "muted until" in perfstore("mute", id, "--for", "2h", *local).stdout
    shutil.rmtree(tmp_path / "perf/cache")
    assert json.loads(perfstore("findings", "--format", "json", *local).stdout)["muted"]
    assert perfstore("accept", id, *local).exit_code == 0
    assert json.loads(perfstore("findings", "--format", "json", *local).stdout)["ended"]


@pytest.mark.parametrize(("later", "alerts"), [("broken", True), ("well", False)])
def test_a_node_that_was_drained_and_accepted_is_told_of_if_it_comes_back_broken(
    site, later, alerts
):
    jobs = cluster(spells((0, 2, "well"), (2, 3.5, "broken"), (3.5, 7, "off"), otherwise=later))
    site.send(jobs, 0, 3)
    site.reader.accept(site.verdict().alerting.incident, None)
    site.live(jobs, 3, 7, every=1)
    assert not site.verdict().lasting  # Its last jobs failed after the accept.
    site.live(jobs, 7, 8.5, every=0.5)
    assert [each.diagnosis for each in site.verdict().findings if each.alerts] == [
        "node-failing"
    ] * alerts
    assert "could not be judged" not in (site.verdict().reason or "")
