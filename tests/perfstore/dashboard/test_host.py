import re
from datetime import UTC, datetime, timedelta

import pytest

from perflog.internal.records.units import readable
from tests.perfstore.dashboard.pages import answer, charts, links, page, part, rows, text
from tests.support.scene import CALM, OLD, SILENT, SLOW, UPGRADED, YOUNG, publish


def hours_ago(unix_time):
    return (datetime.now(UTC) - datetime.fromtimestamp(unix_time, UTC)) / timedelta(hours=1)


@pytest.mark.parametrize(("host", "hours"), SLOW.items())
def test_a_slowed_host_is_told_how_much_since_when_and_with_what(scene, host, hours):
    html = page(scene, "/host", name=host)
    assert re.match(
        r"A file system is slow: the scan .* has been (19|20|21) times slower since", answer(html)
    )
    assert "Likeliest lead: the CPU's iowait share rose" in answer(html)
    found = charts(part(html, "findings"))
    timing = found.pop("SCAN-JOBS")
    (lead,) = found.values()
    assert hours_ago(timing["marks"][0]["x"]) == pytest.approx(hours, abs=0.5)
    assert timing["range"][0] < timing["marks"][0]["x"] and lead["range"] == timing["range"]
    last = [values[-3] for values in (timing["band"]["low"], timing["band"]["high"])]
    assert last[0] < 0.05 < last[1] < 0.5 < timing["lines"][0]["y"][-3]


def test_a_zoomed_period_is_kept_but_an_incidents_charts_reach_back_to_its_onset(scene):
    html = page(scene, "/host", name="slow40.example", since="6h", until="2h")
    for section, (least, most) in (("timings", (5, 7)), ("findings", (41, 60))):
        starts = [hours_ago(chart["range"][0]) for chart in charts(part(html, section)).values()]
        assert least < min(starts) <= max(starts) < most


def test_an_all_clear_needs_history_and_a_host_that_still_reports(scene):
    assert answer(page(scene, "/host", name=CALM)).startswith("Nothing slowed")
    for host, since in ((CALM, "7d"), (YOUNG, "")):
        found = answer(page(scene, "/host", name=host, since=since))
        assert found.startswith("Could not tell") and "too little history" in found
    for params in ({}, {"since": "1h"}, {"where": "value > 10h"}):
        html = page(scene, "/host", name=SILENT, **params)
        assert answer(html).startswith("The host has sent nothing since")


def test_a_silent_host_links_to_its_last_day(scene):
    path, params = links(page(scene, "/host", name=SILENT, since="1h"))["Show the day up to then"]
    assert "SCAN-JOBS" in charts(page(scene, path, **params))


def test_an_upgrade_is_marked_on_the_charts(scene):
    (upgrade,) = charts(page(scene, "/host", name=UPGRADED))["SCAN-JOBS"]["marks"]
    assert (upgrade["label"], round(hours_ago(upgrade["x"]))) == ("ARC 7.0.0", 12)


def test_jobs_time_is_shown_by_stage_with_the_slowest_jobs(scene):
    html = page(scene, "/host", name=CALM, since="30h")
    stages = {row.split()[0]: int(re.search(r"(\d+) %", row)[1]) for row in rows(html, "stages")}
    assert list(stages) == ["accepted", "stagein", "submit", "queue", "run", "notice", "stageout"]
    assert max(stages, key=stages.get) == "run" and 97 <= sum(stages.values()) <= 103
    ends = scene.query("records", where=f"host = {CALM} and metric = jobturnaround")
    slowest = sorted(ends, key=lambda end: -end["value"])[:15]
    assert [" ".join(row.split()[-2:]) for row in rows(html, "jobs")] == [
        readable(end["value"], "s") for end in slowest
    ]
    assert "Could not tell: no job's stage" in text(part(page(scene, "/host", name=OLD), "stages"))


def test_a_filter_narrows_the_timings_and_keeps_the_load(scene):
    found = charts(page(scene, "/host", name=CALM, where="metric = SCAN-JOBS", since="6h"))
    assert "lrmscalltiming" not in found
    assert [line["name"] for line in found["SCAN-JOBS"]["lines"]] == ["p50", "p95"]
    assert len(found["Load average"]["lines"][0]["y"]) > 60


@pytest.mark.parametrize("typed", ["clam.example", "calm", "CALM.exampel"])
def test_an_unknown_host_is_named_with_the_nearest(scene, typed):
    assert f"Did you mean {CALM} ?" in answer(page(scene, "/host", name=typed))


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
    assert values["Files a second"] == [("dds1", [0.01667])]
    assert values["Scheduler overhead for each transfer"] == [("dds1", [0.5])]


def test_a_rate_is_right_in_a_period_whose_steps_would_be_under_a_minute(store):
    transfers = ((ago / 2, "data", "transfertime", {}, 1, "s") for ago in range(4, 17))
    publish(store, "ce.example", *transfers)
    (line,) = charts(page(store, "/host", name="ce.example", since="10m"))["Files a second"][
        "lines"
    ]
    assert set(line["y"][1:-1]) == {0.03333}


@pytest.mark.parametrize("since", ["150m", "24h", "4d"])
def test_the_slowest_records_are_those_of_a_plain_sort(scene, since):
    asked = {"since": since, "where": "metric = SCAN-JOBS and value < 1h"}
    html = page(scene, "/host", name="slow3.example", **asked)
    shown = [re.search(r"SCAN-JOBS (\S+ \S+)", row)[1] for row in rows(html, "slowest")]
    stored = scene.query(
        "records", since=since, where="metric = SCAN-JOBS and host = slow3.example"
    )
    values = sorted((record["value"] for record in stored), reverse=True)
    assert shown == [readable(value, "s") for value in values[:10]]


def test_the_answer_is_said_once(scene):
    assert text(page(scene, "/host", name="slow8.example")).count("times slower since") == 1


def test_missing_stages_are_put_down_to_the_filter_only_where_there_are_some(scene):
    def why(host):
        return text(part(page(scene, "/host", name=host, where="system = backends"), "stages"))

    assert "The filter leaves out" in why(CALM) and "systemdata" not in why(CALM)
    assert "An older arc-perflog records none" in why(OLD)


def test_a_host_without_samples_is_not_said_to_have_steady_ones(store):
    took = {ago: (20 if ago < 300 else 1) + ago % 7 / 50 for ago in range(2, 3000, 3)}
    publish(store, "ce.example", *((ago, "arex", "m", {}, took[ago], "s") for ago in took))
    found = text(part(page(store, "/host", name="ce.example"), "findings"))
    assert "the host has no samples" in found and "No host sample moved" not in found
