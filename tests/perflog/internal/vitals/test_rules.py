"""The rules, on samples that are five minutes apart. Times are hours from the first sample."""

import math
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from perflog.internal.diagnoses.table import find_case
from perflog.internal.vitals.rules import signs
from perflog.internal.vitals.samples import DAY, GIB, HOUR, METRICS, Samples, Trace
from perflog.internal.vitals.watch import Sign, Trouble, spells

TIB = 1024 * GIB


class Host:
    def __init__(self, hours):
        self.times = [step * 300.0 for step in range(round(hours * 12) + 1)]
        self.traces = []

    def add(self, metric, value, **params):
        """`value` is a number, or a function of the hour."""
        values = [value(time / HOUR) if callable(value) else value for time in self.times]
        self.traces.append(Trace(metric, params, self.times, values))
        return self

    def disk(self, size, used, role="session", path="/grid", inodes=False):
        names = ("inodesfree", "inodesused") if inodes else ("diskfree", "diskused")
        self.add(names[0], lambda h: size * (1 - min(used(h), 1)), role=role, path=path)
        return self.add(names[1], lambda h: size * min(used(h), 1), role=role, path=path)

    def change(self, kind, *hours):
        times = [hour * HOUR for hour in hours]
        self.traces.append(Trace("hostchange", {"kind": kind}, times, [1] * len(times)))
        return self

    def spells(self):
        found = [(sign, spell) for sign in signs(Samples(self.traces)) for spell in spells(sign, 0)]
        for sign, spell in found:
            assert sign.metric in METRICS and summary(sign, spell)
        return found

    def now(self):
        """The diagnosis and severity of what lasts."""
        lasting = (each for each in self.spells() if each[1].ended is None)
        return [(case(sign, spell).diagnosis, spell.trouble.severity) for sign, spell in lasting]

    def alerts(self):
        """The hours at which any rule gives a warning or worse."""
        return sorted(
            time / HOUR
            for sign in signs(Samples(self.traces))
            for index, time in enumerate(sign.times)
            if (trouble := sign.assess(index, 1)) and trouble.severity != "notice"
        )


def case(sign, spell):
    return find_case({**spell.trouble.figures, "kind": sign.kind, "metric": sign.metric})


def summary(sign, spell):
    return case(sign, spell).summary_for({**spell.trouble.figures, **sign.params, "since": "…"})


def heartbeat(period, stop=math.inf, resume=math.inf):
    def age(hour):
        last = stop if stop <= hour < resume else hour
        return (hour - last) * HOUR + (last * HOUR + 7) % period

    return age


@pytest.mark.parametrize("period", [20, 180, 900])
@pytest.mark.parametrize("is_recorded", [True, False], ids=["0.3.0", "0.2.0"])
def test_a_heartbeat_is_held_against_the_wakeupperiod(period, is_recorded):
    host = Host(8).add("arexheartbeat", heartbeat(period, stop=5, resume=7))
    if is_recorded:
        host.add("wakeupperiod", period)
    ((_, spell),) = [each for each in host.spells() if each[1].onset > HOUR or is_recorded]
    assert 5 * HOUR - period <= spell.onset <= 5 * HOUR
    assert (spell.trouble.severity, spell.ended) == ("critical", 7 * HOUR)


def test_one_sample_is_enough():
    host = Host(0).add("arexheartbeat", 3 * HOUR).add("wsanswered", 0).add("memavailable", 5e7)
    host.disk(TIB, lambda h: 1).add("fslatency", 10, role="cache", path="/cache")
    host.add("certlifetime", -5, path="/cert").add("clockoffset", -400)
    names = ("arex-down", "service-down", "memory", "disk-full", "filesystem-slow", "certificate")
    assert sorted(host.now()) == sorted((name, "critical") for name in (*names, "clock"))


@pytest.mark.parametrize(("minutes", "expected"), [(4, 0), (9, 1)])
def test_a_missing_process_is_told_before_the_heartbeat_is_overdue(minutes, expected):
    end = 1 + minutes / 60
    host = Host(2).add("arexheartbeat", heartbeat(180, 1, end)).add("wsanswered", 1)
    host.add("arexprocess", lambda h: not 1 <= h < end, state="running")
    assert len(host.spells()) == expected


def test_an_arex_that_cannot_be_seen_but_beats_is_not_down():
    host = Host(2).add("arexheartbeat", heartbeat(180))
    assert host.add("arexprocess", lambda h: h < 1, state="running").spells() == []


def test_restarts_are_a_fault_unless_someone_is_editing_arc_conf():
    def restarted(hours):
        return Host(hours).add("arexprocess", 1, state="running").change("restart", 1, 1.2, 1.4)

    assert restarted(1.5).now() == [("arex-down", "warning")]
    assert restarted(3).now() == []
    assert restarted(1.5).change("config", 0.98, 1.19, 1.39).spells() == []


def test_one_unanswered_request_is_nothing_and_a_service_that_comes_and_goes_is_told_twice():
    assert Host(3).add("wsanswered", lambda h: h != 1).spells() == []
    flapping = Host(12).add("wsanswered", lambda h: h < 1 or h % 0.5 > 0.2)
    assert len(flapping.spells()) == 2 and flapping.now() == [("service-down", "critical")]


@pytest.mark.parametrize(
    ("size", "used", "expected"),
    [
        (500 * TIB, 0.95, None),
        (TIB, 0.95, None),
        (500 * TIB, 0.985, "notice"),
        (20 * GIB, 0.96, "warning"),
        (TIB, 0.985, "warning"),
        (150e6, 149 / 150, "critical"),
        (500 * TIB, 0.9995, "critical"),
    ],
)
def test_a_disk_that_does_not_grow_goes_by_its_share_and_its_size(size, used, expected):
    found = Host(3).disk(size, lambda h: used).now()
    assert found == ([("disk-full", expected)] if expected else [])


def test_inodes_run_out_too():
    host = (
        Host(3).disk(TIB, lambda h: 0.3).disk(1e6, lambda h: 0.9 + h / 40, "session", inodes=True)
    )
    ((sign, spell),) = host.spells()
    assert "will run out of inodes in about 60 min" in summary(sign, spell)


@pytest.mark.parametrize("hours_to_full", [0.3, 1, 4, 12, 22])
@pytest.mark.parametrize("calm_hours", [0, 30])
@pytest.mark.parametrize("role", ["session", "control"])
def test_a_filling_disk_is_told_well_before_it_is_full(hours_to_full, calm_hours, role):
    def filling(hours):
        def used(hour):
            return 0.5 + 0.5 * max(hour - calm_hours, 0) / hours_to_full

        return Host(calm_hours + hours).disk(TIB, used, role)

    told_after = max(hours_to_full / 40, 1 / 6 if calm_hours else 1 / 2) + 1 / 12
    ((_, spell),) = filling(min(told_after, 0.85 * hours_to_full)).spells()
    assert spell.trouble.figures["how"] == "filling"
    share = 0.75 if (calm_hours, role) == (0, "session") else 0.15
    latest = min(share * hours_to_full + 1 / 6, 1.01 if calm_hours else math.inf)
    assert filling(hours_to_full).alerts()[0] <= calm_hours + latest
    ((_, spell),) = filling(hours_to_full + 0.5).spells()
    assert (spell.trouble.severity, spell.trouble.figures["how"]) == ("critical", "full")


@pytest.mark.parametrize("period", [1, 3, 8, 24])
@pytest.mark.parametrize(
    "shape",
    [lambda x: x % 1, lambda x: abs(2 * (x % 1) - 1), lambda x: (1 + math.sin(math.tau * x)) / 2],
    ids=["saw", "triangle", "sine"],
)
def test_a_session_directory_that_jobs_fill_and_empty_wakes_no_one(period, shape):
    noise = random.Random(period)
    host = Host(72).disk(TIB, lambda h: 0.2 + 0.55 * shape(h / period) + noise.gauss(0, 0.003))
    assert host.alerts() == []


def test_a_slow_fall_that_comes_every_night_wakes_no_one():
    host = Host(5 * 24).disk(TIB, lambda h: 0.5 + 0.03 * (h % 24) * (h % 24 < 1.6), "control")
    assert host.alerts() == []


def test_one_large_file_is_no_trend():
    assert Host(40).disk(TIB, lambda h: 0.3 + 0.4 * (h > 30)).spells() == []


def test_a_lowest_point_that_sinks_from_day_to_day_is_told_a_day_ahead():
    host = Host(6 * 24).disk(TIB, lambda h: 0.1 + 0.4 * (h / 4 % 1) + 0.5 * h / (6 * 24))
    assert 4.7 * 24 < host.alerts()[0] < 5.3 * 24


@pytest.mark.parametrize("limit", [None, 0.8, 0.98])
def test_a_cache_at_its_high_water_mark_is_normal_until_the_cleaner_fails(limit):
    def used(hour):
        mark = limit or 0.95
        return mark - 0.2 + 0.2 * (hour / 20 % 1 if hour < 40 else (hour - 40) / 20)

    def host(hours):
        made = Host(hours).disk(TIB, used, "cache")
        return made.add("cachelimit", limit, role="cache", path="/grid") if limit else made

    assert host(60).spells() == []
    assert host(90).now() == [("disk-full", "critical")]


def test_a_cache_that_nothing_cleans_is_a_disk_like_any_other():
    host = Host(10).disk(TIB, lambda h: 0.7 + h / 50, "cache")
    assert host.add("cachelimit", 1, role="cache", path="/grid").now() == [("disk-full", "warning")]


def test_the_roles_of_one_file_system_are_one_finding_and_its_twin_is_another():
    host = Host(3)
    for role, path in (("control", "/a/jobs"), ("session", "/a/grid"), ("cache", "/a/grid")):
        host.disk(TIB, lambda h: 0.3 + h, role, path)
        host.add("fslatency", lambda h: 10 * (h > 2), role=role, path=path)
    host.disk(TIB, lambda h: 0.6 + h, "session", "/b")
    assert sorted((sign.kind, sign.params["path"]) for sign, _ in host.spells()) == [
        ("full", "/a/grid"),
        ("full", "/b"),
        ("hung", "/a/grid"),
    ]


def test_a_disk_that_hovers_at_a_limit_keeps_its_spell_and_its_severity():
    def hovering(hours):
        return Host(hours).disk(TIB, lambda h: 0.99 + 0.002 * math.cos(7 * h))

    assert {tuple(hovering(hours / 4).now()) for hours in range(12)} == {
        (("disk-full", "critical"),)
    }
    assert len(hovering(3).spells()) == 1


@pytest.mark.parametrize(
    ("seconds", "minutes", "expected"),
    [(10, 5, None), (10, 10, "critical"), (3, 10, None), (3, 20, "warning"), (0.2, 60, None)],
)
def test_a_slow_mount_must_stay_slow(seconds, minutes, expected):
    host = Host(2).add("fslatency", lambda h: seconds * (h > 2.01 - minutes / 60), path="/grid")
    assert host.now() == ([("filesystem-slow", expected)] if expected else [])


@pytest.mark.parametrize(("left", "expected"), [(4, None), (1.2, "warning"), (0.3, "critical")])
def test_little_memory(left, expected):
    host = Host(1).add("memtotal", 32 * GIB).add("memavailable", left * GIB)
    assert host.now() == ([("memory", expected)] if expected else [])


@pytest.mark.parametrize("hours", [2, 10, 72, 240])
def test_a_leak_is_told_while_a_fifth_of_the_memory_is_left(hours):
    host = Host(0.8 * hours).add("memavailable", lambda h: 16 * GIB * (1 - h / hours))
    host.add("arcmemory", lambda h: GIB + 16 * GIB * h / hours, process="arched")
    ((diagnosis, severity),) = host.now()
    assert diagnosis == "memory" and severity != "notice"


@pytest.mark.parametrize(
    "size",
    [lambda h: 1 + 4 * (h > 30), lambda h: 2 + math.sin(h * math.tau / 24)],
    ids=["step", "days"],
)
def test_a_process_that_follows_its_work_has_no_leak(size):
    host = Host(60).add("memavailable", 8 * GIB)
    assert host.add("arcmemory", lambda h: GIB * size(h), process="arched").spells() == []


@pytest.mark.parametrize(
    ("days", "expected"), [(29, None), (20, "notice"), (5, "warning"), (1, "critical")]
)
def test_a_certificate_near_its_end(days, expected):
    host = Host(0).add("certlifetime", days * DAY, path="/cert")
    assert host.now() == ([("certificate", expected)] if expected else [])


@pytest.mark.parametrize(
    ("expiring", "expired", "expected"),
    [(2, 0, None), (0, 2, "notice"), (40, 0, "warning"), (0, 40, "critical")],
)
def test_one_ca_that_cannot_be_reached_is_not_this_hosts_fault(expiring, expired, expected):
    host = Host(0).add("crls", 60, state="valid").add("crls", expiring, state="expiring")
    host.add("crls", expired, state="expired")
    assert host.now() == ([("certificate", expected)] if expected else [])


_LEVELS = (None, None, None, "warning", "critical")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_LEVELS), min_size=1, max_size=50), st.integers(1, 7))
@example([None, "critical", "warning", None], 1)
@example([{"w": "warning"}.get(x) for x in "..ww..................ww........w......w.w..."], 7)
def test_readings_that_come_in_batches_give_the_spells_of_all_at_once(levels, batch):
    def sign(length):
        def assess(index, ease):
            return levels[index] and Trouble(levels[index], {}, is_sure=False)

        return Sign("down", "", {}, range(1, length + 1), assess)

    kept, lasting = {}, None
    for start in range(0, len(levels), batch):
        found = list(spells(sign(min(start + batch, len(levels))), start + 1, lasting))
        kept.update((spell.onset, spell) for spell in found)
        lasting = next((spell for spell in found if spell.ended is None), None)
    assert list(kept.values()) == list(spells(sign(len(levels)), 0))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 1, -1, 0.5, 1e-30, 1e9, 1e30, -1e30]), min_size=40, max_size=40)
)
def test_no_values_make_a_rule_fail(values):
    host, chance = Host(2), random.Random(str(values))
    for metric in METRICS:
        for state in ("running", "expired") if metric in ("arexprocess", "crls") else ("",):
            host.add(metric, lambda h: chance.choice(values), path="/p", process="p", state=state)
    assert all(spell.onset <= (spell.ended or math.inf) for _, spell in host.spells())
