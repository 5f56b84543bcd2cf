"""What the pages hold. tests/interop/test_browser.py has a browser draw them."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.demo import fleet
from perfstore.demo.authority import Authority
from tests.support.store import StoreProcess

AURORA, BIRCH, CEDAR, DELTA, EMBER = (site.host for site in fleet.FLEET)


def publish_fleet(store):
    now = datetime.now(UTC)
    for site in fleet.FLEET:
        lines = b"".join(map(format_record, fleet.simulate(site, now)))
        assert store.put(store.authority.host(site.host), "f", lines).json()["rejected"] == 0


def publish(store, host, *facts):
    """Each fact is `(minutes ago, system, metric, params, value, unit)`."""
    now = datetime.now(UTC)
    records = (
        Record(now - timedelta(minutes=ago), host, None, system, None, None, *rest)
        for ago, system, *rest in facts
    )
    body = b"".join(map(format_record, records))
    assert store.put(store.authority.host(host), "f", body).json()["rejected"] == 0


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    home = tmp_path_factory.mktemp("dashboard")
    with StoreProcess(home / "store", Authority(home / "ca")) as store:
        publish_fleet(store)
        yield store


def page(store, path, status=200, **params):
    response = store.request("GET", path, store.reader, params=params)
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"].startswith("text/html")
    return response.text


def rows(html, section):
    """The text of each row of a section's table."""
    body = re.search(rf'<section id="{section}".*?</section>', html, re.S)[0].split("<tbody>")[-1]
    texts = (re.sub(r"<[^>]*>", " ", row) for row in re.findall(r"<tr.*?</tr>", body, re.S))
    return [" ".join(unescape(text).split()) for text in texts]


def charts(html):
    found = map(json.loads, re.findall(r"data-chart='([^']*)'", html))
    return {chart["title"]: chart for chart in found}


def test_the_fleet_page_puts_trouble_first(filled):
    html = page(filled, "/")
    hosts = rows(html, "hosts")
    assert hosts[0].startswith(f"{EMBER} silent ARC 6.17.0")
    assert {row.split()[0] for row in hosts if "×" in row} == {AURORA, CEDAR}
    assert [row.split()[:2] for row in rows(html, "stalled")] == [["4711", BIRCH]]


def test_the_host_page_names_each_simulated_cause(filled):
    for host, metric, cause in (
        (AURORA, "controldirscantiming", "cpuusage iowait"),
        (CEDAR, "lrmscalltiming", "batchjobs PENDING"),
    ):
        findings = rows(page(filled, "/host", name=host), "explanation")
        assert any(row.startswith(metric) and cause in row for row in findings)
    assert "Nothing slowed" in page(filled, "/host", name=DELTA)


def test_a_filter_narrows_the_timings_and_keeps_the_load(filled):
    found = charts(page(filled, "/host", name=DELTA, where="metric = SCAN-JOBS", since="6h"))
    assert "lrmscalltiming" not in found
    assert [line["name"] for line in found["SCAN-JOBS"]["lines"]] == ["p50", "p95", "p99"]
    assert len(found["SCAN-JOBS"]["beside"]["y"]) > 60


def test_staging_is_shown_as_rates_and_overhead_for_each_delivery_host(store):
    which = {"dtr": "1", "deliveryhost": "dds1"}
    publish(
        *(store, "ce.example"),
        (5, "data", "dtrsize", which, 6000, "B"),
        (5, "data", "transfertime", which, 2, "s"),
        (5, "data", "schedulertime", which, 2.5, "s"),
    )
    found = charts(page(store, "/host", name="ce.example", since="100m"))
    values = {
        title: [(n["name"], n["y"]) for n in chart["lines"]] for title, chart in found.items()
    }
    assert values["Throughput"] == [("dds1", [100])]
    assert values["Files a second"] == [("dds1", [1 / 60])]
    assert values["Scheduler overhead for each transfer"] == [("dds1", [0.5])]


def test_the_metric_page_sets_versions_side_by_side(filled):
    html = page(filled, "/metric", name="SCAN-JOBS")
    assert [row.split()[1] for row in rows(html, "versions")] == ["6.21.0", "7.0.0", "6.17.0"]
    assert len(rows(html, "hosts")) == len(charts(html)["p50 by host"]["lines"]) == 5


def test_the_job_page_shows_the_last_configuration_and_a_finished_job_is_not_stalled(store):
    job = {"jobid": "007", "uid": "5"}
    publish(
        *(store, "node.example"),
        (30, "jobmon", "jobconfig", {**job, "key": "gone", "type": "int", "text": "1"}, 1, "count"),
        (
            20,
            "jobmon",
            "jobconfig",
            {**job, "key": "n", "type": "bool", "text": "true"},
            1,
            "count",
        ),
        (20, "jobmon", "jobprogress", {**job, "key": "step"}, 3, "count"),
        (10, "jobmon", "jobprogress", {**job, "key": "step"}, 8, "count"),
        (9, "jobmon", "jobstall", job, 9000, "s"),
        (8, "jobmon", "jobfinished", job, 1, "count"),
        (7, "arex", "SUBMIT-INLRMS", {"jobid": "7"}, 1, "s"),
    )
    html = page(store, "/job", id="007")
    assert rows(html, "config") == ["n true bool node.example 5"]
    assert charts(html)["step"]["lines"][0]["y"] == [3, 8]
    first, last = map(datetime.fromisoformat, charts(html)["step"]["range"])
    assert timedelta(minutes=11) < last - first < timedelta(minutes=12)
    assert len(rows(html, "records")) == 6
    assert 'id="stalled"' not in page(store, "/")


def test_the_fleet_page_gives_no_hint_on_noise(store):
    chance = random.Random(0)
    for host, slowed in (("calm.example", 1), ("slow.example", 8)):
        facts = (
            (ago, "arex", f"timing{number}", {}, factor * chance.lognormvariate(0, 1), "s")
            for number in range(30)
            for ago in range(20, 2880, 40)
            for factor in [slowed if ago < 1440 and number == 7 else 1]
        )
        publish(store, host, *facts)
    hinted = [row.split() for row in rows(page(store, "/"), "hosts") if "×" in row]
    assert [(row[0], row[-1]) for row in hinted] == [("slow.example", "timing7")]


def test_an_empty_store_says_what_to_do(store):
    assert "No host has published yet" in page(store, "/")
    assert "No timings from this host" in page(store, "/host", name="nobody")
    assert "No records of this metric" in page(store, "/metric", name="nothing")
    assert "No records of this job" in page(store, "/job", id="1")


@pytest.mark.parametrize(
    ("path", "params", "cause"),
    [
        ("/", {"where": "value >"}, "position"),
        ("/", {"since": "whenever"}, "since:"),
        ("/", {"since": "1h", "until": "2h"}, "the period is empty"),
        ("/", {"since": "0001-01-01"}, "1970"),
        ("/host", {}, "needs a host"),
        ("/live", {"where": "("}, "position"),
        ("/live", {"metric": "x"}, "no node samples"),
    ],
)
def test_a_mistake_gets_a_page_with_its_cause(filled, path, params, cause):
    assert cause in unescape(page(filled, path, status=400, **params))


@pytest.mark.parametrize("path", ["/", "/host", "/metric", "/job", "/live"])
def test_a_person_who_is_no_reader_sees_no_page_and_learns_their_dn(filled, path):
    stranger = filled.authority.person("Stranger")
    for accept in ("text/html", "*/*"):
        response = filled.request(
            "GET", f"{path}?name={BIRCH}", stranger, headers={"Accept": accept}
        )
        assert response.status_code == 403 and stranger.subject in response.text


def odd_facts():
    """Valid records that no sound host would send."""
    long, job = "x" * 100_000, {"jobid": "1", "uid": "5"}
    for minutes in (*range(1, 1400, 40), *range(1441, 2800, 40)):
        late = minutes < 1440
        for value in (1.7e308, 1.6e308) if late else (5e-324,):
            yield minutes, "arex", "huge", job, value, "s"
            yield minutes, "sysinfo", "loadavg", {}, value, "count"
        yield minutes, "arex", "negative", {}, -1.7e308, "s"
    for metric, unit in (("bytestransferred", "B"), ("schedulertime", "s"), ("transfertime", "s")):
        yield from 2 * [(1, "data", metric, {}, 1.7e308, unit)]
    yield -500_000, "arex", "future", job, 1, "s"
    yield 1, "arex", long, {"jobid": long}, 1.79e308, "s"
    yield 1, "arex", "wide", {**job, **{f"p{n}": "" for n in range(20_000)}}, 1.79e308, "s"
    yield 1, "jobmon", "jobstall", {"jobid": long, "uid": long}, 1e308, "s"
    yield 1, "sysinfo", "arcjobs", {"state": long}, 1e9, "count"
    for metric in ("jobconfig", "jobprogress"):
        yield 1, "jobmon", metric, {**job, "key": long, "type": long, "text": long}, 1, "count"
    for number in map(str, range(3000)):
        yield 1, "arex", f"metric{number}", {}, 1, "s"
        yield 1, "jobmon", "jobstall", {"jobid": f"j{number}"}, 99_000, "s"
        yield 1, "sysinfo", "arcjobs", {"state": number}, 1, "count"
        yield 1, "data", "filestransferred", {"deliveryhost": number}, 1, "count"


def test_one_hosts_odd_records_break_and_bloat_no_page(store):
    publish(store, "sound.example", (1, "jobmon", "jobstall", {"jobid": "42"}, 1000, "s"))
    now = datetime.now(UTC)
    versions = (
        Record(now, None, f"{number}".ljust(200, "v"), "arex", None, None, "huge", {}, 1, "s")
        for number in range(3000)
    )
    store.put(store.authority.host("odd.example"), "g", b"".join(map(format_record, versions)))
    publish(store, "odd.example", *odd_facts())
    for path, params in (
        ("/", {}),
        ("/host", {"name": "odd.example"}),
        ("/metric", {"name": "huge"}),
        ("/metric", {"name": "negative"}),
        ("/job", {"id": "1"}),
    ):
        html = page(store, path, **params)
        assert len(html) < 150_000, path
        assert not re.search(r"\b(inf|nan|Infinity|NaN)\b", html), path
    html = page(store, "/")
    assert any(row.startswith("42 sound.example") for row in rows(html, "stalled"))
    assert "347 days ahead" in html
    for asked in ({"host": "odd.example"}, {"metric": "huge"}):
        answer = store.request("GET", "/v1/explain", store.reader, params=asked).text
        assert '"huge"' in answer and "Infinity" not in answer


def test_a_rate_is_right_in_a_period_whose_steps_would_be_under_a_minute(store):
    transfers = ((ago / 2, "data", "transfertime", {}, 1, "s") for ago in range(4, 17))
    publish(store, "ce.example", *transfers)
    (line,) = charts(page(store, "/host", name="ce.example", since="10m"))["Files a second"][
        "lines"
    ]
    assert set(line["y"][1:-1]) == {2 / 60}


def test_one_record_from_the_future_does_not_freeze_a_hosts_version_and_last_record(store):
    host = store.authority.host("ce.example")
    for name, (year, version) in enumerate([(2100, "ARC 6"), (2021, "ARC 7"), (2020, "ARC 5")]):
        line = f"{year}-01-01T00:00:00.000000Z, -, {version}, arex, -, -, SCAN-JOBS, -, 1 s\n"
        store.put(host, f"f{name}", line)
    (row,) = store.query("hosts")
    assert (row["version"], row["last_record"][:4]) == ("ARC 7", "2021")
