"""What is told, to whom, and how often."""

import errno
import shutil
from contextlib import closing, suppress
from datetime import timedelta
from math import inf

import pytest

from perflog.internal.errors import PerflogError
from perfstore import maintenance
from perfstore.incidents import casework
from perfstore.notifying import ledger
from perfstore.notifying.message import Sender, compose
from perfstore.notifying.news import News
from tests.perfstore.findings.test_job_judges import cluster
from tests.perfstore.incidents.test_vitals import crls, sampled
from tests.perfstore.incidents.timeline import HOST, STEADY, spells, timing
from tests.perfstore.notifying.telling import URL, Telling
from tests.support.commands import ROOT
from tests.support.receivers import SECRET, webhook

MINUTE = 1 / 60
WORSENING = [STEADY, timing(spells((28, 31, 3), (31, 34, 30)))]


def arex_down(*spans):
    return [sampled("arexheartbeat", spells(*((*span, 9000) for span in spans), otherwise=5), "s")]


def standings(hook):
    return [title.partition(":")[0] for title in hook.titles]


@pytest.fixture
def site(tmp_path, hook):
    with closing(Telling(tmp_path / "data", hook.url())) as telling:
        telling.tell()
        yield telling


def test_an_incident_is_told_as_it_opens_gets_worse_and_ends(site, hook):
    site.go(WORSENING, 28, 30, 31, 33, 34, 36, 37)
    assert standings(hook) == ["WARNING", "NOW CRITICAL", "ENDED"]
    id, opened = site.events()[0].incident, hook[0]["message"]
    assert f"{HOST}: " in hook.titles[0] and "times slower" in hook.titles[0]
    assert site.incidents.story(id).incident.head.advice in opened
    assert f"See more: {URL}/incident?id={id}\n" in opened
    assert f"perfstore mute {id} --for 2h --url {URL}" in opened
    assert f"perfstore accept {id} --url {URL}\n" in opened
    assert "It has recovered." in hook[2]["message"] and id in hook[2]["message"]
    assert [each["type"] for each in hook] == ["warning", "failure", "success"]


def test_a_notice_and_its_end_are_not_told(site, hook):
    site.go([STEADY, timing(spells((28, 31, 0.005), otherwise=0.001))], 28, 30, 34)
    assert site.told() == [("opened", "notice"), ("ended", "recovered")] and not hook


def test_a_sampler_that_freezes_while_arc_goes_on_is_told(site, hook):
    sampler = timing(spells((28, inf, 0)), "probetiming", "probe=load;status=ok", "sysinfo")
    site.go([STEADY, sampler], 28, 30)
    assert len(hook) == 1 and "sampling" in hook.titles[0]


def test_what_was_over_before_it_was_noticed_is_not_told(site, hook):
    site.go(arex_down((1, 2)), 5)
    assert site.told() and not hook


def test_an_import_of_old_files_is_not_told(site, hook):
    site.hour = 100
    site.send(arex_down((1, inf)), 0, 3)
    for site.hour in (100, 100.3, 100.6):
        site.tell()
    assert {each.diagnosis for each in site.verdict().findings} == {"arex-down", "host-silent"}
    assert not hook


@pytest.mark.parametrize("end, told", [(2.5, []), (inf, ["CRITICAL"])])
def test_a_muted_incident_is_told_only_if_it_outlasts_the_mute(site, hook, end, told):
    records = arex_down((1, end))
    site.go(records, 1)
    site.reader.mute_host(HOST, timedelta(hours=3), None)
    site.go(records, 2, 3.9)
    assert site.told() and not hook
    site.go(records, 4.1, 5)
    assert standings(hook) == told


def test_a_mute_neither_repeats_a_message_nor_hides_a_worsening(site, hook):
    site.go(WORSENING, 28, 30)
    site.mute(0.25)
    site.go(WORSENING, 30.5)
    site.mute(24)
    site.go(WORSENING, 33)
    site.mute(24)
    site.go(WORSENING, 37)
    assert standings(hook) == ["WARNING", "NOW CRITICAL"] and site.told()[-1][0] == "ended"


def test_an_accept_is_not_called_a_recovery(site, hook):
    site.go([*arex_down(), *crls(lambda _: 12)], 2)
    site.reader.accept(site.verdict().findings[0].incident, None)
    site.tell()
    assert "accepted" in hook[1]["message"] and "recovered" not in hook[1]["message"]


@pytest.mark.parametrize("upset", ["restart", "reindex", "lost record", "other id"])
def test_nothing_is_told_again_and_the_end_still_is(site, hook, upset):
    records = arex_down((1, 4))
    site.go(records, 2)
    site.close()
    if upset == "reindex":
        maintenance.reindex(site.data, None)
    elif upset != "restart":
        shutil.rmtree(site.data / "incidents")
    if upset == "other id":
        path, (id,) = site.notifier.ledger.path, site.notifier.accounts()[0][1].entries
        path.write_text(path.read_text().replace(id, "otherone"))
    site.open()
    site.notifier.tell(site.incidents, None)  # The record has not been made again yet.
    site.go(records, 3, 3.5)
    assert standings(hook) == ["CRITICAL"]
    site.go(records, 6)
    assert standings(hook) == ["CRITICAL", "ENDED"] and "recovered" in hook[1]["message"]


@pytest.mark.parametrize("replaces", [False, True])
def test_a_new_receiver_is_told_what_lasts_once(site, hook, replaces):
    records = arex_down((1, inf))
    site.go(records, 2, 5)
    with webhook() as added:
        site.restart(*([] if replaces else [hook.url()]), added.url())
        site.go(records, 5.5, 6)
    assert standings(added) == standings(hook) == ["CRITICAL"]


def test_the_first_replay_of_a_store_tells_only_what_lasts(tmp_path, hook):
    records = arex_down((1, 2), (8, 41))
    with closing(Telling(tmp_path / "data", hook.url())) as site:
        site.send(records, 0, 40)
        site.restart()
        site.go(records, 40.5, 43)
    assert standings(hook) == ["CRITICAL", "ENDED"]


@pytest.mark.parametrize(
    "between, told", [(1, ["EASED", "CRITICAL"]), (12, ["NOW CRITICAL"]), (50, [])]
)
def test_an_incident_that_has_eased_is_told_when_it_is_bad_again(site, hook, between, told):
    records = [*arex_down(), *crls(spells((2, 7, between), otherwise=50))]
    site.go(records, 2, 3, 6, 6.5, 8)
    assert standings(hook) == ["CRITICAL", *told]


def test_a_node_that_breaks_again_and_again_is_not_told_each_time(site, hook):
    jobs = cluster(lambda hour: "broken" if 1 <= hour < 7 and hour % 1.5 >= 1 else "well")
    site.go(jobs, *(1.5 + 0.75 * number for number in range(8)), 9)
    assert len(site.told()) == 4 and len({each.incident for each in site.events()}) == 1
    assert [each == "ENDED" for each in standings(hook)] == [False, True, False, True]


def test_a_receiver_that_was_down_gets_one_message_on_how_things_stand(site, hook, log):
    records = arex_down((1, 2), (9, inf))
    hook.status = 503
    site.go(records, 1.5, 4)
    site.restart()
    site.go(records, 10)
    assert site.notifier.failures() == {"line 1": 8.5 * 3600}
    assert "line 1 is delayed: it answered with status 503" in log()
    hook.status = 200
    site.tell()
    assert not hook  # It is not hammered.
    site.go(records, 10.25, 11)
    (message,) = (each["message"] for each in hook)
    assert message.index("CRITICAL: arex-down") < message.index("CAME AND WENT: arex-down")
    assert site.notifier.failures() == {"line 1": 0}
    assert SECRET not in log() + site.notifier.ledger.path.read_text()


def test_mending_a_url_delivers_what_waited(site, hook):
    hook.status = 401
    site.go(arex_down((1, inf)), 1.5, 4)
    hook.status = 200
    site.restart(hook.url(token="renewed"))
    site.tell()
    assert standings(hook) == ["CRITICAL"]


def test_a_receiver_that_hangs_holds_up_no_other(site, hook):
    records = arex_down((1, 2))
    with webhook() as other:
        site.restart(hook.url(), other.url())
        site.tell()
        hook.is_open.clear()
        for end in (1.5, 4):
            site.send(records, site.hour, end)
            site.tell(wait=False)
            site.notifier._deliveries[next(reversed(site.notifier._deliveries))].join()
        assert standings(other) == ["CRITICAL", "ENDED"] and not hook
        hook.is_open.set()
        site.notifier.wait()
        site.tell()
    assert standings(hook) == standings(other)


def test_a_message_on_a_whole_fleet_names_each_host_and_fits_in_a_chat(site):
    site.go(arex_down((1, inf)), 2)
    incident = site.verdict().incidents[0]
    hosts = [f"ce{number}.example.org" for number in range(100)]
    news = [News(host, ledger.Knowledge(host, 0, [], ""), "opened", incident) for host in hosts]
    title, body = compose(news, Sender(URL)).written()
    assert title == "CRITICAL: 100 incidents on 100 hosts: arex-down" and len(body) < 4000
    assert "perfstore mute INCIDENT" in body and "accept" not in body  # It would be refused.
    assert all(host in body for host in hosts) and body.count(incident.head.advice) == 1


def play_fleet(site, hook, troubled, hosts=5, last_upload=inf, minutes=range(0, 45, 3)):
    """Hosts upload in turn, each every 15 minutes. Returns the minute of each message."""
    names, times = [f"ce{number}.example.org" for number in range(hosts)], []
    ends = dict.fromkeys(names, 1.75)
    for name in names:
        site.send(arex_down(), 0, 1.75, name)
    site.tell()
    for step, minute in enumerate(minutes):
        site.hour, name = 2 + minute * MINUTE, names[step % hosts]
        if minute < last_upload or step % hosts >= troubled:
            records = arex_down((1.75, inf)) if step % hosts < troubled else arex_down()
            end = int(site.hour * 12) / 12
            site.send(records if last_upload == inf else arex_down(), ends[name], end, name)
            ends[name] = end
        site.tell()
        times += [minute] * (len(hook) - len(times))
    return times


def test_trouble_on_many_hosts_makes_one_message(site, hook):
    assert play_fleet(site, hook, troubled=4) == [12]
    assert hook.titles == ["CRITICAL: 4 incidents on 4 hosts: arex-down"]
    assert all(f"ce{number}.example.org: " in hook[0]["message"] for number in range(4))


def test_a_lone_critical_does_not_wait_for_the_other_hosts(site, hook):
    assert play_fleet(site, hook, troubled=1, minutes=range(0, 15, 3)) == [6]


def test_hosts_that_fall_silent_together_make_one_message(site, hook):
    play_fleet(site, hook, troubled=4, last_upload=15, minutes=range(0, 105, 3))
    assert hook.titles == ["CRITICAL: 4 incidents on 4 hosts: host-silent"]


@pytest.mark.parametrize("returns, told", [(True, []), (False, ["CRITICAL"])])
def test_hosts_get_time_to_upload_after_the_stores_own_outage(site, hook, returns, told):
    site.go(arex_down(), 2)
    site.hour = 9
    site.restart()
    site.tell()
    assert site.told() == [("opened", "critical")] and not hook
    if returns:
        site.send(arex_down(), 2, 9.25)
    site.hour = 9.4
    site.tell()
    assert standings(hook) == told


@pytest.mark.parametrize(
    ("broken", "where"),
    [
        ("perfstore.incidents.casework.detect", "2 hosts"),
        ("perfstore.incidents.record.Record.save", "2 hosts"),
        ("perfstore.incidents.record.Record.findings", "every host"),
    ],
)
def test_hosts_that_cannot_be_judged_make_one_message_and_so_does_the_end(
    site, hook, monkeypatch, broken, where
):
    def fail(*_, **__):
        raise PerflogError("it is broken")

    def upload(hour):
        for host in ("ce1", "ce2"):
            site.send(arex_down(), hour, hour + 0.25, host)
        with suppress(PerflogError):
            site.tell()
        site.notifier.wait()
        return len(hook)

    with monkeypatch.context() as patch:
        patch.setattr(broken, fail)
        told = [upload(number / 4) for number in range(6)]
    assert told == [0, 0, 0, 0, 1, 1] and hook.titles[0].startswith(f"WARNING: {where}: ")
    site.restart()
    upload(1.5)
    assert standings(hook) == ["WARNING", "ENDED"]


def test_a_host_that_is_muted_or_only_busy_is_not_said_to_be_unjudged(site, hook, monkeypatch):
    site.send(arex_down(), 0, 0.25, "muted")
    site.reader.mute_host("muted", timedelta(hours=3), None)
    detect = casework.detect
    monkeypatch.setattr(
        casework, "detect", lambda h, *rest: detect(h, *rest) if h.host == HOST else 1 / 0
    )
    for hour in (0.25, 0.5, 0.75, 1, 1.25, 1.5):
        site.send(arex_down(), hour, hour + 0.25, "muted")
        site.incidents.catch_up()
        site.send(arex_down(), hour, hour + 0.25)
        site.notifier.tell(site.incidents, Sender())
    site.notifier.wait()
    assert site.notifier.ledger.state.lapses.keys() == {"muted", HOST} and not hook


def test_a_full_disk_neither_stops_a_message_nor_repeats_it(site, hook, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ledger, "write_durably", full)
    site.go(arex_down((1, inf)), 2)
    site.restart()
    site.go(arex_down((1, inf)), 2.25)
    assert standings(hook) == ["CRITICAL"]


def test_a_ledger_of_format_1_still_opens_and_a_later_one_is_refused(tmp_path):
    (account,) = ledger.Ledger(ROOT / "tests/samples/notified-1").state.accounts.values()
    assert [(each.known, each.is_told) for each in account.entries.values()] == [("critical", True)]
    (tmp_path / "notified.json").write_text('{"format": 2}')
    with pytest.raises(PerflogError, match="upgrade arc-perflog"):
        ledger.Ledger(tmp_path)
