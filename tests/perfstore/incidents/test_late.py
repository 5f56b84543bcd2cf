"""Late data gives the incidents that it would have given on time, whatever a host's clock says."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import inf

import pytest

from perfstore.incidents.service import Incidents
from tests.perfstore.incidents.timeline import STEADY, Timeline, spells, timing


def outcome(hour):
    return "command=sbatch" + ";exit=1" * (100 <= hour < 103)


SCAN = timing(spells((30, 36, 6), (80, 83, 0), (120, inf, 3)))
CALLS = timing(metric="lrmscalltiming", params=outcome, system="backends")
EVERY, END = [STEADY, SCAN, CALLS], 132
TRUTH = [("slower", 30, 36), ("stopped", 80, 83), ("failing", 100, 103), ("slower", 120, None)]


def in_turn(*uploads):
    def send(site):
        for upload in uploads:
            site.send(*upload)
            site.state()

    return send


@pytest.mark.parametrize(
    "send",
    [
        pytest.param(lambda site: site.live(EVERY, 0, END, every=4), id="on time"),
        pytest.param(in_turn((EVERY, 0, END)), id="an import"),
        pytest.param(in_turn((EVERY, 0, 20), (EVERY, 20, END)), id="a backlog"),
        pytest.param(in_turn((EVERY, 122, END), (EVERY, 0, 122)), id="old files last"),
        pytest.param(in_turn((EVERY, 0, 28), (EVERY, 110, END), (EVERY, 28, 110)), id="a gap"),
        pytest.param(
            in_turn((EVERY, 0, 20), ([STEADY], 20, END), ([CALLS], 20, END), ([SCAN], 20, END)),
            id="file by file",
        ),
    ],
)
def test_the_order_of_arrival_changes_no_incident(site, send):
    send(site)
    assert site.history() == [pytest.approx(each, abs=0.26) for each in TRUTH]
    assert site.state() == "warning"


def test_what_was_over_before_it_was_noticed_is_marked_as_history(site):
    site.send(EVERY, 0, END)
    site.incidents.catch_up()
    events = site.events()
    assert [each.is_history for each in events] == [True] * 6 + [False]


def test_a_backlog_withdraws_the_silence_that_was_told(site):
    site.send([STEADY], 0, 48)
    site.hour = 60
    id = site.verdict().alerting.incident
    site.send([STEADY], 48, 60)
    assert (site.state(), site.history()) == ("ok", [])
    assert site.told() == [("opened", "critical"), ("ended", "withdrawn")]
    assert site.incidents.story(id).incident.ended


@pytest.mark.parametrize("skew", [-30, -2, 3, 24 * 400])
def test_a_wrong_clock_hides_nothing_and_is_no_silence(site, skew):
    scan = [timing(spells((49, inf, 20)))]
    site.send(scan, 0, 48, skew=skew)
    site.state()
    site.live(scan, 48, 50, every=0.5, skew=skew)
    lasting = {each.kind for each in site.verdict().findings if each.lasting}
    assert "slower" in lasting and "silent" not in lasting
    site.hour = 52
    assert site.verdict().state == "silent"


def test_a_clock_that_is_set_back_leaves_nothing_stuck_in_the_future(site):
    scan = [timing(spells((46, 50, 20)))]
    site.send(scan, 0, 48, skew=24 * 30)
    assert site.state() == "critical"
    site.live(scan, 48, 54, every=1)
    assert not any(each.lasting for each in site.verdict().findings)


def test_one_record_from_the_future_ends_no_silence(site):
    site.send([STEADY], 0, 48)
    site.send([STEADY], 48, 48.1, skew=5)
    site.state()
    for site.hour in (50, 53.2, 100):
        assert site.verdict().state == "silent"


def test_the_same_data_gives_the_same_ids_in_any_store(site, tmp_path):
    site.send(EVERY, 0, END)
    with closing(Timeline(tmp_path / "other")) as other:
        other.send(EVERY, 0, END)
        assert other.verdict(since=0).findings == site.verdict(since=0).findings


def test_an_incident_is_opened_once_though_several_processes_judge(site):
    site.send(EVERY, 0, 40)
    with ThreadPoolExecutor() as threads:
        list(threads.map(Incidents.catch_up, [Incidents(site.store) for _ in range(3)]))
    assert [each.what for each in site.events()] == ["opened", "ended"]


def test_with_no_record_a_fault_is_still_found_and_no_host_is_called_well(site):
    (site.data / "incidents").touch()
    site.send(EVERY, 0, 29)
    assert "cannot read its incidents" in site.state()
    site.send(EVERY, 29, 33)
    assert site.state() == "warning"
