"""Vital signs, from uploads to incidents."""

from datetime import timedelta
from math import inf

import pytest

from perflog.internal.errors import UsageError
from perfstore.incidents import casework
from tests.perfstore.incidents.timeline import STEADY, at, spells


def sampled(metric, value, unit, params="-", *, on_hosts_clock=True):
    """A record every five minutes, but not while `value` of the hour is `None`."""

    def line(step, host, skew):
        if (number := value(step / 12)) is None:
            return ""
        time = at(step / 12 + skew * on_hosts_clock) + timedelta(seconds=40)
        return f"{time:%FT%T.%f}Z, {host}, -, sysinfo, -, -, {metric}, {params}, {number} {unit}\n"

    return line


def lasting(site):
    return [(each.diagnosis, each.severity) for each in site.verdict().findings if each.lasting]


def test_a_disk_is_one_incident_from_its_forecast_until_it_is_cleared(site):
    def free(hour):
        return 5e11 if hour >= 9 else min(5e11, max(1e6, 2.5e11 * (8 - hour)))

    place = "role=control;path=/grid"
    disk = [
        STEADY,
        sampled("diskfree", free, "B", place),
        sampled("diskused", lambda hour: 1e12 - free(hour), "B", place),
    ]
    site.send(disk, 0, 6)
    assert site.live(disk, 6, 10, every=0.5) == [*["warning"] * 2, *["critical"] * 4, "ok", "ok"]
    (finding,) = site.verdict().findings
    assert finding.diagnosis == "disk-full" and at(6) < finding.onset < at(6.5)


def test_a_new_host_of_release_0_2_0_is_judged_by_its_first_samples(site):
    site.send([sampled("arexheartbeat", lambda hour: 7200 + 3600 * hour, "s")], 0, 0.25)
    assert lasting(site) == [("arex-down", "critical")]


@pytest.mark.parametrize("skew", [-3, 0.25, 3])
def test_a_wrong_clock_is_told_until_it_is_set_right_and_not_again(site, skew):
    def offset(hour):
        return 3600 * skew if 6 <= hour < 7 else 0 if hour == 7 else None

    records = [STEADY, sampled("clockoffset", offset, "s", on_hosts_clock=False)]
    site.send(records, 0, 6)
    site.state()
    site.live(records, 6, 7, every=0.5, skew=skew)
    assert lasting(site) == [("clock", "critical")]
    assert set(site.live(records, 7, 12, every=1)) == {"ok"}


RUNNING = sampled("arexprocess", lambda _: 1, "count", "state=running")


def disk(free, path="/grid"):
    place = f"role=session;path={path}"
    return [
        sampled("diskfree", free, "B", place),
        sampled("diskused", lambda hour: free(hour) and 1e12 - free(hour), "B", place),
    ]


@pytest.mark.parametrize(
    ("is_edited", "hangs", "ends"),
    [(True, False, True), (False, False, False), (True, True, False)],
)
def test_a_full_disk_that_is_no_longer_sampled_ends_only_if_arc_conf_dropped_it(
    site, is_edited, hangs, ends
):
    records = [
        *(RUNNING, *disk(spells((0, 5, 1e6), otherwise=None))),
        sampled("fslatency", lambda hour: 0.01 if hour < 5 or hangs else None, "s", "path=/grid"),
        sampled(
            "hostchange", lambda h: 1 if h == 5 and is_edited else None, "count", "kind=config"
        ),
    ]
    site.live(records, 0, 5, every=5)
    site.live(records, 5, 8, every=1)
    assert site.told() == [("opened", "critical"), *[("ended", "removed")] * ends]


def test_a_retired_host_that_comes_back_with_its_old_trouble_alerts_again(site):
    full = [STEADY, *disk(lambda _: 1e6)]
    site.live(full, 0, 5, every=5)
    site.hour = 9
    (silence,) = (each for each in site.verdict().findings if each.kind == "silent")
    site.reader.accept(silence.incident, None)
    assert not lasting(site)
    site.live(full, 10, 11, every=0.5)
    assert lasting(site) == [("disk-full", "critical")]


def test_an_accepted_shortage_alerts_even_if_it_gets_worse_at_once(site):
    records = [STEADY, *disk(spells((5, inf, 1e6), otherwise=1.9e10))]
    assert site.live(records, 0, 5, every=5) == ["warning"]
    site.reader.accept(site.verdict().alerting.incident, None)
    assert site.live(records, 5, 5.25, every=1 / 12) == ["critical"] * 3


def crls(expired):
    return [
        sampled("crls", expired, "count", "state=expired"),
        sampled("crls", lambda hour: 100 - expired(hour), "count", "state=valid"),
    ]


@pytest.mark.parametrize(
    "outage",
    [
        lambda level: [sampled("arexheartbeat", level(9000), "s")],
        lambda level: [sampled("arexprocess", level(0), "count", "state=running")],
        lambda level: [sampled("wsanswered", level(0), "count")],
        lambda level: disk(level(1e6)),
    ],
)
def test_an_outage_can_be_accepted_only_for_as_long_as_it_is_not_sampled(site, outage):
    records = [STEADY, *outage(lambda value: spells((5, 7, None), otherwise=value))]
    assert site.live(records, 0, 5, every=5) == ["critical"]
    id = site.verdict().alerting.incident
    with pytest.raises(UsageError, match=r"cannot be accepted .* you can mute it"):
        site.reader.accept(id, None)
    site.send(records, 5, 6.5)
    site.reader.accept(id, None)
    assert [each == "critical" for each in site.live(records, 6.5, 7.5, every=0.5)] == [False, True]


def test_what_has_yet_to_run_out_is_the_cause_of_nothing(site):
    records = [
        *disk(lambda _: 1.9e10),
        sampled("arexheartbeat", spells((1, inf, 1000), otherwise=5), "s"),
        sampled("certlifetime", lambda _: 9e5, "s", "path=/host.pem"),
        sampled("crls", lambda _: 90, "count", "state=expired"),
    ]
    site.send(records, 0, 2)
    assert [len(each.findings) for each in site.verdict().incidents] == [1] * 4


def test_a_failing_detector_hides_no_vital_sign(site, monkeypatch):
    records = [STEADY, *disk(spells((5, inf, 1e6), otherwise=5e11))]
    site.live(records, 0, 5, every=5)
    for name in ("detect", "without_trouble"):
        monkeypatch.setattr(casework, name, lambda *_: 1 / 0)
    assert site.live(records, 5, 5.25) == ["critical"]


@pytest.mark.parametrize("ending", ["accept", "recovery"])
def test_the_end_of_an_incident_is_no_all_clear_for_a_young_host(site, ending):
    records = [
        STEADY,
        *disk(spells((0, 1 if ending == "recovery" else inf, 1.9e10), otherwise=5e11)),
    ]
    assert site.live(records, 0, 1, every=1) == ["warning"]
    if ending == "accept":
        site.reader.accept(site.verdict().alerting.incident, None)
    site.send(records, 1, 2)
    assert "too little history" in site.state()
    site.send(records, 2, 8)
    assert site.state() == "ok"
