import io
import math
import uuid
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.releases.fleets import SETTINGS, score
from perflog.internal.query.filter import parse_filter
from perflog.internal.records.line import format_record
from perfstore.archive import Origin
from perfstore.index import Selection
from perfstore.ingest import Retention
from perfstore.query.releases.effects import HostUpgrade, effects
from perfstore.query.releases.shifts import Shift
from perfstore.questions.releases import releases
from perfstore.questions.view import View
from perfstore.store import Store
from tests.support.upgrades import HOURS, NEW, OLD, START, at, history

HOST = "ce.example"
AT_60 = {0: OLD, 60: NEW}


@pytest.fixture
def store(tmp_path):
    now = [at(HOURS)]
    with Store(tmp_path / "data", clock=lambda: now[0]) as store:
        store.now = now
        store.catch_up()
        yield store


def upload(store, records, host=HOST):
    body = io.BytesIO(b"".join(map(format_record, records)))
    assert store.accept(Origin(host, (host,), "", "", uuid.uuid4().hex), body, None).rejected == 0


def ask(store, where=None, since=None, until=HOURS, names=None):
    where, since = where and parse_filter(where), since and at(since)
    return releases(View(store, names), Selection(where, since, at(until)))


def ratios(store, **question):
    return {row["metric"]: row["ratio"] for row in ask(store, **question).rows}


def near(**expected):
    return pytest.approx(expected, rel=0.06)


def slowed(hour, version):
    yield "arex", "m", {}, {OLD: 1, NEW: 2}.get(version, 6), "s"


def test_on_simulated_fleets_it_finds_a_fifth_and_seldom_cries_wolf():
    tally = sum((score(1000 + seed) for seed in range(2 * len(SETTINGS))), Counter())
    # A fleet's misses come together, so these few get more room than the benchmark's 10 %.
    assert tally["missed"] <= 0.15 * tally["changed"] and tally["changed"] >= 100
    assert tally["reported"] <= 0.05 * tally["unchanged"]


@given(st.integers(2, 30), st.integers(0, 29), st.floats(0, 9))
def test_one_hosts_incident_never_decides_the_ratio(hosts, unlucky, size):
    changes = [0.2 + number / 1000 + size * (number == unlucky % hosts) for number in range(hosts)]
    (effect,) = effects(
        (HostUpgrade(str(number), OLD, NEW, START), {("arex", "m"): Shift(1, 1, change, 0)})
        for number, change in enumerate(changes)
    )
    assert 0.2 <= round(math.log(effect.ratio), 6) <= 0.23
    assert effect.low is effect.high is None if hosts < 5 else 1.1 < effect.low < effect.high < 1.35


def test_another_mix_of_commands_or_files_or_failures_is_no_change(store):
    def timings(hour, version):
        is_new = version == NEW
        for command, seconds, calls in (
            ("squeue", 0.1, 5 - 4 * is_new),
            ("sacct", 2, 1 + 4 * is_new),
        ):
            yield from calls * [("backends", "lrmscalltiming", {"command": command}, seconds, "s")]
        yield "backends", "lrmscalltiming", {"command": "sacct", "exit": "1"}, 1 + 60 * is_new, "s"
        for host, size in (("larger", 1e9 if is_new else 1e8), ("smaller", 1e6 if is_new else 1e7)):
            params = {"dtr": f"{host}{hour}", "deliveryhost": host}
            yield "data", "dtrsize", params, size, "B"
            yield "data", "transfertime", params, 0.3 + size / 1e7, "s"

    upload(store, history(HOST, AT_60, timings))
    assert ratios(store) == near(lrmscalltiming=1, transfertime=1)
    for host in ("larger", "smaller"):
        assert ratios(store, where=f"deliveryhost = {host}") == near(transfertime=1)


@pytest.mark.parametrize(("sign", "params"), [("arcjobs", {"state": "INLRMS"}), ("loadavg", {})])
def test_more_work_is_no_slowdown_and_hides_none(store, sign, params):
    def timings(hour, version):
        work = (1 + (version == NEW)) * math.exp(0.5 * math.sin(hour * 0.9))
        yield "sysinfo", sign, params, 100 * work, "count"
        yield "arex", "same", {}, work**0.7, "s"
        yield "arex", "slower", {}, work**0.7 * (1.5 if version == NEW else 1), "s"

    upload(store, history(HOST, AT_60, timings))
    assert ratios(store) == near(slower=1.5, same=1)


def test_a_few_hours_after_are_held_against_the_same_hours_before(store):
    upload(store, history(HOST, {0: OLD, 49: NEW}, slowed, hours=58))
    assert ratios(store) == near(m=2)


def test_a_weekend_is_not_held_against_weekdays(store):
    def timings(hour, version):
        yield "arex", "m", {}, 1 if hour < 120 else 0.5, "s"

    upload(store, history(HOST, {0: OLD, 119: NEW}, timings, hours=168))
    answer = ask(store, until=168)
    assert answer.rows == [] and "too few records at like hours" in answer.notes[0]


def test_each_change_on_a_host_ends_at_the_next_and_a_downgrade_is_its_own(store):
    versions = {0: OLD, 24: NEW, 48: OLD, 72: NEW, 96: "ARC 7.1.0"}
    upload(store, history(HOST, versions, slowed))
    rows = ask(store).rows
    found = {(row["from"], row["to"], row["hosts"]): row["ratio"] for row in rows}
    expected = {(NEW, "ARC 7.1.0", 1): 3, (OLD, NEW, 1): 2, (NEW, OLD, 1): 0.5}
    assert found == pytest.approx(expected, rel=0.06) and rows[0]["to"] == "ARC 7.1.0"
    assert [row["to"] for row in ask(store, since=90).rows] == ["ARC 7.1.0"]
    assert [row["to"] for row in ask(store, 'version = "ARC 7.1.0"').rows] == ["ARC 7.1.0"]


def test_too_little_data_says_so_until_later_or_late_records_come(store):
    assert "changed its ARC version in the period" in ask(store).notes[0]
    records = list(history(HOST, AT_60, slowed))
    upload(store, (each for each in records if at(57) < each.time < at(90)))
    answer = ask(store)
    assert answer.rows == [] and f"for 1 host that went from {OLD} to {NEW}" in answer.notes[0]
    upload(store, (each for each in records if each.time < at(57)))
    assert ratios(store) == near(m=2) and not ask(store).notes
    assert ask(store, until=63).rows == ask(store, names=["other.example"]).rows == []


def test_a_host_whose_other_days_get_records_is_not_read_again(store, monkeypatch):
    upload(store, history(HOST, AT_60, slowed))
    first = ask(store, until=999).rows
    upload(store, [next(history(HOST, {0: NEW}, slowed))._replace(time=at(900))])
    monkeypatch.setattr(store, "curves", None)
    assert ask(store, until=999).rows == first != []


def test_it_is_the_same_once_the_records_have_expired_and_the_days_are_downsampled(store):
    upload(store, history(HOST, AT_60, slowed))
    before = ask(store).rows
    store.now[0] += timedelta(days=60)
    upload(store, [next(history(HOST, {0: NEW}, slowed))._replace(time=store.now[0])])
    retention = Retention(store.archive, store.writer, 7, None)
    retention.expire_records()
    retention.expire_rollups()
    period = Selection(None, START, at(HOURS))
    assert not list(store.records(period)) and not store.curves(period, (), timedelta(minutes=5))
    # Another filter is another question, so this answer is not the cached one.
    assert ask(store, "metric = m").rows == before != []
