"""Vital signs, from uploads to incidents."""

from datetime import timedelta

import pytest

from tests.perfstore.incidents.timeline import STEADY, at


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
