import json
import re
import time
from datetime import datetime, timezone
from email.utils import formatdate

import pytest

from perflog.internal.config.load import load_config
from perflog.internal.records.record import format_time
from perforator.condition import condition
from tests.support.front import answer
from tests.support.site import DAY, HOUR, age, line


def state(site, later=0):
    found = condition(load_config(site.arcconf), time.time() + later)
    return found["state"], "; ".join(found["reasons"])


def test_after_a_good_run_all_is_well(site):
    site.write()
    site.published()
    age(site.write(1), 60)
    before = site.tree()
    found = site.status(0)
    assert (found["state"], found["enabled"], found["last_error"]) == ("ok", True, None)
    assert (found["backlog"]["files"], found["backlog"]["bytes"]) == (1, len(line(4)))
    assert 60 <= found["backlog"]["age"] < HOUR
    assert found["last_success"] <= found["last_run"]
    assert site.perforator("status").stdout.startswith("OK: ")
    assert site.tree() == before


def test_only_a_host_with_a_store_is_told_of_a_backlog(site):
    site.write()
    assert "\nbacklog " in site.perforator("status", status=None).stdout
    site.configure(perflog_url=None)
    assert "\nbacklog " not in site.perforator("status", status=None).stdout


@pytest.mark.parametrize(("status", "word", "code"), [(503, "WARNING", 1), (403, "CRITICAL", 2)])
def test_a_failure_shows_until_it_is_mended_and_stays_the_last_error(
    site, front, status, word, code
):
    front.script = [answer(status, {"error": "the reason"})]
    site.write()
    site.publish()
    first_line = site.perforator("status", status=code).stdout.splitlines()[0]
    assert first_line.startswith(f"{word}: the last run failed") and "the reason" in first_line
    site.published()
    assert "the reason" in site.status(0)["last_error"]["message"]


def test_an_old_backlog_is_counted_uncompressed_and_grows_critical(site, front):
    front.otherwise = answer(503)
    size = site.write(1000).stat().st_size
    site.publish(3 * HOUR)
    assert site.spooled()[0].suffix == ".zst"
    assert site.status()["backlog"]["bytes"] == size
    assert state(site, 3 * HOUR)[0] == "warning"
    assert state(site, DAY + 60)[0] == "critical"


def test_a_publisher_that_does_not_run_is_noticed_though_the_live_file_is_fresh(site):
    assert state(site) == ("ok", "")
    site.write()
    assert "has not run yet" in state(site)[1]
    site.published(-3 * HOUR)
    site.write()
    assert state(site) == ("warning", "perforator last ran 3 h ago; check its cron job or timer")


def test_a_directory_that_a_run_refuses_is_not_called_fine(site):
    site.write()
    site.published()
    site.write()
    site.directory.chmod(0o777)
    (refusal,) = site.perforator(status=1).stderr.splitlines()
    assert site.perforator("--dry-run", status=1).stderr.splitlines() == [refusal]
    assert "chmod it to 0750" in site.status(2)["reasons"][0]


def test_a_group_that_does_not_exist_is_bad_configuration_to_every_command(site):
    site.configure(perflog_group="no-such-group")
    for command in ([], ["--dry-run"], ["status"], ["check"]):
        result = site.perforator(*command, status=2)
        assert "there is no such group" in result.stdout + result.stderr


def test_a_schedule_that_has_stopped_is_noticed_though_nothing_waits(site):
    site.published()
    assert [state(site, later)[0] for later in (HOUR, 3 * HOUR, 2 * DAY)] == [
        "ok",
        "warning",
        "critical",
    ]


def test_a_host_that_keeps_its_records_to_itself_is_ok(site):
    site.configure(perflog_url=None)
    site.write()
    site.published(3 * HOUR)
    assert state(site, 3 * HOUR) == ("ok", "")


def test_a_bad_configuration_is_critical_and_an_unreadable_spool_unknown(site):
    site.spool.rmdir()
    site.spool.write_text("")
    assert site.status(3)["state"] == "unknown"
    site.configure(perflog_keep_days="long")
    assert "perflog_keep_days" in site.status(2)["reasons"][0]


@pytest.mark.parametrize(
    "content", ["", "[1]", "7", json.dumps({"last_run": 1e300, "last_error": 5, "unrecorded": "x"})]
)
def test_a_damaged_health_file_starts_afresh(site, content):
    site.published()
    (site.spool / "health.json").write_text(content)
    assert state(site) == ("ok", "")
    site.write()
    site.published()
    site.assert_exactly_once()


@pytest.mark.parametrize("usage", [["--bogus"], ["--format", "xml"], ["extra"]])
def test_bad_usage_is_unknown_to_nagios(site, usage):
    assert site.perforator("status", *usage, status=3).stdout.startswith("UNKNOWN: ")


def sample(site, status, later=0):
    params = f"probe=batchjobs;status={status};reason=squeue exited with 1"
    record(site, "probetiming", params, "10 s", later)


def test_a_failing_probe_is_a_warning_until_it_works_again(site):
    sample(site, "failed")
    site.published()
    assert state(site) == ("warning", "probe batchjobs: failed: squeue exited with 1")
    sample(site, "ok")
    assert state(site) == ("ok", "")


def test_a_sampler_that_has_stopped_is_noticed(site):
    sample(site, "ok", -3 * HOUR)
    site.published()
    assert state(site) == ("warning", "systemdata last ran 3 h ago; check its cron job or timer")


def test_an_arex_that_is_stopped_is_critical_and_told_once(site, tmp_path):
    site.configure(f"[arex]\npidfile = {tmp_path}/none.pid\ncontroldir = {tmp_path}\n")
    (tmp_path / "gm-heartbeat").touch()
    first, second, *_ = site.perforator("status", status=2).stdout.splitlines()
    assert re.fullmatch("CRITICAL: A-REX has not run since [^;]*", first)
    assert "Its process is gone" in second and "arex.log" in second


def record(site, metric, params, value, later=0):
    then = format_time(datetime.fromtimestamp(time.time() + later, timezone.utc))
    text = f"{then}, -, -, sysinfo, systemdata, -, {metric}, {params}, {value}\n"
    site.write(text.encode(), "sysinfo.perflog")


def test_a_frozen_arex_is_critical_until_its_next_heartbeat(site, tmp_path):
    site.configure(f"[grid-manager]\ncontroldir = {tmp_path}\nwakeupperiod = 20\n")
    (tmp_path / "gm-heartbeat").touch()
    age(tmp_path / "gm-heartbeat", 400)
    record(site, "arexheartbeat", "-", "340 s", -60)
    assert state(site)[0] == "critical" and "A-REX has not run" in state(site)[1]
    (tmp_path / "gm-heartbeat").touch()
    assert "A-REX has not run" not in state(site)[1]


def test_a_filling_disk_is_seen_in_the_samples_that_have_been_rotated(site):
    site.configure(perflog_url=None)
    for number, free in enumerate([260, 220, 180, 140]):
        for metric, gib in (("diskfree", free), ("diskused", 1000 - free)):
            record(site, metric, "role=session;path=/grid", f"{gib * 2**30} B", (number - 3) * 1800)
        site.published(HOUR)
    assert state(site, HOUR) == (
        "warning",
        "The file system of /grid will run out of space in about 1.8 h: 140 GiB of 1000 GiB left",
    )


def test_the_samples_that_have_been_bundled_count_too(site):
    for number in range(20):
        for metric, gib in (("diskfree", 530 - 20 * number), ("diskused", 470 + 20 * number)):
            record(site, metric, "role=control;path=/grid", f"{gib * 2**30} B", (number - 19) * 900)
        site.published()
    site.published(1.5 * HOUR)
    assert not any(path.name.startswith("sysinfo-") for path in site.spooled())
    assert "/grid will run out of space in about 1.9 h" in state(site, 1.5 * HOUR)[1]


def test_a_hung_mount_is_told_once(site):
    record(site, "fslatency", "role=session;path=/grid", "10.5 s")
    record(site, "probetiming", "probe=disk;status=timeout;path=/grid", "10.5 s")
    site.published()
    found, reason = state(site)
    assert found == "critical" and re.fullmatch(
        "The file system of /grid has been hung[^;]*", reason
    )


def test_a_wrong_clock_reaches_the_store_at_once_and_so_does_its_mending(site, front):
    def replying(skew):
        def reply(exchange):
            response, date = exchange.ask_store(), formatdate(time.time() + skew, usegmt=True)
            exchange.reply(response.status_code, response.content, {"Date": date})

        return reply

    def offsets(skew):
        front.otherwise = replying(skew)
        site.write()
        site.published()
        rows = site.store.query("records", where=f"metric = clockoffset and host = {site.name}")
        return sorted(round(row["value"] / HOUR) for row in rows)

    assert offsets(0) == []
    assert offsets(-3 * HOUR) == [3]
    assert state(site) == ("critical", "The host's clock is 3 h ahead of the store's")
    assert offsets(0) == offsets(0) == [0, 3]
    assert state(site) == ("ok", "")


def test_the_stores_notice_is_told_once_and_shown_while_it_lasts(site, front):
    def with_notice(exchange):
        exchange.reply(201, {**exchange.ask_store().json(), "notice": "too many series"})

    front.script = [with_notice] * 2
    for told in (["the store says: too many series"], []):
        site.write()
        assert site.published().notices == told
        assert state(site) == ("warning", "the store says: too many series")
    site.write()
    site.published()
    assert state(site) == ("ok", "")
