"""An incident lasts until a recovery is measured, and is told once."""

from itertools import groupby
from math import inf

import pytest

from perflog.internal.query.filter import parse_filter
from perfstore.incidents import casework, judging
from tests.perfstore.findings.test_job_judges import cluster
from tests.perfstore.incidents.timeline import STEADY, at, hour_of, spells, timing

DAY = 24


def near(*findings):
    return [pytest.approx(each, abs=0.26) for each in findings]


def changes(states):
    return [state for state, _ in groupby(states)]


def test_a_slowdown_opens_gets_worse_and_ends_under_one_id(site):
    scan = [timing(spells((96, 98, 3), (98, 100, 30)))]
    site.send(scan, 0, 95)
    states = site.live(scan, 95, 102)
    assert changes(states) == ["ok", "warning", "critical", "ok"]
    assert states.index("warning") <= 6  # That is within three quarters of an hour.
    assert site.history() == near(("slower", 96, 100))
    worse = [("worse", "warning"), ("worse", "critical")]
    assert site.told() == [("opened", "notice"), *worse, ("ended", "recovered")]
    (id,) = {event.incident for event in site.events()}
    chart = site.incidents.story(id).incident.head.evidence.chart(at(95), at(102), points=7)
    ratios = [seen / usual for seen, usual in zip(chart.observed, chart.usual, strict=True)]
    assert ratios[:6] == pytest.approx([1, 3, 3, 30, 30, 1], rel=0.2)


@pytest.mark.parametrize(
    ("every", "hours", "told"), [(1, 0.9, False), (1, 2, True), (4, 3, False), (4, 6, True)]
)
def test_a_mild_slowdown_with_no_diagnosis_warns_only_once_it_has_lasted(site, every, hours, told):
    """It has a record in `every` step, or in every fourth."""
    factor = spells((96, 96 + hours, 2.2))
    both = [STEADY, timing(lambda hour: factor(hour) * (round(12 * hour) % every == 0), noise=0.03)]
    site.send(both, 0, 96)
    states = site.live(both, 96, 105, every=0.5)
    assert [kind for kind, _, _ in site.history()] == ["slower"]
    assert changes(states) == (["ok", "warning", "ok"] if told else ["ok"])


def test_an_old_notice_alerts_only_when_it_is_clearly_past_the_boundary(site):
    scan = [timing(spells((120, 130, 1.42), (130, 134, 1.7), (134, 138, 2.4)), noise=0.02)]
    site.send(scan, 0, 128)
    assert [each.severity for each in site.verdict().findings] == ["notice"]
    assert set(site.live(scan, 128, 134, every=1)) == {"ok"}
    assert site.live(scan, 134, 136, every=1)[-1] == "warning"


@pytest.mark.parametrize(("kind", "factor"), [("slower", 4), ("stopped", 0)])
def test_an_unmended_fault_never_becomes_usual(site, kind, factor):
    both = [STEADY, timing(spells((DAY, 30 * DAY, factor)))]
    site.send(both, 0, 30 * DAY)
    assert site.history() == near((kind, DAY, None))
    site.send(both, 30 * DAY, 30 * DAY + 2)
    assert site.history() == near((kind, DAY, 30 * DAY))


def test_a_fault_that_only_eases_has_not_ended(site):
    scan = [timing(spells((72, 80, 30), (80, inf, 2)))]
    site.send(scan, 0, 80)
    assert site.state() == "critical"
    site.send(scan, 80, 90)
    assert (site.state(), site.history()) == ("warning", near(("slower", 72, None)))


def test_no_calls_are_no_recovery(site):
    def outcome(hour):
        return "command=sbatch" + ";exit=1" * (60 <= hour < 7 * DAY)

    calls = timing(spells((62, 7 * DAY, 0)), "lrmscalltiming", outcome, "backends")
    site.send([STEADY, calls], 0, 62)
    assert changes(site.live([STEADY, calls], 62, 62 + 4 * DAY, every=DAY)) == ["critical"]
    site.send([STEADY, calls], 62 + 4 * DAY, 7 * DAY + 2)
    assert site.history() == near(("failing", 60, 7 * DAY))


@pytest.mark.parametrize(
    ("factor", "most_told"),
    [
        (lambda hour: 20 if hour % 1 < 0.5 else 1, 1),
        (lambda hour: 20 if hour % 2.5 < 1 else 1, 3),
        (lambda hour: 11 if hour % 2 < 1 else 9, 1),
    ],
)
def test_a_fault_that_comes_and_goes_does_not_flap(site, factor, most_told):
    scan = [timing(lambda hour: 1 if hour < 70 else factor(hour), noise=0.05)]
    site.send(scan, 0, 70)
    assert len(changes(site.live(scan, 70, 79, every=0.5))) <= most_told
    assert len(site.told()) <= most_told
    assert site.history() == near(("slower", 70, None))


@pytest.mark.parametrize("first", [-3, 2, 39])
def test_a_slowdown_that_recurs_is_told_every_time(site, first):
    onsets = range(first, 12 * DAY - 8, 45)
    site.send([timing(spells(*((each, each + 6, 10) for each in onsets)))], 0, 12 * DAY)
    assert site.history() == near(*(("slower", each, each + 6) for each in onsets if each > 0))


def test_a_nightly_slowdown_becomes_the_rhythm(site):
    scan = [timing(lambda hour: 5 if hour > 3 * DAY and 2 <= hour % DAY < 3 else 1)]
    site.send(scan, 0, 3 * DAY)
    site.live(scan, 3 * DAY, 12 * DAY, every=DAY)
    assert 1 <= len(site.history()) <= 5 and site.state() == "ok"
    assert site.history()[-1][1] < 9 * DAY


def test_unrelated_trouble_has_incidents_of_its_own(site):
    both = [timing(spells((50, inf, 5))), timing(spells((70, inf, 5)), "mine", system="app")]
    site.send(both, 0, 60)
    (first,) = site.verdict().incidents
    site.send(both, 60, 75)
    found = {each.head.incident: hour_of(each.onset) for each in site.verdict().incidents}
    assert found.pop(first.head.incident) == 50 and list(found.values()) == [70]


def test_a_silence_lasts_until_the_host_is_back(site):
    site.send([STEADY], 0, 48)
    site.hour = 48.9
    assert site.state() == "ok"
    site.hour = 60 * DAY
    assert site.state() == "critical"
    site.send([STEADY], 60 * DAY, 60 * DAY + 1)
    assert site.history() == near(("silent", 48, 60 * DAY))
    assert site.told() == [("opened", "critical"), ("ended", "recovered")]


def test_a_filter_never_turns_a_host_green(site):
    site.send([STEADY, timing(spells((DAY, inf, 4)))], 0, 30 * DAY)
    (kept,) = site.verdict().findings
    assert site.verdict(where=parse_filter("metric = SCAN-JOBS")).findings == (kept,)
    for where in ("metric != SCAN-JOBS", "phase = all", "unit = s"):
        assert site.verdict(where=parse_filter(where)).state == "unknown"


def test_a_usual_upload_reads_a_day_and_a_past_period_nothing(site, monkeypatch):
    usual = [timing(), timing(metric="ACCEPTED-PREPARING")]
    site.send(usual, 0, 10 * DAY)
    site.state()
    days, read = [], judging.read_history

    def read_history(store, host, since, until, *rest, **options):
        days.append(round((until - since).total_seconds() / 86400))
        return read(store, host, since, until, *rest, **options)

    monkeypatch.setattr(judging, "read_history", read_history)
    assert changes(site.live(usual, 10 * DAY, 10 * DAY + 4)) == ["ok"]
    assert days.count(1) == 16 and len(days) <= 18
    days.clear()
    site.close()
    site.open()
    assert site.verdict(since=3 * DAY, until=4 * DAY).state == "well"
    assert not days


def test_a_host_that_cannot_be_judged_keeps_its_incident_and_spoils_no_other(site, monkeypatch):
    scan, detect = [timing(spells((40, inf, 4)))], casework.detect

    def fail_on_odd(history, *rest):
        if history.host == "odd":
            raise IndexError
        return detect(history, *rest)

    site.send(scan, 0, 48, "odd")
    (kept,) = site.verdict("odd").findings
    monkeypatch.setattr(casework, "detect", fail_on_odd)
    site.send(scan, 48, 60, "odd")
    site.send(scan, 0, 60)
    odd = site.verdict("odd")
    assert "could not be judged" in odd.reason and odd.alerting.incident == kept.incident
    assert site.state() == "warning"


def test_a_node_that_has_relapsed_alerts_until_it_has_been_well_for_two_hours(site):
    jobs = cluster(lambda hour: "broken" if 1 <= hour < 6 and hour % 1.5 >= 1 else "well")
    site.send(jobs, 0, 1)
    alerts = [state in ("critical", "warning") for state in site.live(jobs, 1, 9, every=0.5)]
    assert changes(alerts) == [True, False, True, False]
    assert all(alerts[3:14])
    ((_, onset, ended),) = site.history()
    assert 1 <= onset < 1.25 and 6 <= ended < 6.75
