"""Findings from a real store: how fresh they are, what they may read, and when they cannot tell."""

import io
import random
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.findings.scoring import marks
from perflog.internal.errors import UsageError
from perflog.internal.query.filter import parse_filter
from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from perfstore.archive import Origin
from perfstore.incidents.service import Incidents
from perfstore.index import Selection
from perfstore.questions.findings import explain
from perfstore.questions.view import View
from perfstore.rollups.answer import TOO_LARGE
from perfstore.simulator import simulate
from perfstore.store import Store
from tests.support.commands import wait_for

NOW = Selection()


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """The tests share one store, and each has hosts of its own."""
    with Store(tmp_path_factory.mktemp("findings") / "data") as store:
        store.catch_up()
        yield Incidents(store)


def ago(hours):
    return datetime.now(UTC) - timedelta(hours=hours)


def send(store, host, lines):
    origin = Origin(host, (host,), "", "", uuid.uuid4().hex)
    assert store.accept(origin, io.BytesIO(lines), None).rejected == 0


def log(store, host, first, last, value=0.1, metric="scan", unit="s", minutes=5, system="arex"):
    """A record every few minutes, from `first` hours ago until `last` hours ago."""
    chance = random.Random(first)
    times = (ago(first - n * minutes / 60) for n in range(round((first - last) * 60 / minutes)))
    names = host, None, system, None, None, metric, {}
    records = (Record(time, *names, value * chance.lognormvariate(0, 0.1), unit) for time in times)
    send(store, host, b"".join(map(format_record, records)))


def verdict(findings, host, selection=NOW):
    (only,) = findings.report(selection, host).verdicts
    return only


def check_a_simulated_fault(data, scenario, opensearch=None):
    end = datetime(2026, 3, 5, 12, tzinfo=UTC)
    host = simulate(scenario, 1, end=end, days=1.5, size=3, hours_ago=5)
    with Store(data, opensearch, clock=lambda: end) as store, Incidents(store) as findings:
        store.catch_up()
        send(store, host.host, host.lines())
        rows = [each.as_row() for each in verdict(findings, host.host).findings]
    assert marks(host.truth, rows) == {"found": True, "cause": True, "onset": True}


@pytest.mark.parametrize("scenario", ["upgrade", "memory", "one-delivery-host", "failing"])
def test_a_simulated_fault_is_found_through_the_roll_ups(tmp_path, scenario):
    check_a_simulated_fault(tmp_path / "data", scenario)


def test_an_answer_has_every_upload_and_is_the_same_for_any_period_that_holds_it(findings):
    log(findings.store, "fresh.example", 48, 0.75)
    assert verdict(findings, "Fresh.Example").state == "well"
    log(findings.store, "fresh.example", 0.75, 0, value=1)
    (found,) = verdict(findings, "fresh.example").findings
    assert found.ratio == pytest.approx(10, rel=0.15)
    assert verdict(findings, "fresh.example", Selection(until=ago(1))).state == "well"
    (then,) = verdict(findings, "fresh.example", Selection(until=ago(0.25))).findings
    assert then == found


def test_a_filter_on_the_value_neither_stops_nor_hides_a_slowed_timing(findings):
    log(findings.store, "filtered.example", 48, 3)
    log(findings.store, "filtered.example", 3, 0, value=2)
    for where in ("value < 1s", "value > 1s and metric = scan"):
        found = verdict(findings, "filtered.example", Selection(parse_filter(where))).findings
        assert [each.kind for each in found] == ["slower"]


def test_a_new_host_has_a_finding_within_minutes_but_not_for_a_hiccup(findings):
    log(findings.store, "new.example", 0.8, 0.1, value=0.077, minutes=0.25)
    log(findings.store, "new.example", 0.8, 0, metric="hiccup", minutes=0.25)
    log(findings.store, "new.example", 0.4, 0.32, metric="hiccup", value=9, minutes=0.05)
    log(findings.store, "new.example", 0.1, 0, value=5.1, minutes=0.25)
    (found,) = verdict(findings, "new.example").findings
    assert abs(found.onset - ago(0.1)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("logged", "selection", "reason"),
    [
        ({"first": 3}, NOW, "too little history"),
        ({"first": 48, "minutes": 360, "last": -5.9}, NOW, "too few records"),
        ({"system": "sysinfo", "metric": "probetiming"}, NOW, "only the sampler's probes"),
        ({"unit": "count"}, NOW, "no timings in the period"),
        ({}, Selection(parse_filter("metric = other")), "no timing in the period matches"),
        ({}, Selection(until=ago(100)), "no records in the period"),
        ({}, Selection(since=ago(-100), until=ago(-200)), "has not begun"),
        (
            {"first": 24 * 40, "minutes": 30},
            Selection(parse_filter("unit = s"), ago(24 * 35)),
            "last 31 days",
        ),
    ],
)
def test_too_little_data_is_never_an_all_clear(findings, logged, selection, reason):
    host = f"{uuid.uuid4().hex}.example"
    log(findings.store, host, **{"first": 48, "last": 0, **logged})
    found = verdict(findings, host, selection)
    assert found.state == "unknown" and reason in found.reason


def explained(findings, host, metric=None):
    return explain(View(findings.store, None, findings), Selection(), host=host, metric=metric)


def test_explain_gives_no_all_clear_for_a_metric_that_was_not_judged(findings):
    log(findings.store, "typo.example", 48, 0)
    assert explained(findings, "typo.example", "scan").rows.reasons == {}
    assert "no timing sacn" in explained(findings, "typo.example", "sacn").rows.doubts()[0]


@pytest.mark.parametrize("hours", [3, 24 * 60])
def test_a_silent_host_is_found_however_long_it_has_been_and_a_filter_leaves_it_out(
    findings, hours
):
    host = f"silent{hours}.example"
    log(findings.store, host, hours + 24, hours)
    (found,) = verdict(findings, host).findings
    assert found.kind == "silent" and abs(found.onset - ago(hours)) < timedelta(minutes=10)
    answer = explained(findings, host)
    assert answer.rows.unjudged == len(answer.notes) == 1
    assert not findings.report(Selection(parse_filter(f"host != {host}"), hosts=[host])).verdicts


def test_a_host_outside_the_selection_is_as_one_that_does_not_exist(findings):
    log(findings.store, "secret.example", 48, 0)
    own = Selection(hosts=["mine.example"])
    reasons = {verdict(findings, host, own).reason for host in ("secret.example", "no.example")}
    assert reasons == {"the store has no records of such a host"}
    assert not findings.report(own).verdicts


def test_a_host_with_too_many_points_is_read_by_the_hour(findings, monkeypatch):
    log(findings.store, "wide.example", 96, 8)
    log(findings.store, "wide.example", 8, 0, value=1)

    def curves(selection, by, step):
        if by and step < timedelta(hours=1):
            raise UsageError(TOO_LARGE)
        return Store.curves(findings.store, selection, by, step)

    monkeypatch.setattr(findings.store, "curves", curves)
    (found,) = verdict(findings, "wide.example").findings
    assert found.onset.minute == 0 and abs(found.onset - ago(8)) <= timedelta(hours=1)


def test_it_judges_by_itself_and_reads_nothing_while_nothing_arrives(tmp_path):
    reads, rounds = [], []

    class Counting(Store):
        def curves(self, *question):
            reads.append(question)
            return super().curves(*question)

        def revisions(self):
            rounds.append(None)
            return super().revisions()

    def after_some_rounds():
        count = len(rounds)
        wait_for(lambda: len(rounds) > count + 3)
        return len(reads)

    with Counting(tmp_path / "data") as store:
        store.catch_up()
        findings = Incidents(store, round_seconds=0.01)
        findings.start()
        try:
            log(store, "ce.example", 48, 2)
            log(store, "ce.example", 2, 0, value=1)
            wait_for(lambda: findings.record.tracks("ce.example", 0))
            settled = after_some_rounds()
            assert settled and after_some_rounds() == settled
            assert [each.metric for each in findings.report(NOW).findings] == ["scan"]
            assert len(reads) == settled
        finally:
            findings.close()
