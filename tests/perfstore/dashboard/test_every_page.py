"""What holds on every page."""

import re
from datetime import UTC, datetime

import pytest

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.demo.jobs import UNNOTICED_JOB
from tests.perfstore.dashboard.pages import answer, links, page, part, rows, text
from tests.support.scene import CALM, OLD, SILENT, UPGRADED, publish

PAGES = {
    "/": {},
    "/host": {"name": CALM},
    "/metric": {"name": "SCAN-JOBS"},
    "/job": {"id": UNNOTICED_JOB},
    "/jobs": {"host": CALM},
    "/releases": {},
    "/live": {},
}


@pytest.mark.parametrize("path", PAGES)
def test_the_period_and_the_filter_are_stated_and_every_link_keeps_them(scene, path):
    asked = {"since": "6h", "where": "system = arex", "tz": "Asia/Tokyo"}
    html = page(scene, path, **PAGES[path], **asked)
    if path != "/job":  # A job has its own period.
        assert "where system = arex" in text(part(html, "period"))
        assert "Asia/Tokyo" in text(part(html, "period"))
    moving = re.compile(r"\d+[hd]|Earlier|Later|Zoom|Show|Copy|Skip|1 job|ARC .* to ")
    kept = [params for name, (_, params) in links(html).items() if not moving.match(name)]
    assert len(kept) >= 3 and all(params.items() >= asked.items() for params in kept)


def test_a_copied_link_has_fixed_times_and_typed_times_are_in_the_readers_zone(scene):
    html = page(
        scene, "/host", name=CALM, since="2026-07-01 09:30", until="yesterday", tz="Europe/Oslo"
    )
    path, params = links(html)["Copy link with fixed times"]
    assert (path, params["name"], params["since"]) == ("/host", CALM, "2026-07-01T07:30:00Z")
    assert re.fullmatch(r"20\d\d-\d\d-\d\dT2[23]:00:00Z", params["until"])
    assert re.match(r"1 Jul (2026 )?09:30 to", text(part(html, "period")))


def test_the_period_can_be_moved_by_links_but_not_into_the_future(scene):
    found = links(page(scene, "/", since="2026-07-01T04:00Z", until="2026-07-01T08:00Z"))
    hours = {
        name: tuple(int(found[name][1][end][11:13]) for end in ("since", "until"))
        for name in ("Earlier", "Later", "Zoom in", "Zoom out")
    }
    assert hours == {"Earlier": (2, 6), "Later": (6, 10), "Zoom in": (5, 7), "Zoom out": (2, 10)}
    present = links(page(scene, "/"))
    assert "Later" not in present
    assert datetime.fromisoformat(present["Zoom out"][1]["until"]) <= datetime.now(UTC)


def test_a_host_has_the_same_version_on_every_page(scene):
    def versions(host, **period):
        fleet = rows(page(scene, "/", **period), "hosts")
        metric = rows(page(scene, "/metric", name="SCAN-JOBS", **period), "hosts")
        own = [row for row in fleet + metric if row.startswith(host)]
        own.append(text(page(scene, "/host", name=host, **period).split('class="question"')[0]))
        return [re.search(r"ARC [\d.]+", each)[0] for each in own]

    assert versions(OLD) == ["ARC 6.17.0"] * 3
    assert versions(UPGRADED) == ["ARC 7.0.0"] * 3
    assert versions(UPGRADED, until="20h") == ["ARC 6.21.0"] * 3


@pytest.mark.parametrize("path", ["/", "/host", "/metric"])
@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("sytem = backends", "did you mean system?"),
        ("value > 10h", "The largest value in the period is"),
        ("system = arx", "has the system arx: did you mean arex?"),
        ("host = clam.example", f"has the host clam.example: did you mean {CALM}?"),
        ("metric = scan-jobs", "did you mean SCAN-JOBS?"),
    ],
)
def test_a_filter_that_matches_nothing_says_so_and_why(scene, path, where, cause):
    found = answer(page(scene, path, **PAGES[path], where=where))
    assert re.match("No .* matches the filter", found) and cause in found


def test_a_name_that_is_right_is_not_called_a_misspelling(scene):
    def why(path="/", **params):
        return answer(page(scene, path, **params))

    assert f"{SILENT}, whose last record is from" in why(where=f"host = {SILENT}", since="1h")
    assert f"has the host {OLD}." in why("/host", name=CALM, where=f"host = {OLD}")
    assert "loadavg, which is a sample and no timing." in why(where="metric = loadavg")
    assert "has the command squeu: did you mean squeue?" in why(where="command = squeu")


@pytest.mark.parametrize("where", ["value < 500ms", "not value > 500ms", "value > 500ms"])
def test_a_filter_on_the_value_neither_hides_a_finding_nor_makes_one(scene, where):
    html = page(scene, "/host", name="slow8.example", where=where)
    assert answer(html) == answer(page(scene, "/host", name="slow8.example"))
    assert "whatever their value" in text(part(html, "unheeded"))


def test_a_filter_on_the_version_chooses_the_hosts_that_ran_it_in_the_period(scene):
    def states(version, **period):
        html = page(scene, "/", where=f'version = "ARC {version}"', **period)
        return dict(row.split()[:2] for row in rows(html, "hosts"))

    assert states("7.0.0") == {UPGRADED: "well"}
    assert states("6.21.0")[UPGRADED] == "well" and OLD not in states("6.21.0")
    assert UPGRADED not in states("6.21.0", since="6h")


@pytest.mark.parametrize(("typed", "spelt"), [("z", "UTC"), ("+05:30", "+05:30"), ("CET", "CET")])
def test_a_zone_reaches_the_browser_in_a_spelling_that_it_knows(scene, typed, spelt):
    assert f'data-zone="{spelt}"' in page(scene, "/", tz=typed)


def test_a_site_sees_its_own_host_and_no_hint_of_another(scene):
    site = scene.authority.host(OLD)
    assert [row.split()[0] for row in rows(page(scene, "/", caller=site), "hosts")] == [OLD]
    for path, params in (
        ("/", {"where": "host = clam.example"}),
        ("/", {"where": f"host = {SILENT}", "since": "1h"}),
        ("/host", {"name": "clam.example"}),
        ("/metric", {"name": "SCAN-JOBS"}),
        ("/job", {"id": UNNOTICED_JOB}),
        ("/job", {"id": "4711"}),
        ("/jobs", {"where": "host = clam.example"}),
        ("/jobs", {"host": "clam.example"}),
    ):
        html = page(scene, path, caller=site, **params)
        assert CALM not in html and "whose last record" not in html and "Live" not in links(html)
    for path in ("/live", "/live/updates?metric=loadavg"):
        assert scene.request("GET", path, site).status_code == 403


def test_an_empty_store_says_what_to_do(store):
    assert "No host has published yet" in answer(page(store, "/"))
    assert "no host of this name" in answer(page(store, "/host", name="nobody"))
    assert "no metric called nothing" in answer(page(store, "/metric", name="nothing"))
    assert "No job that you may see has this id" in answer(page(store, "/job", id="1"))


@pytest.mark.parametrize(
    ("path", "params", "cause"),
    [
        ("/", {"where": "value >"}, "position"),
        ("/", {"since": "whenever"}, "since:"),
        ("/", {"since": "1h", "until": "2h"}, "the period is empty"),
        ("/", {"since": "0001-01-01"}, "1970"),
        ("/", {"tz": "Mars/Olympus"}, "is not a time zone"),
        ("/host", {}, "needs a host"),
        ("/metric", {"name": "SCAN-JOBS", "by": "unit"}, "name one parameter"),
        ("/jobs", {"until": "9999-12-31T23:00Z", "tz": "Asia/Tokyo"}, "2999"),
        ("/jobs", {"sort": "sconds"}, "did you mean seconds?"),
        ("/jobs", {"where": "seconds > long"}, "seconds: 'long' is not a number"),
        ("/live", {"since": "0001-01-02"}, "1970"),
        ("/job", {"id": "x" * 3000}, "at most 2000 characters"),
        ("/live", {"where": "("}, "position"),
        ("/live", {"metric": "lodavg"}, "did you mean loadavg?"),
    ],
)
def test_a_mistake_gets_a_page_with_its_cause(scene, path, params, cause):
    assert cause in answer(page(scene, path, status=400, **params))


@pytest.mark.parametrize("path", ["/", "/host", "/metric", "/jobs", "/releases"])
@pytest.mark.parametrize(
    "period",
    [
        {"since": "1970-01-02"},
        {"until": "1970-01-02"},
        {"since": "tomorrow", "until": "2999-12-31"},
        {"since": "1s"},
    ],
)
def test_an_extreme_period_gets_an_answer_that_is_no_all_clear(scene, path, period):
    found = answer(page(scene, path, **PAGES[path], **period))
    assert found and "Nothing slowed" not in found


@pytest.mark.parametrize("path", PAGES)
def test_a_person_who_is_no_reader_sees_no_page_and_learns_their_dn(scene, path):
    stranger = scene.authority.person("Stranger")
    for accept in ("text/html", "*/*"):
        response = scene.request("GET", f"{path}?name={CALM}", stranger, headers={"Accept": accept})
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
    for metric in ("jobstage", "jobturnaround"):
        for value in (1.7e308, -1, 5):
            yield 1, "arex", metric, {"jobid": "1", "stage": "run", "queue": long}, value, "s"
    yield 1, "arex", "jobstage", {"jobid": "1", "stage": long}, 0, "s"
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
        ("/jobs", {}),
        ("/releases", {}),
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


def test_one_record_from_the_future_does_not_freeze_a_hosts_version_and_last_record(store):
    host = store.authority.host("ce.example")
    for name, (year, version) in enumerate([(2100, "ARC 6"), (2021, "ARC 7"), (2020, "ARC 5")]):
        line = f"{year}-01-01T00:00:00.000000Z, -, {version}, arex, -, -, SCAN-JOBS, -, 1 s\n"
        store.put(host, f"f{name}", line)
    (row,) = store.query("hosts")
    assert (row["version"], row["last_record"][:4]) == ("ARC 7", "2021")


def test_a_mistake_gets_only_the_hints_that_bear_on_it(scene):
    found = answer(page(scene, "/", status=400, where="value >"))
    assert "A filter is such as" in found and "A time is" not in found
    html = page(scene, "/metric", status=400, name="SCAN-JOBS", by="time")
    assert links(html)["Show it without the split"] == ("/metric", {"name": "SCAN-JOBS"})
