from datetime import UTC, datetime, timedelta

import pytest

from perfstore.dashboard import evidence
from perfstore.dashboard.question import Question
from perfstore.findings import Finding
from perfstore.questions.view import View
from tests.perfstore.dashboard.pages import answer, charts, page, part, rows
from tests.perfstore.incidents.timeline import HOST, Timeline, at, timing
from tests.support.scene import RECOVERED, SILENT


def page_of(store, host, **params):
    (finding,) = store.query("findings", host=host)
    return page(store, "/incident", id=finding["incident"], **params)


@pytest.mark.parametrize("period", [{}, {"since": "1h"}, {"since": "70h", "until": "60h"}])
@pytest.mark.parametrize("host", ["slow8.example", SILENT, RECOVERED])
def test_the_evidence_has_one_time_axis_which_holds_the_onset(scene, host, period):
    found = list(charts(part(page_of(scene, host, **period), "evidence")).values())
    ((since, until),) = {tuple(chart["range"]) for chart in found}
    onset = found[0]["marks"][0]["x"]
    for chart in found:
        times = chart["lines"][0]["x"]
        assert since < onset < until and times[0] < onset < times[-1]


def test_one_that_is_over_has_its_history_and_nothing_to_decide(scene):
    html = page_of(scene, RECOVERED)
    assert "It is over" in answer(html) and 'id="decide"' not in html
    began, ended, noticed = rows(html, "history")
    assert began.endswith("It began.") and ended.endswith("It was over.") and "noticed" in noticed


@pytest.mark.parametrize(
    ("kind", "system", "metric", "params", "written", "lines"),
    [
        (
            "stuck",
            "sysinfo",
            "oldestjob",
            {"state": "SUBMIT"},
            ["state=SUBMIT", "state=X"],
            ["p50"],
        ),
        (
            "standstill",
            "sysinfo",
            "batchjobs",
            {},
            ["lrms=x;state=A", "lrms=x;state=B"],
            ["A", "B"],
        ),
        ("failing", "data", "storagefailures", {"storage": "a"}, ["storage=a"], ["total"]),
        ("slower", "data", "storagetime", {"storage": "a"}, ["storage=a", "storage=b"], ["p50"]),
        ("restarting", "sysinfo", "hostchange", {}, ["kind=restart"], ["records"]),
    ],
)
def test_a_finding_without_evidence_is_drawn_from_its_records(
    tmp_path, kind, system, metric, params, written, lines
):
    timeline = Timeline(tmp_path)
    timeline.send([timing(metric=metric, system=system, params=each) for each in written], 0, 6)
    question = Question("/incident", {"since": at(0).isoformat(), "until": at(8).isoformat()})
    question.store = View(timeline.store, None, timeline.incidents)
    finding = Finding(HOST, kind, at(3), None, system, metric, params)
    (chart,) = evidence.charts(question, [finding], question.period, [])
    timeline.close()
    assert sorted(line["name"].partition(",")[0] for line in chart["lines"]) == lines
    for line in chart["lines"]:  # It ends with the host's records, and does not fall to 0 there.
        end = datetime.fromtimestamp(line["x"][-1], UTC)
        assert min(line["y"]) > 0 and at(6) - timedelta(minutes=30) < end < at(6)
