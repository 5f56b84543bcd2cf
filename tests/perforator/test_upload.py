"""A store, or something in front of it, that does not answer as it should."""

import os
import shutil
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perforator import backoff, publish, upload
from perforator.backoff import MAX_PAUSE, Backoff, retry_after
from perfstore.demo.authority import Authority
from tests.support.front import Exchange, answer
from tests.support.site import DAY, HOUR, Site, age, line


def assert_kept_until_mended(site, front, later=0):
    assert site.stored() == []
    front.script, front.otherwise = [], Exchange.pass_on
    site.published(later)
    site.assert_exactly_once()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(site, front, status):
    front.script = [answer(status, Location=f"{front.url}/v1/perflogs/moved")]
    site.write()
    outcome = site.publish()
    assert (outcome.exit_status, len(front.requests)) == (1, 1)
    assert f"redirects ({status})" in str(outcome.error)
    assert_kept_until_mended(site, front)


@pytest.mark.parametrize(
    ("status", "content"),
    [
        (200, b"<html>Welcome</html>"),
        (200, b"[" * 100_000),
        (200, b" " * 2**21),
        (200, []),
        (201, {"sha256": "0" * 64, "end": 3 * len(line(1)), "records": 3}),
        (204, b""),
        (409, {"end": 10**6}),
        (409, {"end": -1, "last": {"offset": "x"}}),
        (409, {"end": 0}),
    ],
    ids=range(9),
)
def test_only_a_matching_receipt_counts(site, front, status, content):
    front.otherwise = answer(status, content)
    site.write()
    outcome = site.publish()
    assert (outcome.exit_status, outcome.records, outcome.problems) == (1, 0, [])
    assert_kept_until_mended(site, front)


@pytest.mark.parametrize(
    ("status", "exit_status"),
    {400: 1, 401: 1, 403: 1, 404: 1, 408: 75, 429: 75, 500: 75, 502: 75, 503: 75, 507: 75}.items(),
)
def test_a_refusal_keeps_the_data_and_gives_the_reason(site, front, status, exit_status):
    front.otherwise = answer(status, {"error": "the reason"})
    site.write()
    outcome = site.publish()
    assert outcome.exit_status == exit_status
    assert f"answered {status}: the reason" in str(outcome.error)
    assert_kept_until_mended(site, front)


def test_a_wrong_path_in_the_address_has_a_remedy(site):
    site.configure(perflog_url=f"{site.store.url}/wrong")
    site.write()
    assert "404: not found; check perflog_url" in str(site.publish().error)
    assert "404: not found; check perflog_url" in site.perforator("check", status=1).stdout


def test_the_stores_words_cannot_drive_the_terminal(site, front):
    front.otherwise = answer(403, {"error": "no\n\x1b[2J|\ud800"})
    site.write()
    assert site.perforator(status=1).stderr.removesuffix("\n").isprintable()
    report = site.perforator("status", status=2).stdout
    assert "\x1b" not in report and "|" not in report


def test_a_store_that_is_down_for_weeks_gets_everything_afterwards(site, front):
    front.otherwise = answer(503)
    for day in range(0, 30, 5):
        site.write()
        assert site.publish(day * DAY).exit_status == 75
    assert_kept_until_mended(site, front, 30 * DAY)


def test_a_passing_failure_is_retried_in_the_same_run(site, front, monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_DELAY", 0.01)
    front.script = [answer(503), lambda exchange: None]
    site.write()
    site.published(patience=600)
    site.assert_exactly_once()


def test_the_delays_grow_and_differ_and_end(monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    for _ in range(20):
        waits = Backoff(600)
        assert [waits.wait() for _ in range(3)] == [True, True, False]
    assert max(delays[::2]) <= min(delays[1::2])
    assert len(set(delays)) == 40


def test_a_short_retry_after_is_waited_out(site, front):
    front.script = [answer(429, Retry_After=1)]
    site.write()
    site.published(patience=600)
    assert front.requests[1].arrived - front.requests[0].arrived >= 1
    site.assert_exactly_once()


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_holds_for_later_runs(site, front, as_date):
    when = formatdate(time.time() + HOUR, usegmt=True) if as_date else HOUR
    front.script = [answer(503, Retry_After=when)]
    site.write()
    assert site.publish(patience=60).exit_status == 75
    assert "asked not to be called" in str(site.publish(HOUR / 2).error)
    assert len(front.requests) == 1
    assert_kept_until_mended(site, front, HOUR + 1)


def test_a_retry_after_does_not_hold_for_another_store(site, front):
    front.script = [answer(429, Retry_After=HOUR)]
    site.write()
    site.publish()
    site.configure(perflog_url=site.store.url)
    site.published()
    site.assert_exactly_once()


@given(st.text() | st.integers().map(str) | st.sampled_from(["nan", "Fri, 1 Jan 99999 0:0 GMT"]))
def test_any_retry_after_gives_a_bounded_pause(header):
    assert 0 <= retry_after(header) <= MAX_PAUSE


@pytest.mark.parametrize("grows", [False, True])
def test_a_lost_reply_adds_nothing(site, front, grows):
    front.script = [Exchange.ask_store]
    site.write()
    assert site.publish().exit_status == 75
    site.assert_exactly_once()
    if grows:
        site.write(2, f"spool/{site.spooled()[0].name}")
    assert site.published().records == 2 * grows
    site.assert_exactly_once()


def limit_bodies(front, limit):
    front.otherwise = lambda ask: ask.reply(413) if ask.size > limit else ask.pass_on()


def test_after_413_segments_are_cut_smaller(site, front):
    limit_bodies(front, 1500)
    age(site.write(3000), 60)
    site.write(3, "data.perflog")
    assert site.published().segments > 2
    site.assert_exactly_once()


def test_a_line_that_is_too_large_alone_holds_up_no_later_file(site, front):
    limit_bodies(front, 1500)
    age(site.write(site.lines(2) + os.urandom(4000).hex().encode() + b"\n"), 60)
    site.write(50, "data.perflog")
    outcome = site.publish()
    assert "arex-" in str(outcome.error) and "413" in str(outcome.error)
    assert outcome.segments <= 3
    site.assert_exactly_once()


def test_a_server_that_hangs_up_on_large_bodies_gets_smaller_ones(site, front, monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_DELAY", 0.01)
    front.otherwise = lambda exchange: exchange.size < 200_000 and exchange.pass_on()
    for _ in range(100):
        site.write(
            site.lines(1).replace(b"numbered, -", b"numbered, k=" + os.urandom(4000).hex().encode())
        )
    site.published(patience=600)
    site.assert_exactly_once()


@pytest.mark.parametrize("status", [400, 500])
def test_one_file_that_the_store_chokes_on_holds_up_no_other(site, front, status):
    front.otherwise = lambda ask: ask.reply(status) if "/bad-" in ask.path else ask.pass_on()
    age(site.write(line(0), "bad.perflog"), 60)
    site.write()
    assert "bad-" in str(site.publish().error)
    site.assert_exactly_once()


def test_a_store_that_refuses_every_file_is_not_sent_them_all(site, front):
    front.otherwise = answer(500)
    for index in range(20):
        site.write(1, f"system{index}.perflog")
    assert site.publish().exit_status == 75
    assert len(front.requests) == 5


@pytest.mark.parametrize(
    "step",
    [Exchange.stay_silent, lambda exchange: exchange.drip(b"HTTP/1.1 201 Created\r\nX: ")],
    ids=["silent", "dripping"],
)
def test_a_server_that_never_finishes_is_left_at_the_deadline(site, front, monkeypatch, step):
    front.otherwise = step
    site.write()
    with monkeypatch.context() as patch:
        patch.setattr(upload, "DEADLINE_SECONDS", 0.5)
        assert site.publish().exit_status == 75
    assert_kept_until_mended(site, front)


@pytest.mark.parametrize("theirs", [line(9), line(9) * 9], ids=["shorter", "longer"])
def test_a_file_that_the_store_holds_differently_is_set_aside(site, theirs):
    site.configure(perflog_url=None)
    site.write(line(1) * 3)
    site.published()
    site.store.put(site.credential, site.spooled()[0].name, theirs, offset=0)
    site.configure(perflog_url=site.store.url)
    (problem,) = site.publish().problems
    assert "they differ" in problem
    assert set(site.stored()) == {9}


@pytest.mark.parametrize(("later", "rotate"), [(0, None), (60, ())], ids=["full", "quick"])
def test_a_store_restored_from_backup_gets_again_what_it_lost(tmp_path, store, later, rotate):
    site = Site(tmp_path / "ce", store)
    site.write()
    site.published()
    growing = f"spool/{site.spooled()[0].name}"
    store.stop()
    shutil.copytree(store.data, tmp_path / "backup")
    store.start()
    site.write(2, growing)
    site.write(1, "data.perflog")
    site.published()
    store.stop()
    shutil.rmtree(store.data)
    (tmp_path / "backup").rename(store.data)
    store.start()

    site.write(2, growing)
    assert site.published(later, rotate=rotate).records == 5
    site.assert_exactly_once()


def test_a_new_store_gets_all_that_is_kept_even_if_the_first_run_is_cut_short(site, front, store):
    for _ in range(20):
        site.write(2)
        site.published(rotate={"arex.perflog"})
    site.write(2000)
    site.published(2 * HOUR)
    assert [path.name[:4] for path in site.spooled()] == ["arex", "bund"]
    site.store, front.behind = store, (store, store.authority.host(site.name))
    front.script = [Exchange.pass_on] * 5 + [answer(503)]
    site.write()
    assert site.publish().exit_status == 75
    site.published()
    site.assert_exactly_once()


def test_a_host_with_a_new_name_does_not_take_the_store_for_a_restored_one(site):
    site.write()
    site.published()
    renamed = site.store.authority.host(f"new-{site.name}")
    site.configure(perflog_cert=renamed.cert, perflog_key=renamed.key)
    site.write(1)
    assert site.published().records == 1


def test_the_store_is_asked_once_a_run_but_not_once_a_second(site, front, monkeypatch):
    monkeypatch.setattr(publish, "_RESTORE_CHECK_SECONDS", 600)
    quick = ["a.perflog"]
    for later, rotate, asked in [(0, None, 0), (0, None, 1), (0, quick, 1), (HOUR / 2, quick, 2)]:
        site.write(1, "a.perflog")
        site.published(later, rotate=rotate)
        assert len(front.questions) == asked
    assert len(front.requests) == 4


@pytest.mark.parametrize("home", ["grid", "system"])
@pytest.mark.parametrize("policy", ["grid", "system", "system.nofile", "any", "any.onlyfile"])
def test_the_store_is_trusted_as_arcs_policy_says(site, tmp_path, monkeypatch, policy, home):
    other = Authority(tmp_path / "other", "Other CA").ca_dir
    grid, system = (site.store.authority.ca_dir, other)[:: 1 if home == "grid" else -1]
    for module in ("perforator.upload", "perflog.internal.net.credentials"):
        monkeypatch.setattr(f"{module}.SYSTEM_CA_DIR", system)
    site.configure(f"x509_cert_policy = {policy}\nx509_cert_dir = {grid}", perflog_cert_dir=None)
    site.write()
    assert (site.publish().error is None) == policy.startswith((home, "any"))
